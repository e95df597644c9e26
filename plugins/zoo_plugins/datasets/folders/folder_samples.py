"""Turns a layout into samples, and accounts for every file on the way."""

from dataclasses import dataclass, field, replace

from zoo.data.samples import Sample, Skipped
from zoo.data.sources.names import STRAY, class_name, meaning, settle_eval, split_of
from zoo.data.sources.walking import Folder, Walk
from zoo.errors import UsageError
from zoo.text import counted
from zoo_plugins.datasets.folders.layout import Layout, LayoutFinder, Part, describe
from zoo_plugins.datasets.lists.label_cells import marks_strays
from zoo_plugins.datasets.options import FolderOptions

BY_FOLDER, BY_NAME = "folder names", "file names"


@dataclass(eq=False)
class FolderSamples:
    """The pictures in one place: a split, a folder beside the splits, or loose above them."""

    split: str | None
    loose: list[Sample]
    """Those that have no label."""
    where: str
    """Where the loose ones lie, for a notice."""
    placed: list[tuple[str, Sample]] = field(default_factory=list)
    """Those that are labelled by their folder or their name, each with its split."""
    labelled_by: str = ""
    firm: bool = False
    """Whether class folders label them, which a list can't overrule unasked."""
    loose_are_strays: bool = False
    skipped: list[Skipped] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    doubt: UsageError | None = None

    def give_way(self) -> None:
        """Let a list label these pictures."""
        self.loose += [replace(sample, label=None) for _, sample in self.placed]
        self.where, self.placed, self.skipped, self.notices = "with no label in a list", [], [], []
        self.firm = self.loose_are_strays = False
        self.doubt = None


def read_sections(finder: LayoutFinder, layout: Layout, options: FolderOptions) -> list[FolderSamples]:
    reading = _Reading(finder, layout, options)
    return [
        *map(reading.part, layout.parts),
        *map(_above_splits, layout.passed),
        *(FolderSamples(None, _pictures_under(f), f"in {f}, which is not a split") for f in layout.outside),
    ]


class _Reading:
    def __init__(self, finder: LayoutFinder, layout: Layout, options: FolderOptions) -> None:
        self._finder = finder
        self._inner_splits = options.layout == "class-splits"
        classes = [folder for part in layout.parts for folder in part.classes]
        self._walk = Walk(classes)
        self._strays = marks_strays({folder.name for folder in classes}, options)
        several = [part for part in layout.parts if sum(folder.has_pictures for folder in part.classes) > 1]
        self._sure = {meaning(folder.name) for part in several for folder in part.classes}

    def part(self, part: Part) -> FolderSamples:
        folder = part.folder
        if not part.labelled:
            return FolderSamples(part.split, _pictures_under(folder), f"in {folder}", doubt=part.doubt)
        where = f"loose beside the class folders of {folder}"
        section = FolderSamples(part.split, _own_pictures(folder), where, doubt=part.doubt)
        self._read_classes(part, section)
        section.skipped += folder.contents.faults
        if section.placed:
            section.labelled_by = BY_FOLDER
            section.firm = any(top.has_pictures and meaning(top.name) in self._sure for top in part.classes)
            section.loose_are_strays = "test" in (part.split, split_of(folder.name))
        else:
            self._read_names(part, section)
        return section

    def _label(self, text: str) -> str | None:
        name = class_name(text)
        return None if name == STRAY and self._strays else name

    def _read_classes(self, part: Part, section: FolderSamples) -> None:
        empty = []
        for top in part.classes:
            label, before = self._label(top.name), len(section.placed)
            present = {split_of(child.name) or "" for child in top.contents.folders}
            for folder in self._walk.folders(top):
                split, below = part.split, list(folder.path.relative_to(top.path).parts)
                inner = [name for name in below if split_of(name) not in (None, "unlabelled")]
                if self._inner_splits and inner:
                    split = settle_eval(split_of(inner[0]) or split, present)
                    below.remove(inner[0])
                fields = {"subfolder": below[0]} if below else None
                section.placed += [
                    (split, Sample(folder.show(name), folder.path / name, label, fields=fields))
                    for name in folder.contents.pictures
                ]
                section.skipped += [Skipped(folder.show(n), "not a picture") for n in folder.contents.others]
                section.skipped += folder.contents.faults
            if len(section.placed) == before:
                empty.append(top)
        if empty and section.placed:
            section.notices.append(
                f"{part.folder} has {counted(len(empty), 'folder')} with no pictures: {describe(empty)}."
            )

    def _read_names(self, part: Part, section: FolderSamples) -> None:
        folder = part.folder
        named = self._finder.named_classes(folder)
        pictures = list(zip(folder.contents.pictures, section.loose, strict=True))
        section.placed = [
            (part.split, Sample(sample.id, sample.source, self._label(named[name])))
            for name, sample in pictures
            if name in named
        ]
        section.loose = [sample for name, sample in pictures if name not in named]
        section.labelled_by, section.where = BY_NAME, f"in {folder} with no class in the name"
        others = filter(self._finder.pattern.search, folder.contents.others)
        section.skipped += [Skipped(folder.show(name), "not a picture") for name in others]


def _above_splits(folder: Folder) -> FolderSamples:
    children = folder.contents.folders
    return FolderSamples(
        None,
        _own_pictures(folder),
        f"loose in {folder}",
        skipped=[*folder.contents.faults, *(fault for child in children for fault in _closed(child))],
        notices=[
            f"{child} has no pictures."
            for child in children
            if split_of(child.name) and not child.has_pictures
        ],
    )


def _own_pictures(folder: Folder) -> list[Sample]:
    return [Sample(folder.show(name), folder.path / name, None) for name in folder.contents.pictures]


def _pictures_under(top: Folder) -> list[Sample]:
    return [sample for folder in Walk([top]).folders(top) for sample in _own_pictures(folder)]


def _closed(folder: Folder) -> list[Skipped]:
    """Why a folder seems empty, if something in it can't be read."""
    if folder.has_pictures:
        return []
    return [fault for inner in Walk([folder]).folders(folder) for fault in inner.contents.faults]
