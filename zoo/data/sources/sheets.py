"""Reads delimited text as people and spreadsheets save it: the common ground of lists and tables."""

import csv
import io
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from zoo.data.samples import Skipped
from zoo.data.sources.names import class_name
from zoo.errors import UsageError, did_you_mean
from zoo.progress import notice
from zoo.text import some

SAMPLE_ROWS = 200
"""So many rows are enough to tell how a file is laid out."""
_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".lst", ".list", ".data", "")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_EXCEL_ENCODING = "cp1252"
_HEAD_BYTES = 2**20
_TOTALS = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(eq=False)
class Column:
    name: str
    cells: Sequence[str]
    named: bool
    """False if the header has no name for it, so that `name` is its place, as in "column 2"."""
    is_index: bool = False
    """Whether it comes first under a header that has no name for it, as a saved data frame's index does."""


@dataclass
class Sheet:
    shown: str
    columns: list[Column]
    lines: list[int]
    skipped: list[Skipped]
    delimiter: str = ","

    def place(self, index: int) -> str:
        return f"{self.shown}:{self.lines[index]}"

    def find(self, name: str) -> Column | None:
        """The column of this name, spelt exactly or else with other letter case, spaces or underscores."""
        matches = [c for c in self.columns if c.name == name] or [
            c for c in self.columns if plain(c.name) == plain(name)
        ]
        if len(matches) > 1:
            raise UsageError(
                f"{self.shown} has {len(matches)} columns called {name!r}. Give each its own name."
            )
        return matches[0] if matches else None

    def require(self, name: str) -> Column:
        if column := self.find(name):
            return column
        names = [column.name for column in self.columns]
        hint = did_you_mean(name, names) or f" Its columns are {some(names, 12)}."
        raise UsageError(f"{self.shown} has no column called {name!r}.{hint}")


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", class_name(name)).casefold()


def has_sheet_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _SUFFIXES + _WORKBOOKS  # noqa: PTH122 - quicker than pathlib


def is_sheet(path: Path) -> bool:
    return has_sheet_suffix(path.name) and path.is_file()


def read_cells(
    path: Path, encoding: str | None = None, limit: int | None = None, *, likely: str | None = None
) -> tuple[list[Row], str]:
    """The rows that are not blank, and the delimiter between their cells.

    `likely` is an encoding to try if `encoding` is not given and the text is not Unicode.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise UsageError(f'{path} is a workbook. Save its sheet as "CSV UTF-8" and give that file.')
    try:
        data = _head(path) if limit else path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} can't be read: {error.strerror}.") from None
    encodings = [encoding] if encoding else ["utf-8", *filter(None, [likely]), _EXCEL_ENCODING]
    decoded = UnicodeDammit(data or b"\n", user_encodings=encodings)  # A byte-order mark wins over these.
    text, used = decoded.unicode_markup or "", decoded.original_encoding or ""
    if (
        "\0" in text
        or decoded.contains_replacement_characters
        or not (used in encodings or used.startswith("utf"))
    ):
        raise UsageError(f'{path} is not text in a known encoding. Save it as "CSV UTF-8".')
    if used == _EXCEL_ENCODING and not (encoding or limit):
        notice(
            f"{path} is not UTF-8, and was read as Western European text. If names come out wrong, "
            'save it as "CSV UTF-8" or set the dataset\'s option `encoding`.'
        )
    delimiter = _delimiter(text, path)
    rows = list(itertools.islice(_parse(text, delimiter, path), limit))
    if not rows:
        raise UsageError(f"{path} is empty.")
    return rows, delimiter


def _head(path: Path) -> bytes:
    """A file's first lines, so that a look at a large file is quick."""
    with path.open("rb") as file:
        data = file.read(_HEAD_BYTES)
        if len(data) < _HEAD_BYTES or b"\0" in data or b"\n" not in data:
            return data + file.read()
    return data[: data.rindex(b"\n")]


