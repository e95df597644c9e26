"""Lists of pictures' paths and labels."""

import os
from contextlib import suppress
from pathlib import Path

from zoo.data.names import LABEL_COLUMNS, cell_label, class_name, label_of, settle_eval, split_of
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sheets import SAMPLE_ROWS, Column, Row, Sheet, arrange, is_sheet, read_cells
from zoo.data.walking import Folder, has_picture_suffix
from zoo.errors import UsageError
from zoo.progress import status
from zoo.text import some
from zoo_plugins.datasets.columns import gather, is_id, no_label_column, split_column, splits_by_row
from zoo_plugins.datasets.options import ListOptions


def accepts(path: Path) -> bool:
    if not is_sheet(path):
        return False
    rows, _ = read_cells(path, limit=SAMPLE_ROWS)
    return _Paths.find(rows, Folder.at(path.parent), path.stem) is not None


def read(options: ListOptions, path: Path | None) -> Dataset:
    if path is None:
        raise UsageError("Give the list to read, as in `zoo train labels.csv`.")
    return gather(*_read_list(Folder.at(path.parent), path.name, "train", options))


def lists_in(folder: Folder) -> list[str]:
    """The files in a folder that list pictures."""
    found = []
    for name in folder.contents.others:
        if not any(word in name.lower() for word in ("licen", "readme", "submission")):
            with suppress(UsageError):
                found += [name] * accepts(folder.path / name)
    return found


def read_lists(folder: Folder, names: list[str]) -> Dataset:
    """Read a folder's only list, or its list for each split."""
    splits = {name: split for name in names if (split := split_of(Path(name).stem))}
    if len(names) == 1:
        splits = {names[0]: "train"}
    if not splits or len(set(splits.values())) < len(splits):
        raise UsageError(f"{folder} holds several lists of pictures: {some(names)}. Give the one to use.")
    placed, skipped = [], []
    for name, split in splits.items():
        status(f"Reading the labels in {folder.show(name)}")
        more = _read_list(folder, name, settle_eval(split, set(splits.values())), ListOptions())
        placed += more[0]
        skipped += more[1]
    return gather(placed, skipped)


def _read_list(
    home: Folder, name: str, default_split: str, options: ListOptions
) -> tuple[list[tuple[str, Sample]], list[Skipped]]:
    rows, _ = read_cells(home.path / name, options.encoding)
    paths = _Paths.find(rows[:SAMPLE_ROWS], home, Path(name).stem)
    if paths is None:
        raise UsageError(f"{home.show(name)} names no pictures. Each line should hold a path and a label.")
    sheet = arrange(home.show(name), rows, paths.is_data)
    column = max(sheet.columns, key=lambda column: sum(map(paths.names_picture, column.cells[:SAMPLE_ROWS])))
    split = split_column(sheet, options.split)
    others = [other for other in sheet.columns if other not in (column, split)]
    # A competition's test list has no labels.
    label = _label_column(sheet, others, options.label) if others or default_split != "test" else None
    extras = [other for other in others if other is not label]

    placed, skipped, seen = [], list(sheet.skipped), set()
    for index, where in enumerate(splits_by_row(sheet, split, default_split)):
        cell, text = column.cells[index], cell_label(label.cells[index]) if label else ""
        if (found := paths.locate(cell)) is None:
            shown = paths.base.show(cell) if cell else sheet.place(index)
            skipped.append(Skipped(shown, f"no such file, listed at {sheet.place(index)}"))
        elif (found, text, where) in seen:
            skipped.append(Skipped(paths.base.show(found), f"listed again at {sheet.place(index)}"))
        else:
            seen.add((found, text, where))
            fields = {other.name: other.cells[index] for other in extras} or None
            file = paths.base.path / found
            sample = Sample(paths.base.show(found), file, label_of(text) or None, fields=fields)
            placed.append((where if text else "unlabelled", sample))
    if not placed:
        raise UsageError(
            f"No picture in {sheet.shown} exists, starting with {paths.base.show(column.cells[0])}. "
            "Paths are taken from the folder that the list is in."
        )
    return placed, skipped


