"""Exports that have a column for each thing that is known of a picture."""

import csv
import json
from collections.abc import Sequence
from typing import Any

from zoo.data.sources.sheets import Column, Sheet, plain, read_cells
from zoo.errors import UsageError
from zoo.text import counted, some
from zoo_plugins.datasets.exports.entries import Cell, Entry, File
from zoo_plugins.datasets.exports.parsing import Damage

_LONGEST_CELL = 2**30
"""One cell may hold all of a picture's boxes, or a mask."""


def read_rows(file: File, first_column: str | None = None) -> list[tuple[str, dict[str, str]]]:
    """A CSV file's rows by the names in its header, each with its place. The header may lie below a title."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    try:
        rows, _ = read_cells(file.path)
    except UsageError as error:
        problem = str(error).removeprefix(str(file.path)).strip(" .")
        place, _, problem = (
            problem[2:].partition(": ") if problem.startswith(",") else ("", "", f"it {problem}")
        )
        raise Damage(file, place, problem) from None
    header, *rows = rows[
        next((at for at, row in enumerate(rows) if plain(row.cells[0]) == first_column), 0) :
    ]
    width = max(place for place, cell in enumerate(header.cells, 1) if cell)
    for row in rows:
        if len(row.cells) < width or any(row.cells[width:]):
            raise Damage(
                file, f"line {row.line}", f"it has {counted(len(row.cells), 'cell')}, and the header {width}"
            )
    return [
        (f"line {row.line}", dict(zip(header.cells[:width], row.cells, strict=False)))
        for row in rows
        if row.cells != header.cells  # Files that were joined repeat it.
    ]


def as_cell(value: Any) -> Cell:
    """Empty for what is neither a plain value nor a list of names."""
    if isinstance(value, list):
        return tuple(map(str, value)) if all(isinstance(each, str | int) for each in value) else ""
    return "" if value is None or isinstance(value, dict | bytes) else str(value).strip()


def sheet_of(entries: Sequence[Entry]) -> Sheet:
    """The entries' cells as the text of a list, a row for each."""
    columns = []
    for name in dict.fromkeys(name for entry in entries for name in entry.cells):
        cells = [entry.cells.get(name, "") if entry.labelled else "" for entry in entries]
        has_several = any(isinstance(cell, tuple) and len(cell) > 1 for cell in cells)
        if any(cells):
            columns.append(Column(name, [_text(cell, has_several) for cell in cells], named=True))
    files = list(dict.fromkeys(str(entry.file) for entry in entries))
    return Sheet(some(files, 1), columns, list(range(1, len(entries) + 1)), [])


def _text(cell: Cell, as_list: bool) -> str:
    names = cell if isinstance(cell, tuple) else (cell,) * bool(cell)
    return json.dumps(names, ensure_ascii=False) if as_list and names else "".join(names)
