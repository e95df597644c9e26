"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from zoo.data.sources.sheets import Column, Sheet
from zoo.errors import UsageError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "–", "."}
_LARGEST = float(np.finfo(np.float32).max)
_PLAIN = re.compile(r"[-+.0-9eE]*")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_SPACERS = " '\u00a0\u202f\u2009\u2019"
_GROUPING = {".": "," + _SPACERS, ",": "." + _SPACERS}
_FORMS = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, grouping in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(f"{mark}\u2212", ".-", grouping) for mark, grouping in _GROUPING.items()}


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return any(form.fullmatch(cell) for form in _FORMS.values()) or cell.lower() in _TRUTH


def number_in(text: str) -> float:
    """NaN if it is no number. A point is the decimal mark, where it can be."""
    readings = (
        float(text.translate(_TO_PYTHON[mark])) for mark, form in _FORMS.items() if form.fullmatch(text)
    )
    return next(readings, math.nan)


def decimal_marks_of(
    columns: Sequence[Column], delimiter: str, stored: Mapping[str, str]
) -> list[str | None]:
    """Each column's decimal mark. `stored` has a model's, by column, for where the file does not prove one."""
    proven = [proven_mark(column) for column in columns]
    usual = [stored.get(column.name) for column in columns]
    # A column of values like 1,234 proves nothing, so it follows the others.
    shown = set(filter(None, proven)) or ({"."} if delimiter in ", " else set())
    shared = shown.pop() if len(shown) == 1 else None
    if any(mark and mark != own for mark, own in zip(proven, usual, strict=True)):
        return [mark or shared for mark in proven]  # The file is not written as the model's was.
    return [mark or own or shared for mark, own in zip(proven, usual, strict=True)]


def to_numbers(sheet: Sheet, columns: Sequence[Column], marks: Sequence[str | None]) -> NDArray[np.float64]:
    """`[rows, columns]`, with NaN for a missing value."""
    table = np.empty((len(sheet.lines), len(columns)), np.float64)
    for index, (column, mark) in enumerate(zip(columns, marks, strict=True)):
        table[:, index] = _values(column, mark, sheet)
    return table


def _values(column: Column, mark: str | None, sheet: Sheet) -> list[float]:
    if mark == "." and _PLAIN.fullmatch("".join(column.cells)):  # Most columns, and many times quicker.
        with suppress(ValueError):
            numbers = list(map(float, column.cells))
            if max(map(abs, numbers)) <= _LARGEST:
                return numbers
    values = {cell: _value(cell, mark, sheet, column) for cell in dict.fromkeys(column.cells)}
    return [values[cell] for cell in column.cells]


def proven_mark(column: Column) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in dict.fromkeys(column.cells):
        if len(marks := [mark for mark, form in _FORMS.items() if form.fullmatch(cell)]) == 1:
            return marks[0]
    return None


def _value(cell: str, mark: str | None, sheet: Sheet, column: Column) -> float:
    readings = {
        float(cell.translate(_TO_PYTHON[each])) for each in mark or ".," if _FORMS[each].fullmatch(cell)
    }
    if len(readings) > 1:
        problem = (
            f"could be {min(readings):g} or {max(readings):g}. "
            "Save it with four decimal places and no thousands separators, or name the decimal mark for "
            "training, as in `--dataset table:decimal=,` or `--dataset list:decimal=,`"
        )
    elif readings:
        if abs(value := readings.pop()) <= _LARGEST:
            return value
        problem = "is too large. Correct it, or scale the column down"
    elif is_missing(cell):
        return math.nan
    elif cell.lower() in _TRUTH:
        return _TRUTH[cell.lower()]
    elif is_number(cell):
        problem = f"does not use the column's decimal mark, {mark!r}. Use one mark throughout"
    else:
        problem = "is not a plain number. Correct it, or leave the cell empty"
    line = sheet.lines[column.cells.index(cell)]
    raise UsageError(f"{sheet.shown}, line {line}, column {column.name!r}: {cell!r} {problem}.")