def _label_column(sheet: Sheet, others: list[Column], name: str | None) -> Column:
    if name:
        return sheet.require(name)
    if (column := sheet.first_of(LABEL_COLUMNS)) and column in others:
        return column
    candidates = others if len(others) == 1 else [column for column in others if not is_id(column)]
    if len(candidates) != 1:
        raise no_label_column(sheet, candidates)
    return candidates[0]


def _fold(name: str) -> str:
    return class_name(name).casefold()


class _Paths:
    """Finds the files that a list names, though it was written on a system that spells names otherwise."""

    def __init__(self, base: Folder) -> None:
        self.base = base
        self._indexes: dict[str, dict[str, str | None]] = {}

    @classmethod
    def find(cls, rows: list[Row], home: Folder, stem: str) -> "_Paths | None":
        """Paths start at the list's folder, or else at one beside the list, such as `images`."""
        beside = cls(home)
        if beside._share(rows) > 0.2:
            return beside
        folders = home.contents.folders
        matches = [paths for paths in map(cls, folders) if paths._share(rows) >= 0.5]
        if len(matches) > 1:
            alike = [paths for paths in matches if split_of(paths.base.name) == split_of(stem)]
            if len(alike) != 1:
                places = some([str(paths.base) for paths in matches])
                raise UsageError(
                    f"The listed pictures could be those in {places}. Put the folder in the paths."
                )
            matches = alike
        if matches:
            return matches[0]
        named = sum(any(map(has_picture_suffix, row.cells)) for row in rows)
        return beside if 3 * named >= len(rows) else None

    def _share(self, rows: list[Row]) -> float:
        """The share of rows that name a file here."""
        return sum(any(map(self.locate, self._candidates(row))) for row in rows) / len(rows)

    @staticmethod
    def _candidates(row: Row) -> list[str]:
        """A name with no extension counts only in a short row's first cell, lest a table pass for a list."""
        measured = sum(cell.replace(".", "", 1).lstrip("-").isdecimal() for cell in row.cells[1:]) > 2
        bare = [] if measured else row.cells[:1]
        return [cell for cell in row.cells if has_picture_suffix(cell) or "/" in cell or "\\" in cell] or bare

    def names_picture(self, cell: str) -> bool:
        return has_picture_suffix(cell) or self.locate(cell) is not None

    def is_data(self, row: Row) -> bool:
        return any(map(self.names_picture, self._candidates(row)))

    def locate(self, cell: str) -> str | None:
        """A listed file's path from the base."""
        path = os.path.normpath(cell.replace("\\", "/"))
        if not self._is_file(path):
            path = self._respell(path) or ""
        # The list itself may be named in its title.
        is_text = path.lower().endswith((".csv", ".tsv", ".txt"))
        return path if self._is_file(path) and not is_text else None

    def _is_file(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self.base.path, path))  # noqa: PTH113, PTH118 - never raises

    def _respell(self, path: str) -> str | None:
        """Allow for other letter case, decomposed accents and a missing extension."""
        parent, name = os.path.split(path)
        if name in ("", os.pardir):
            return path
        folder = self._respell(parent)
        if folder is None:
            return None
        if folder not in self._indexes:
            self._indexes[folder] = self._index(folder)
        index = self._indexes[folder]
        found = index.get(f"/{name}") or index.get(_fold(name))
        return found and os.path.join(folder, found)  # noqa: PTH118

    def _index(self, folder: str) -> dict[str, str | None]:
        """Names by their loose spellings, with None where two share one, and exactly under `/name`."""
        index: dict[str, str | None] = {}
        with suppress(OSError, ValueError):
            for name in os.listdir(self.base.path / folder):  # noqa: PTH208 - several times quicker
                stem = [name.rpartition(".")[0]] if has_picture_suffix(name) else []
                for key in [f"/{name}", *map(_fold, [name, *stem])]:
                    index[key] = None if key in index else name
        return index
