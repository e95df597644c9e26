"""The dataset plugins of exports: one for each format, and one that chooses among them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from zoo.data.samples import Dataset, Sample
from zoo.data.sources.archives import is_archive, unpacked
from zoo.data.sources.names import split_of
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError, ZooError
from zoo.progress import notice
from zoo_plugins.datasets.exports.entries import Entry, Export, File, Format
from zoo_plugins.datasets.exports.labelling import Labeller
from zoo_plugins.datasets.exports.locating import NoPictures, PictureIndex, located
from zoo_plugins.datasets.exports.parsing import Damage
from zoo_plugins.datasets.exports.recognition import FORMATS, Found, find_exports
from zoo_plugins.datasets.exports.rivals import has_class_folders, labelled_otherwise
from zoo_plugins.datasets.folders.folder import read_folder
from zoo_plugins.datasets.lists import listed
from zoo_plugins.datasets.options import ExportOptions
from zoo_plugins.datasets.sources import read_either

_OF_ANNOTATIONS = re.compile(r"(?i)annot.*|anns?|labels?|exports?|json|xmls?|coco|meta.*")


def accepts_any(path: Path) -> bool:
    return bool(_found_in(path))


def accepts(name: str, path: Path) -> bool:
    return name in _found_in(path)


def _found_in(path: Path) -> Found:
    if not is_archive(path):
        return find_exports(path)
    with suppress(ZooError):  # The reader of archives says what is wrong.
        return find_exports(unpacked(path)[0].path)
    return {}


def read_any(options: ExportOptions, path: Path | None) -> Dataset:
    return read(None, options, path)


def read(name: str | None, options: ExportOptions, path: Path | None) -> Dataset:
    """With no format's name, class folders or a list that also label the pictures are given their due."""
    if path is None:
        raise UsageError("Give the export to read, as in `zoo train export.zip`.")
    if path.is_dir() or is_archive(path):
        return read_either(
            path, lambda root: _Reading(root, path, options).dataset(name), options.for_folder()
        )
    return _read_file(name, options, path)


def _read_file(name: str | None, options: ExportOptions, path: Path) -> Dataset:
    if path.parent.name in ("", "..") and _lies_apart(Folder.at(path.parent)):
        path = path.parent.resolve() / path.name  # The folder above has no name yet.
    home = Folder.at(path.parent)
    return _Reading(Folder.at(path.parent.parent) if _lies_apart(home) else home, path, options).dataset(name)


def _lies_apart(folder: Folder) -> bool:
    """Whether a folder is one like `annotations/`, whose pictures lie beside it."""
    return bool(_OF_ANNOTATIONS.fullmatch(folder.name) or split_of(folder.name)) and not folder.has_pictures


class _Reading:
    def __init__(self, root: Folder, given: Path, options: ExportOptions) -> None:
        self._root, self._given, self._options = root, given, options
        self._is_file = not (given.is_dir() or is_archive(given))
        self._folders = {root.path: root}

    def dataset(self, name: str | None) -> Dataset:
        found = find_exports(self._given if self._is_file else self._root.path)
        if name is None and self._options.models_reader in found:
            name = self._options.models_reader
        kind = FORMATS[name or next(iter(found), "coco")]
        if kind.name not in found and not (name and self._is_file):
            raise UsageError(f"{self._given} holds no {kind.title if name else 'known'} export.")
        files = list(map(self._file, found.get(kind.name, [self._given])))
        may_be_ordinary = name is None and not self._is_file
        try:
            export = kind.read(files, self._root)
            if kind.name == "roboflow":
                return self._as_lists(kind, export.answers)
            index = PictureIndex(self._root)
            entries, skipped = located(export.entries, index, kind.title)
        except Damage as damage:
            raise UsageError(f"The {kind.title} export is damaged at {damage}.") from None
        except NoPictures:
            if may_be_ordinary and has_class_folders(self._root):
                return self._as_ordinary(self._options)
            raise
        if may_be_ordinary and labelled_otherwise(self._root, entries, kind, self._options):
            return self._as_ordinary(self._options)
        if name is None and (others := [other for other in found if other != kind.name]):
            notice(
                f"{self._given} also holds a {FORMATS[others[0]].title} export. To read that, give "
                f"`--dataset {others[0]}`."
            )
        dataset = Labeller(Export(entries, export.answers), kind, str(self._given), self._options).dataset()
        unlisted = [] if dataset.reader.get("crops") else _unlisted(index, entries)
        return replace(
            dataset,
            unlabelled=[*dataset.unlabelled, *unlisted],
            skipped=[*skipped, *dataset.skipped],
            reader={**self._options.answers(), **dataset.reader, "name": kind.name},
        )

    def _file(self, path: Path) -> File:
        return File(self._folder(path.parent), path.name)

    def _folder(self, path: Path) -> Folder:
        if path not in self._folders:
            self._folders[path] = self._folder(path.parent).child(path.name)
        return self._folders[path]

    def _as_lists(self, kind: Format, classes: Sequence[str]) -> Dataset:
        """Every column is a class, even one that is called `target` or `camera`."""
        options, task = self._options, self._options.hint("task")
        if len(classes) > 1 and not options.label_names and task in (None, "classification", "multilabel"):
            options = options.model_copy(update={"label": tuple(classes)})
        try:
            dataset = self._as_ordinary(options)
        except UsageError as error:
            raise UsageError(f"In the {kind.title} export: {error}") from None
        return replace(dataset, reader={**dataset.reader, "name": kind.name})

    def _as_ordinary(self, options: ExportOptions) -> Dataset:
        if self._is_file:
            return listed.read(options.for_folder(), self._given)
        dataset = read_folder(self._root, options.for_folder())
        return replace(
            dataset, reader={**dataset.reader, "name": "folder" if self._given.is_dir() else "archive"}
        )


def _unlisted(index: PictureIndex, entries: Sequence[Entry]) -> list[Sample]:
    """The pictures that lie among the export's own, and that it does not mention."""
    listed_paths = {entry.picture.path for entry in entries if entry.picture}
    folders = {path.parent for path in listed_paths}
    pictures = (
        place.picture(name)
        for place in index.places
        if place.folder.path in folders
        for name in place.folder.contents.pictures
    )
    return [Sample(*picture, None) for picture in pictures if picture.path not in listed_paths]
