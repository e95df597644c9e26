"""Works out which folders are wrappers, which are splits and which are classes."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from zoo.data.sources.archives import is_archive
from zoo.data.sources.names import meaning, settle_eval, split_of, words
from zoo.data.sources.walking import Folder, Walk
from zoo.errors import UsageError
from zoo.text import counted, some
from zoo_plugins.datasets.options import FolderOptions

EXPECTED = (
    "Expected a folder for each class (cat/, dog/), or train/, valid/ and test/ that each hold those, "
    "or files named like cat.1.jpg, or a list of paths and labels."
)
_PICTURES = {"images", "imgs", "img", "jpegimages"}
_NO_CLASS = {*_PICTURES, "pictures", "photos", "all", "data", "dataset", "unknown"}
_WRAPPER_WORDS = set(_NO_CLASS).union(
    "archive categories classes database datasets db download export files image labeled labelled "
    "main master original pics raw resized rgb samples set".split()
)


@dataclass(eq=False)
class Part:
    """One split's share of the tree."""

    split: str
    folder: Folder
    classes: list[Folder]
    labelled: bool = True
    """False if neither its folders nor its files' names give classes."""
    doubt: UsageError | None = None
    """What to ask the user, unless a list labels these pictures."""


@dataclass
class Layout:
    parts: list[Part]
    passed: list[Folder] = field(default_factory=list)
    """Folders above the splits, whose loose pictures have no class."""
    outside: list[Folder] = field(default_factory=list)
    """Folders of pictures that belong to no split."""
    doubt: UsageError | None = None
    """What to ask the user, unless a list gives the classes."""


def filled(folder: Folder) -> list[Folder]:
    """The subfolders that hold pictures, at any depth."""
    return [child for child in folder.contents.folders if child.has_pictures]


def describe(folders: Iterable[Folder]) -> str:
    return some([f"{folder.name}/" for folder in folders])