def _parse(text: str, delimiter: str, path: Path, *, strict: bool = True) -> Iterator[Row]:
    lines = io.StringIO(text.replace("\ufeff", "").rstrip("\x1a"), newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            row = Row(line, [cell.strip() for cell in cells])
            line = reader.line_num + 1
            if row.filled:
                yield row
    except csv.Error as error:
        if strict:
            raise UsageError(f"{path}, line {line}: a quotation mark is out of place ({error}).") from None


def _delimiter(text: str, path: Path) -> str:
    """The one that gives most rows the same number of cells. csv.Sniffer is misled by titles."""

    def agreement(delimiter: str) -> float:
        rows = list(itertools.islice(_parse(text[:_HEAD_BYTES], delimiter, path, strict=False), SAMPLE_ROWS))
        widths = Counter(len(row.cells) for row in rows if row.filled > 1)
        return max(widths.values()) / len(rows) if widths else 0

    # Commas come last, because they also stand in numbers and file names. Spaces are the last resort.
    scores = {delimiter: agreement(delimiter) for delimiter in "\t;|,"}
    best = max(scores, key=scores.__getitem__)
    return " " if scores[best] < 0.2 and agreement(" ") > 0.5 else best


def arrange(shown: str, rows: list[Row], is_data: Callable[[Row], bool]) -> Sheet:
    """Find the header, which is the fullest row above the data, and set aside titles and footers."""
    start = next((index for index, row in enumerate(rows) if is_data(row)), None)
    if start is None:
        raise UsageError(
            f"{shown} has no rows of data. Expected a picture's path and its label on each line, or a table "
            f"of numbers with a label column. Line {rows[-1].line} holds {some(rows[-1].cells)[:80]!r}."
        )
    usual = Counter(row.filled for row in rows[start : start + SAMPLE_ROWS]).most_common(1)[0][0]
    values = {cell for row in rows[start : start + SAMPLE_ROWS] if is_data(row) for cell in row.cells if cell}
    # Of two rows as full, the one that shares a value with the data is data, with a slip in it.
    top = max(range(start), key=lambda i: (rows[i].filled, values.isdisjoint(rows[i].cells), i), default=None)
    header: list[str] = []
    # A saved index has no name, so a header may be one cell short, if its first cell is the empty one.
    if top is not None and (2 * rows[top].filled > usual or (rows[top].cells[0] == "" and usual == 2)):
        header, start = rows[top].cells, top + 1

    body, skipped = [], []
    for row in rows[start:]:
        first = next(filter(None, row.cells))
        lone_text = row.filled == 1 and not re.fullmatch(r"[-+\d.,]*\d", first)
        is_note = (lone_text or first.startswith("# ")) and not is_data(row)
        if is_note or (row is rows[-1] and _TOTALS.fullmatch(first)):
            skipped.append(Skipped(f"{shown}:{row.line}", f"not a row of data: {first[:40]!r}"))
        elif row.cells != header:  # Files that were joined repeat it.
            body.append(row)
    width = len(header) or Counter(len(row.cells) for row in body).most_common(1)[0][0]
    for row in body:
        if any(row.cells[width:]):
            raise UsageError(
                f"{shown}, line {row.line}: {len(row.cells)} cells, where {width} are expected. "
                "A value that holds the delimiter needs quotation marks around it."
            )
    columns: list[Column] = []
    padded = (row.cells[:width] + [""] * (width - len(row.cells)) for row in body)
    for name, cells in zip(header or [""] * width, zip(*padded, strict=True), strict=False):
        if name or any(cells):
            tidy = class_name(name.removeprefix("# "))
            columns.append(
                Column(
                    tidy or f"column {len(columns) + 1}",
                    cells,
                    bool(name),
                    bool(header) and not (name or columns),
                )
            )
    return Sheet(shown, columns, [row.line for row in body], skipped)
