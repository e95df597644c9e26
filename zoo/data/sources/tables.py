"""Tables of numbers, with a sample in each row."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from zoo.data.samples import Sample
from zoo.data.sources.names import LABEL_COLUMNS
from zoo.data.sources.numbers import decimal_marks_of, is_missing, is_number, to_numbers
from zoo.data.sources.sheets import SAMPLE_ROWS, Column, Row, Sheet, arrange, plain, read_cells
from zoo.progress import notice

_FORMATTED = re.compile(r"[(+\-\u2212]?[$€£¥]?\s?[-+\u2212]?\.?\d[\d.,\s]*(?:[%$€£¥)-]|°?[A-Za-z]{1,3})?")


def looks_numeric(cell: str) -> bool:
    """Also true of `12%` and `3 kg`, so that a column of those is questioned and not taken for text."""
    return is_number(cell) or _FORMATTED.fullmatch(cell) is not None


def holds_numbers(column: Column) -> bool:
    values = [cell for cell in column.cells if not is_missing(cell)]
    values = values[:: len(values) // SAMPLE_ROWS + 1]
    return 2 * sum(map(looks_numeric, values)) >= len(values) > 0


def arrange_table(shown: str, rows: list[Row], label: str | None = None) -> Sheet:
    """A table's columns, still as text."""
    sample = rows[:SAMPLE_ROWS]
    usual = Counter(row.filled for row in reversed(sample)).most_common(1)[0][0]
    votes: Counter[int] = Counter()
    for row in sample:
        if 2 * row.filled > usual:
            votes.update(
                {i: 2 if looks_numeric(c) else -1 for i, c in enumerate(row.cells) if not is_missing(c)}
            )
    numeric = {index for index, count in votes.items() if count > 0}
    label_names = {*LABEL_COLUMNS, plain(label or "label")}

    def is_data(row: Row) -> bool:
        cells = [cell for index, cell in enumerate(row.cells) if index in numeric and not is_missing(cell)]
        numbers = sum(map(looks_numeric, cells))
        # A full row with a slip in it is still data, but a title such as `Year,2024` is not.
        needed = len(cells) / 2 if row.filled >= usual else len(cells)
        if not numbers or numbers < needed or 2 * row.filled <= usual:
            return False
        # Features may be named by numbers, as in `400,410,label`.
        return not any(
            plain(cell) in label_names and sum(cell in other.cells for other in sample) == 1
            for cell in row.cells
            if not is_number(cell)
        )

    return arrange(shown, rows, is_data)


def read_rows(path: Path, columns: Sequence[str], decimal_marks: Mapping[str, str] = {}) -> list[Sample]:
    """Every row of a table, for a model whose features are `columns`. Other columns are ignored.

    The model's `decimal_marks` hold wherever the file does not prove its own. An empty cell becomes NaN.
    """
    rows, delimiter = read_cells(path)
    sheet = arrange_table(str(path), rows)
    by_place = not any(column.named for column in sheet.columns) and len(sheet.columns) == len(columns)
    features = sheet.columns if by_place else [sheet.require(name) for name in columns]
    stored = {
        c.name: decimal_marks[name]
        for c, name in zip(features, columns, strict=True)
        if name in decimal_marks
    }
    values = to_numbers(sheet, features, decimal_marks_of(features, delimiter, stored))
    for note in sheet.skipped:
        notice(f"{note.path} is {note.reason}.")
    return [Sample(sheet.place(index), row, None) for index, row in enumerate(values)]