class LayoutFinder:
    """`listed` are the splits that have a list of their own."""

    def __init__(self, pattern: str, options: FolderOptions, listed: Collection[str]) -> None:
        self.pattern = re.compile(pattern)
        self._options, self._listed = options, listed

    def named_classes(self, folder: Folder) -> dict[str, str]:
        """Each picture's class by its file name; empty unless most names in the folder give one."""
        pictures = folder.contents.pictures
        named = {name: match[1] for name in pictures if (match := self.pattern.search(name)) and match[1]}
        return named if 2 * len(named) > len(pictures) else {}

    def layout(self, root: Folder) -> Layout:
        passed = []
        while (inner := self._wrapped(root)) and not split_of(inner.name):
            passed.append(root)
            root = inner
        layout = self._divide(root)
        if passed and [part.folder for part in layout.parts] == [root] and _may_be_a_class(root):
            if self._options.lone == "class":
                layout = self._divide(passed.pop())
            elif not any(map(_splits_inside, filled(root))):
                layout.doubt = self._lone_doubt(root)
        layout.passed += passed
        for part in layout.parts:
            part.doubt = part.doubt or self._class_doubt(part)
        return layout

    def count_classes(self, part: Part) -> int:
        if not part.labelled:
            return 0
        folders = sum(folder.has_pictures for folder in part.classes)
        return folders or len(set(self.named_classes(part.folder).values()))

    def _holds_classes(self, folder: Folder) -> bool:
        return bool(filled(folder)) or len(set(self.named_classes(folder).values())) > 1

    def _wrapped(self, folder: Folder) -> Folder | None:
        """The only subfolder, if it holds the classes and is not itself a class."""
        match filled(folder):
            case [inner] if self._holds_classes(inner) and not self.named_classes(folder):
                held_out = split_of(folder.name) in ("valid", "test") and inner.name.lower() not in _NO_CLASS
                is_class = held_out or (inner.contents.pictures and len(filled(inner)) == 1)
                return None if is_class else inner
        return None

    def _divide(self, root: Folder) -> Layout:
        folders = filled(root)
        named = {folder: split for folder in folders if (split := split_of(folder.name))}
        plain = [folder for folder in folders if folder not in named]
        labelled = [folder for folder in named if self._holds_classes(folder)]
        training = [folder for folder in labelled if named[folder] == "train"]
        all_classes = self._options.layout == "classes"
        if (
            not plain
            and named
            and not self.named_classes(root)
            and (labelled or self._listed or not all_classes)
        ):
            return Layout(self._parts(named), [root])
        if training and len(named) > 1:
            return Layout(self._parts(named), [root], plain)
        lone = len(plain) == 1 and plain[0].name.lower() in _NO_CLASS and not all_classes
        if lone and named and "train" not in named.values():
            return Layout(self._parts({plain[0]: "train", **named}), [root])
        # `train` is also a vehicle, `valid` the opposite of `invalid`, and `test` of `control`.
        classes = {meaning(folder.name) for folder in plain}
        kinds = {folder: self._is_split(folder, named[folder], classes) for folder in named}
        splits = {folder: named[folder] for folder, is_split in kinds.items() if is_split}
        own = Part("train", root, [folder for folder in root.contents.folders if folder not in splits])
        if training and not all_classes:
            own.doubt = UsageError(
                f"{root} holds {describe(training)}, which has classes inside, beside {describe(plain)}. If it is "
                f"the training split, give {training[0]} itself. If it is a class, give "
                f"{self._options.flag(layout='classes')}."
            )
        elif doubtful := [folder for folder, is_split in kinds.items() if is_split is None]:
            own.doubt = UsageError(
                f"{describe(doubtful)} lies beside the classes {describe(plain)} in {root}. If it is a class, give "
                f"{self._options.flag(layout='classes')}. If its pictures are set apart from training, give "
                f"{self._options.flag(layout='splits')}."
            )
        return Layout(self._parts(splits, own))

    def _is_split(self, folder: Folder, split: str, classes: set[str]) -> bool | None:
        """Whether a folder that is named like a split, beside `classes`, is one. None if it could be either."""
        names = [*(child.name for child in filled(folder)), *self.named_classes(folder).values()]
        if split == "train":
            return False
        if split in self._listed or not classes.isdisjoint(map(meaning, names)):
            return True
        if self._options.layout in ("classes", "splits"):
            return self._options.layout == "splits"
        name = folder.name.lower()
        if (
            not classes
            or name.startswith("unlabel")
            or (split in ("test", "unlabelled") and not name.isalpha())
        ):
            return True
        if len(filled(folder)) < 2 and (len(classes) == 1 or name in ("valid", "dev")):
            return False
        return True if name.endswith(("set", "data", "images")) else None

    def _parts(self, named: dict[Folder, str], own: Part | None = None) -> list[Part]:
        parts = [own] if own else []
        held_out = [_unwrapped(folder) for folder, split in named.items() if split != "train"]
        for folder in sorted(named, key=lambda folder: named[folder] != "train"):
            known = {meaning(child.name) for part in parts for child in part.classes}
            split = settle_eval(named[folder], set(named.values()))
            part = (
                self._training(folder, held_out) if split == "train" else self._held_out(split, folder, known)
            )
            for other in parts:
                if other.split == part.split and other.labelled and part.labelled:
                    part.doubt = UsageError(
                        f"{other.folder} and {part.folder} both look like the {part.split} split. "
                        "Merge them, or move one away."
                    )
            parts.append(part)
        return parts

    def _training(self, top: Folder, held_out: list[Folder]) -> Part:
        folder, doubt = _unwrapped(top), None
        elsewhere = [child for other in held_out for child in filled(other)]
        while not folder.contents.pictures and (inner := self._wrapped(folder)):
            names = {meaning(child.name) for child in filled(inner)}
            twins = [other for other in elsewhere if meaning(other.name) == meaning(inner.name)]
            if any(twin.contents.pictures or len(elsewhere) > len(twins) for twin in twins):
                break
            if _may_be_a_class(inner) and names.isdisjoint(meaning(other.name) for other in elsewhere):
                if self._options.lone == "class":
                    break
                doubt = self._lone_doubt(inner)
            folder = _unwrapped(inner)
        if filled(folder) or self.named_classes(folder):
            return Part("train", folder, folder.contents.folders, doubt=doubt)
        return Part("train", top, [], labelled=False, doubt=no_classes(folder))

    def _held_out(self, split: str, top: Folder, known: set[str]) -> Part:
        folder = _unwrapped(top, known)
        while (inner := _only_child(folder, known)) and any(meaning(c.name) in known for c in filled(inner)):
            folder = inner
        # One name throughout, as in `img.1.jpg`, is a class only if the training data may have it.
        names = {meaning(name) for name in self.named_classes(folder).values()}
        by_name = len(names) > 1 or bool(names and (not known or names <= known))
        if split != "unlabelled" and (filled(folder) or by_name):
            return Part(split, folder, folder.contents.folders)
        return Part(split, top, [], labelled=False)

    def _lone_doubt(self, folder: Folder) -> UsageError | None:
        if self._options.lone:
            return None
        return UsageError(
            f"{folder} lies alone and holds {describe(filled(folder))}. If those are the classes, give "
            f"{self._options.flag(lone='wrapper')}. If {folder.name} is the class, put the other classes beside "
            f"it, or give {self._options.flag(lone='class')}."
        )

    def _class_doubt(self, part: Part) -> UsageError | None:
        """A folder that holds splits, or all the pictures, is hardly a class."""
        classes = [folder for folder in part.classes if folder.has_pictures]
        if self._options.layout == "classes":
            return None
        if len(classes) == 1 and classes[0].name.lower() in _PICTURES:
            return no_classes(classes[0])
        as_classes = self._options.flag(layout="classes")
        for folder in classes:
            if self._options.layout != "class-splits" and (holder := _splits_inside(folder)):
                inside = [child for child in filled(holder) if split_of(child.name)]
                return UsageError(
                    f"{holder} holds splits: {describe(inside)}. If it is a data set of its own, give {holder} "
                    f"itself. If the classes are {describe(classes)}, give "
                    f"{self._options.flag(layout='class-splits')} to keep those splits, or {as_classes} to ignore them."
                )
            name = folder.name.lower()
            if len(classes) > 1 and (name in _PICTURES or (name in ("data", "dataset") and filled(folder))):
                others = describe(other for other in classes if other is not folder)
                return UsageError(
                    f"{folder} lies beside {others}, and is not named like a class. If it holds the data, give "
                    f"{folder} itself. If it is a class, give {as_classes}."
                )
        return None


