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
from zoo_plugins.datasets.exports.entries import Export, File, Format, subfolder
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
    return _read(name, options, path)


def _read(name: str | None, options: ExportOptions, path: Path) -> Dataset:
    home = path if path.is_dir() else path.parent
    if is_archive(path) or (home is path and not _lies_apart(home)):
        return read_either(
            path, lambda root: _Reading(root, root.path, path, options).dataset(name), options.for_folder()
        )
    if not _lies_apart(home):
        return _Reading(Folder.at(home), path, path, options).dataset(name)
    if home.name in ("", ".."):  # The folder above it has no name yet.
        return _read(name, options, home.resolve() / path.relative_to(home))
    return _Reading(Folder.at(home.parent), path, path, options).dataset(name)


def _lies_apart(path: Path) -> bool:
    """Whether a folder is one like `annotations/`, whose pictures lie beside it."""
    folder = Folder.at(path)
    return bool(_OF_ANNOTATIONS.fullmatch(folder.name) or split_of(folder.name)) and not folder.has_pictures


class _Reading:
    """The pictures are under `root`, and the annotations at `place`. `given` is the user's path."""

    def __init__(self, root: Folder, place: Path, given: Path, options: ExportOptions) -> None:
        self._root, self._place, self._given, self._options = root, place, given, options
        self._folders = {root.path: root}

    def dataset(self, name: str | None) -> Dataset:
        found, is_file = find_exports(self._place), self._place.is_file()
        if name is None and self._options.models_reader in found:
            name = self._options.models_reader
        if not (name in found if name else found) and not (name and is_file):
            raise UsageError(f"{self._given} holds no {FORMATS[name].title if name else 'known'} export.")
        kind, may_be_ordinary = FORMATS[name or next(iter(found))], name is None and not is_file
        try:
            export = kind.read(list(map(self._file, found.get(kind.name, [self._place]))), self._root)
            if kind.name == "roboflow":
                return self._as_lists(kind, export.answers)
            index = PictureIndex(self._root)
            entries, skipped = located(export.entries, index, kind.title)
        except Damage as damage:
            way = " To learn the folders' names, give `--dataset folder`." * (
                may_be_ordinary and has_class_folders(self._root)
            )
            raise UsageError(f"The {kind.title} export is damaged at {damage}.{way}") from None
        except NoPictures as error:
            if may_be_ordinary:
                return self._despite(error)
            raise
        if (
            may_be_ordinary
            and self._place == self._root.path
            and labelled_otherwise(self._root, entries, kind, self._options)
        ):
            return self._as_ordinary(self._options)
        if name is None and (others := [other for other in found if other != kind.name]):
            notice(
                f"{self._given} also holds a {FORMATS[others[0]].title} export. To read that, give "
                f"`--dataset {others[0]}`."
            )
        dataset = Labeller(Export(entries, export.answers), kind, str(self._given), self._options).dataset()
        unlisted = [] if dataset.reader.get("crops") else index.unlisted(entries)
        return replace(
            dataset,
            unlabelled=[*dataset.unlabelled, *(Sample(*picture, None) for picture in unlisted)],
            skipped=[*skipped, *dataset.skipped],
            reader={**self._options.answers(), **dataset.reader, "name": kind.name},
        )

    def _despite(self, error: NoPictures) -> Dataset:
        """A file that only looks like an export must not stop a folder that can be read without it."""
        try:
            dataset = self._as_ordinary(self._options)
        except UsageError:
            raise error from None
        notice(f"{self._given} is read without its annotations. {error}")
        return dataset

    def _file(self, path: Path) -> File:
        return File(self._folder(path.parent), path.name)

    def _folder(self, path: Path) -> Folder:
        if path not in self._folders:
            self._folders[path] = subfolder(self._root, *path.relative_to(self._root.path).parts)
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
        if self._place.is_file():
            return listed.read(options.for_folder(), self._place)
        dataset = read_folder(self._folder(self._place), options.for_folder())
        return replace(
            dataset, reader={**dataset.reader, "name": "folder" if self._given.is_dir() else "archive"}
        )
