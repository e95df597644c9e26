"""Finds the files that a list names, though it was written on a system that spells names otherwise."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from zoo.data.sources.names import class_name, split_of
from zoo.data.sources.sheets import SAMPLE_ROWS, Row
from zoo.data.sources.walking import Folder, Walk, has_picture_suffix
from zoo.errors import UsageError
from zoo.text import some
from zoo_plugins.datasets.folders.masks import is_mask_name

# So many folders beside a list are each tried as the start of its paths. More than that are classes.
_FEW_FOLDERS = 30
_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_]{2})\S+")
_NUMBER = re.compile(r"-?\d+\.?\d*|-?\.\d+")

Index = dict[str, str | None]
"""Paths by the loose spellings of their names, with None where two share one, and exactly under `/name`."""


class PathSearch:
    """Finds where a list's paths start. With `deep`, it tries every folder above and below the list."""

    def __init__(self, *, deep: bool = False) -> None:
        self._deep = deep
        # Several lists in one folder share these, since each reads whole folders.
        self._at = cache(Locator)
        self._spread = cache(lambda home, split: Locator(home, _places(home, split, deep=deep)))

    def find(self, rows: list[Row], home: Folder, split: str | None, *, ids: bool = False) -> Locator | None:
        """None if the rows of a list in `home` name no pictures.

        With `ids`, a number in the first column may name a picture even in a row of many numbers.
        """
        rows = rows[:: len(rows) // SAMPLE_ROWS + 1]
        names = [_candidates(row, ids=ids) for row in rows]
        place = home if any(names) else None
        while place is not None:
            if locator := self._under(names, place, split):
                return locator
            place = place.parent if self._deep else None
        named = sum(any(map(has_picture_suffix, row.cells)) for row in rows)
        return self._at(home) if 3 * named >= len(rows) else None

    def _under(self, names: list[list[str]], home: Folder, split: str | None) -> Locator | None:
        if self._at(home).share(names) > 0.2:
            return self._at(home)
        folders = home.contents.folders if len(home.contents.folders) <= _FEW_FOLDERS else []
        shares = {one: share for one in map(self._at, folders) if (share := one.share(names)) >= 0.5}
        matches = [one for one in shares if not is_mask_name(one.base.name)] or list(shares)
        if len(matches) > 1:
            matches = [one for one in matches if split_of(one.base.name) == split] or matches
        best = max(shares.values(), default=0)
        if best < 0.9 and self._spread(home, split).share(names) > max(best, 0.49):
            return self._spread(home, split)
        if len(matches) > 1:
            places = some([str(one.base) for one in matches])
            raise UsageError(f"The listed pictures could be those in {places}. Put the folder in the paths.")
        return matches[0] if matches else None


class Locator:
    """Looks for listed paths under `base`, and for bare names in any of the folders `among`."""

    def __init__(self, base: Folder, among: Sequence[Folder] = ()) -> None:
        self.base = base
        self._start = os.fspath(base.path)
        self._indexes: dict[str, Index] = {}
        self._names = _index(
            (name, way + name)
            for folder in among
            for way in [os.path.relpath(folder.path, base.path) + os.sep]
            for name in folder.contents.pictures
        )

    def share(self, names: list[list[str]]) -> float:
        """The share of rows that name a file here. A number that repeats is a value, and counts once."""
        located = [name for row in names if (name := next(filter(self.locate, row), None))]
        numbers = list(filter(_NUMBER.fullmatch, located))
        return (len(located) - len(numbers) + len(set(numbers))) / len(names)

    def names_picture(self, cell: str) -> bool:
        return has_picture_suffix(cell) or self.locate(cell) is not None

    def is_data(self, row: Row) -> bool:
        return any(map(self.names_picture, _candidates(row, ids=True)))

    def locate(self, cell: str) -> str | None:
        """A listed file's path from the base."""
        path = os.path.normpath(cell.replace("\\", "/"))
        if not self._is_file(path):
            path = _look_up(self._names, path) or self._respell(path) or ""
            if not self._is_file(path):
                return None
        # The list itself may be named in its title.
        return None if path.lower().endswith((".csv", ".tsv", ".txt")) else path

    def _is_file(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self._start, path))  # noqa: PTH113, PTH118 - never raises

    def _respell(self, path: str) -> str | None:
        """Allow for other letter case, decomposed accents and a missing extension."""
        parent, name = os.path.split(path)
        if name in ("", os.pardir):
            return path
        folder = self._respell(parent)
        if folder is None:
            return None
        if folder not in self._indexes:
            names = []
            with suppress(OSError, ValueError):
                names = os.listdir(self.base.path / folder)  # noqa: PTH208 - several times quicker
            self._indexes[folder] = _index(zip(names, names, strict=True))
        spelt = _look_up(self._indexes[folder], name)
        return spelt and os.path.join(folder, spelt)  # noqa: PTH118


def _candidates(row: Row, *, ids: bool) -> list[str]:
    """A number counts as a name only in a short row's first cell, lest a table pass for a list."""
    if paths := [cell for cell in row.cells if has_picture_suffix(cell) or "/" in cell or "\\" in cell]:
        return paths
    measured = sum(bool(_NUMBER.fullmatch(cell)) for cell in row.cells[1:]) > 2
    first = row.cells[:1] if ids or not (measured and _NUMBER.fullmatch(row.cells[0])) else []
    return first + list(filter(_CODE.fullmatch, row.cells[1:3]))


def _places(home: Folder, split: str | None, *, deep: bool) -> list[Folder]:
    """The folders that a list's bare names may be spread over: those of its own split, if it has any."""
    below = list(Walk([home]).folders(home))[1:] if deep else home.contents.folders
    own = [f for f in below if split and split in map(split_of, f.path.relative_to(home.path).parts)]
    return own or below


def _fold(name: str) -> str:
    return class_name(name).casefold()


def _index(paths: Iterable[tuple[str, str]]) -> Index:
    index: Index = {}
    for name, path in paths:
        loose = _fold(name)
        for key in [f"/{name}", loose, *([loose.rpartition(".")[0]] if has_picture_suffix(name) else [])]:
            index[key] = None if key in index else path
    return index


def _look_up(index: Index, name: str) -> str | None:
    return index.get(f"/{name}") or index.get(_fold(name))