def _only_child(folder: Folder, known: Collection[str]) -> Folder | None:
    """The subfolder that holds all of a folder's pictures, unless it is a known class."""
    match filled(folder):
        case [inner] if not folder.contents.pictures and meaning(inner.name) not in known:
            return inner
    return None


def _unwrapped(folder: Folder, known: Collection[str] = ()) -> Folder:
    """Pass through folders such as `images`, or the second of `train/train`."""
    while (inner := _only_child(folder, known)) and (split_of(inner.name) or inner.name.lower() in _NO_CLASS):
        folder = inner
    return folder


def _may_be_a_class(folder: Folder) -> bool:
    """Whether a lone folder of subfolders shows no sign of being a wrapper."""
    parent = folder.parent
    assert parent is not None
    return not (
        len(filled(folder)) < 2
        or _WRAPPER_WORDS.intersection(words(folder.name))
        or meaning(folder.name) == meaning(parent.name)
        or (parent.parent is None and is_archive(Path(parent.shown)))
        or any(re.match("readme|licen[cs]e", name.lower()) for name in folder.contents.others)
    )


def _splits_inside(top: Folder) -> Folder | None:
    """The first folder, from `top` down, that is divided into splits."""
    for folder in Walk([top]).folders(top) if top.contents.folders else ():
        if any(split_of(child.name) for child in folder.contents.folders):
            splits = [split_of(child.name) for child in filled(folder)]
            kinds = set(splits) - {None, "unlabelled"}
            deep = any(split_of(child.name) == "train" and filled(child) for child in filled(folder))
            if len(kinds) > 1 or (kinds and len(splits) == 1) or deep:
                return folder
    return None


def no_classes(folder: Folder) -> UsageError:
    contents = folder.contents
    kinds = [
        f"{counted(len(names), noun)} ({some(names, 3)})"
        for noun, names in [
            ("loose picture", contents.pictures),
            ("folder", [f"{child.name}/" for child in contents.folders]),
            ("other file", contents.others),
        ]
        if names
    ]
    faults = "".join(f" {fault.path}: {fault.reason}." for fault in contents.faults[:3])
    return UsageError(
        f"{folder} has no {'labelled ' if folder.has_pictures else ''}pictures. "
        f"It holds {' and '.join(kinds) or 'nothing'}.{faults} {EXPECTED}"
        + (
            " If they all show good parts, `--task anomaly` learns to find bad ones."
            if contents.pictures
            else ""
        )
    )
