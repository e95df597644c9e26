"""Columns that say yes or no."""

import shlex
from collections.abc import Sequence

from zoo.data.sources.names import NO, STRAY, YES
from zoo.data.sources.sheets import Column, Sheet
from zoo.errors import UsageError
from zoo_plugins.datasets.lists.label_cells import NOT_GIVEN

_SLIPS = 0.05


def is_flag(column: Column) -> bool:
    """Whether a column says yes or no. The no may also be -1, or an empty cell."""
    cells = {cell.lower() for cell in set(column.cells) - NOT_GIVEN} - {""}
    return bool(cells) and (cells <= YES | NO or cells <= {"1", STRAY})


def is_blank(column: Column) -> bool:
    return not any(column.cells)


def is_nearly_flag(column: Column) -> bool:
    """Whether a column says yes or no but for a few slips, or for a -1 that may mean "unsure"."""
    odd = _odd_rows(column)
    slips = sum(column.cells[index] not in (STRAY, "-1.0") for index in odd)
    answers = sum(map(bool, column.cells)) - len(odd)
    return answers > slips and slips <= max(_SLIPS * len(column.cells), answers >= 5)


def check_flags(sheet: Sheet, columns: Sequence[Column]) -> None:
    """Refuse the first cell that is neither a yes nor a no."""
    for column in columns:
        if not is_flag(column) and (odd := _odd_rows(column)):
            setting = shlex.quote(f"task.{column.name}=regression")
            raise UsageError(
                f"{sheet.shown}, line {sheet.lines[odd[0]]}, column {column.name!r}: {column.cells[odd[0]]!r} is "
                "neither yes nor no. Write 1, 0, or NA if it is not known. If the column is no tag, name the "
                f"labels with `--label`, and any other task as in `--set {setting}`."
            )


def _odd_rows(column: Column) -> list[int]:
    odd = {cell for cell in set(column.cells) - NOT_GIVEN if cell and cell.lower() not in YES | NO}
    return [index for index, cell in enumerate(column.cells) if cell in odd]
