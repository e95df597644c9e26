"""Works out which folders are wrappers, which are splits and which are classes."""

import re
from dataclasses import dataclass, field

from zoo.data.names import class_name, settle_eval, split_of
from zoo.data.walking import Folder
from zoo.errors import UsageError
from zoo.text import counted, some

EXPECTED = (
    "Expected a folder for each class (cat/, dog/), or train/, valid/ and test/ that each hold those, "
    "or files named like cat.1.jpg, or a list of paths and labels."
)
_NO_CLASS = {"images", "imgs", "pictures", "photos", "all", "data", "unknown"}


@dataclass
class Part:
    """One split's share of the tree."""

    split: str
    folder: Folder
    classes: list[Folder]


@dataclass
class Layout:
    parts: list[Part]
    passed: list[Folder] = field(default_factory=list)
    """Folders above the splits, whose loose pictures have no class."""
    outside: list[Folder] = field(default_factory=list)
    """Folders of pictures that belong to no split."""
    wrapped: bool = False


def filled(folder: Folder) -> list[Folder]:
    """The subfolders that hold pictures, at any depth."""
    return [child for child in folder.contents.folders if child.has_pictures]


def describe(folders: list[Folder]) -> str:
    return some([f"{folder.name}/" for folder in folders])


class Surveyor:
    def __init__(self, pattern: str) -> None:
        self.pattern = re.compile(pattern)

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
        layout.passed += passed
        layout.wrapped = bool(passed)
        return layout

    def count_classes(self, part: Part) -> int:
        if part.split == "unlabelled":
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
        if not plain and named and not self.named_classes(root):
            return Layout(self._parts(named), [root])
        if training and len(named) > 1:
            return Layout(self._parts(named), [root], plain)
        if training:
            raise UsageError(
                f"{root} holds {describe(training)}, which has classes inside, beside {describe(plain)}. "
                f"If it is the training split, give {training[0]} itself. If it is a class, rename it."
            )
        # `train` is also a vehicle, `valid` the opposite of `invalid`, and `test` of `control`.
        classes = {class_name(folder.name).casefold() for folder in plain}
        splits = {
            folder: split
            for folder, split in named.items()
            if split == "unlabelled"
            or (split == "test" and len(plain) != 1)
            or (folder in labelled and (not plain or self._mentions(folder, classes)))
        }
        own = Part("train", root, [folder for folder in root.contents.folders if folder not in splits])
        return Layout(self._parts(splits, own))

    def _mentions(self, folder: Folder, classes: set[str]) -> bool:
        names = [*(child.name for child in filled(folder)), *self.named_classes(folder).values()]
        return any(class_name(name).casefold() in classes for name in names)

    def _parts(self, named: dict[Folder, str], own: Part | None = None) -> list[Part]:
        parts = [own] if own else []
        for folder in sorted(named, key=lambda folder: named[folder] != "train"):
            known = {class_name(child.name) for part in parts for child in part.classes}
            part = self._part(settle_eval(named[folder], set(named.values())), folder, known)
            for other in parts:
                if other.split == part.split != "unlabelled":
                    raise UsageError(
                        f"{other.folder} and {part.folder} both look like the {part.split} split. "
                        "Merge them, or move one away."
                    )
            parts.append(part)
        return parts

    def _part(self, split: str, top: Folder, known: set[str]) -> Part:
        folder = top
        while len(inside := filled(folder)) == 1 and not folder.contents.pictures:
            name = inside[0].name
            no_class = split_of(name) or name.lower() in _NO_CLASS
            if class_name(name) in known or not (no_class or (split == "train" and self._wrapped(folder))):
                break
            folder = inside[0]
        if split != "unlabelled" and (filled(folder) or self._names_are_labels(folder, split, known)):
            return Part(split, folder, folder.contents.folders)
        if split == "train":
            raise no_classes(folder)
        return Part("unlabelled", top, [])

    def _names_are_labels(self, folder: Folder, split: str, known: set[str]) -> bool:
        """One name throughout, as in `img.1.jpg`, is a class only if the training data may have it."""
        names = {class_name(name) for name in self.named_classes(folder).values()}
        return len(names) > 1 or bool(names and (split == "train" or not known or names <= known))


def no_classes(folder: Folder) -> UsageError:
    contents = folder.contents
    found = [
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
        f"It holds {' and '.join(found) or 'nothing'}.{faults} {EXPECTED}"
    )
