"""CSV files that a spreadsheet opens as they were meant: names keep their letters, and text stays text."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from zoo.text import spreadsheet_cell

type Cell = str | float | bool
_ENCODING = "utf-8-sig"
"""Without the byte-order mark, Excel garbles names that are not ASCII."""


@contextmanager
def csv_file(path: Path, header: Sequence[str]) -> Iterator[Callable[[Mapping[str, Cell]], None]]:
    """Yield a function that writes a row, from cells by their columns' names. Those that it lacks stay empty."""
    with path.open("w", encoding=_ENCODING, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_text, header))
        yield lambda cells: writer.writerow([_text(cells.get(name, "")) for name in header])


def has_columns(path: Path, *headers: Sequence[str]) -> bool:
    """Whether a file has one of these headers, and no cell beyond it."""
    with suppress(UnicodeDecodeError, csv.Error), path.open(encoding=_ENCODING, newline="") as file:
        rows = csv.reader(file)
        found = next(rows, [])
        is_known = any(found == list(map(_text, header)) for header in headers)
        return is_known and not any(any(row[len(found) :]) for row in rows)
    return False


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return spreadsheet_cell(cell)
    return str(cell).lower() if isinstance(cell, bool) else f"{cell:.7g}"
