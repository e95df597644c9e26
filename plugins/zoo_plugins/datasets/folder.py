"""Pictures that are labelled by the folder they lie in, or by their file names."""

import dataclasses
from collections import defaultdict
from pathlib import Path

from zoo.data.names import label_of, split_of
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.walking import Folder, Walk
from zoo.errors import UsageError
from zoo.files import MANIFEST_FILE
from zoo.progress import notice, status
from zoo.text import counted, some
from zoo_plugins.datasets.layout import Layout, Part, Surveyor, describe, filled, no_classes
from zoo_plugins.datasets.listed import lists_in, read_lists
from zoo_plugins.datasets.options import FolderOptions
from zoo_plugins.datasets.sources import read_either


def read(options: FolderOptions, path: Path | None) -> Dataset:
    if path is None:
        raise UsageError("Give the folder to read, as in `zoo train photos/`.")
    return read_either(path, lambda root: read_folder(root, options))


def read_folder(root: Folder, options: FolderOptions | None = None) -> Dataset:
    if (root.path / MANIFEST_FILE).is_file():
        raise UsageError(f"{root} is a model folder. Give the folder of pictures.")
    surveyor = Surveyor((options or FolderOptions()).pattern)
    try:
        layout = surveyor.layout(root)
    except UsageError:
        if listed := _find_lists(root):
            return read_lists(*listed)
        raise
    if all(surveyor.count_classes(part) < 2 for part in layout.parts) and (listed := _find_lists(root)):
        return read_lists(*listed)
    if layout.wrapped and (listed := _find_lists(root)):
        notice(
            f"The classes are the folders in {layout.parts[0].folder}. "
            f"To use the labels in {listed[0].show(listed[1][0])}, give that file."
        )
    if not any(map(surveyor.count_classes, layout.parts)):
        raise no_classes(root)
    if layout.wrapped:
        status(f"Reading {some([str(part.folder) for part in layout.parts])}")
    return _Reading(surveyor, layout).dataset()


def _find_lists(folder: Folder) -> tuple[Folder, list[str]] | None:
    """Lists of pictures in the folder, or in the one that it wraps."""
    if names := lists_in(folder):
        return folder, names
    return _find_lists(inner[0]) if len(inner := filled(folder)) == 1 else None


class _Reading:
    """Turns a layout into samples, and accounts for every file on the way."""

    def __init__(self, surveyor: Surveyor, layout: Layout) -> None:
        self._surveyor, self._layout = surveyor, layout
        self._samples: dict[str, list[Sample]] = defaultdict(list)
        self._skipped: list[Skipped] = []
        self._walk = Walk(folder for part in layout.parts for folder in part.classes)

    def dataset(self) -> Dataset:
        for part in self._layout.parts:
            if part.split == "unlabelled":
                self._unlabelled(_pictures_under(part.folder), f"in {part.folder}")
            else:
                self._read_classes(part)
                self._read_loose(part)
        for folder in self._layout.passed:
            self._skipped += folder.contents.faults
            self._skipped += [fault for child in folder.contents.folders for fault in _closed(child)]
            self._unlabelled(_own_pictures(folder), f"loose in {folder}")
            for child in folder.contents.folders:
                if split_of(child.name) and not child.has_pictures:
                    notice(f"{child} has no pictures.")
        for folder in self._layout.outside:
            self._unlabelled(_pictures_under(folder), f"in {folder}, which is not a split")
        train, valid, test, unlabelled = (self._samples[s] for s in ("train", "valid", "test", "unlabelled"))
        skipped = list(dict.fromkeys(self._skipped))
        return Dataset(train, _respelt(valid, train), _respelt(test, train), unlabelled, skipped)

    def _read_classes(self, part: Part) -> None:
        samples, empty = self._samples[part.split], []
        for top in part.classes:
            label, before = label_of(top.name), len(samples)
            for folder in self._walk.folders(top):
                below = folder.path.relative_to(top.path).parts
                fields = {"subfolder": below[0]} if below else None
                samples += [
                    Sample(folder.show(name), folder.path / name, label, fields=fields)
                    for name in folder.contents.pictures
                ]
                self._skipped += [Skipped(folder.show(n), "not a picture") for n in folder.contents.others]
                self._skipped += folder.contents.faults
            if len(samples) == before:
                empty.append(top)
        if empty and samples:
            notice(f"{part.folder} has {counted(len(empty), 'folder')} with no pictures: {describe(empty)}.")

    def _read_loose(self, part: Part) -> None:
        folder, samples = part.folder, self._samples[part.split]
        self._skipped += folder.contents.faults
        loose = _own_pictures(folder)
        named = self._surveyor.named_classes(folder)
        if not samples:
            samples += [
                Sample(folder.show(name), folder.path / name, label_of(label))
                for name, label in named.items()
            ]
            loose = [s for s, name in zip(loose, folder.contents.pictures, strict=True) if name not in named]
            if samples:
                self._unlabelled(loose, f"in {folder} with no class in the name")
                others = filter(self._surveyor.pattern.search, folder.contents.others)
                self._skipped += [Skipped(folder.show(name), "not a picture") for name in others]
        elif part.split == "test" or split_of(folder.name) == "test":
            samples += loose
        else:
            self._unlabelled(loose, f"loose beside the class folders of {folder}")

    def _unlabelled(self, samples: list[Sample], where: str) -> None:
        self._samples["unlabelled"] += samples
        if samples:
            notice(
                f"Left out as unlabelled: {counted(len(samples), 'picture')} {where} "
                f"({some([Path(sample.id).name for sample in samples], 3)})."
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


def _respelt(samples: list[Sample], train: list[Sample]) -> list[Sample]:
    """Give `Cat` the training split's spelling `cat`, unless letter case tells its classes apart."""
    classes = {sample.label for sample in train if sample.label}
    spellings = {name.casefold(): name for name in classes}
    if len(spellings) < len(classes):
        return samples
    return [
        dataclasses.replace(sample, label=spellings.get(sample.label.casefold(), sample.label))
        if sample.label and sample.label not in classes
        else sample
        for sample in samples
    ]
