"""The numbers that a file's further inputs take."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.data.pictures.decode import Unreadable
from zoo.data.samples import Sample
from zoo.data.sources.walking import has_picture_suffix

type ExtraInputs = Mapping[str, Sequence[str]]
"""The columns of each input, by its name."""


def columns_of(inputs: ExtraInputs) -> list[str]:
    return [column for columns in inputs.values() for column in columns]


def extras_of(name: str, given: Mapping[str, float] | None, inputs: ExtraInputs) -> dict[str, NDArray[Any]]:
    """One sample's values for each input. `name` is what an error calls the sample."""
    values = {column: (given or {}).get(column) for column in columns_of(inputs)}
    if missing := [
        key for key, value in values.items() if not (isinstance(value, Real) and math.isfinite(value))
    ]:
        raise Unreadable(
            f"the model also needs a number for {', '.join(missing)}. Give a list with such columns", name
        )
    return {
        own: np.array([values[column] for column in columns], np.float32) for own, columns in inputs.items()
    }


def stacked(rows: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def listed(path: Path, inputs: ExtraInputs) -> Iterator[Sample]:
    """The pictures that a list names, from its own folder, each with its numbers."""
    from zoo.data.sources.label_signs import without_unit  # the readers are slow to import
    from zoo.data.sources.numbers import decimal_marks_of, to_numbers
    from zoo.data.sources.sheets import arrange, read_cells

    rows, delimiter = read_cells(path)
    sheet, names = (
        arrange(str(path), rows, lambda row: any(map(has_picture_suffix, row.cells))),
        columns_of(inputs),
    )
    pictures = max(sheet.columns, key=lambda column: sum(map(has_picture_suffix, column.cells)))
    columns = [replace(column, cells=without_unit(column.cells)) for column in map(sheet.require, names)]
    numbers = to_numbers(sheet, columns, decimal_marks_of(columns, delimiter, {}))
    for cell, row in zip(pictures.cells, numbers.tolist(), strict=True):
        file = path.parent / cell.replace("\\", "/")
        yield Sample(str(file), file, None, extras=dict(zip(names, row, strict=True)))
