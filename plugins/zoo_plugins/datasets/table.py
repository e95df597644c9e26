"""Tables of numbers with a label column."""

from pathlib import Path

import numpy as np

from zoo.data.names import LABEL_COLUMNS, STRAY, cell_label
from zoo.data.numbers import is_missing, is_number, to_numbers
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sheets import SAMPLE_ROWS, Column, Sheet
from zoo.data.tables import looks_numeric, read_table
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.columns import gather, is_id, no_label_column, split_column, splits_by_row
from zoo_plugins.datasets.options import TableOptions


def read(options: TableOptions, path: Path | None) -> Dataset:
    if path is None:
        raise UsageError("Give the table to read, as in `zoo train measurements.csv`.")
    sheet, delimiter = read_table(path, options.encoding, options.label)
    split = split_column(sheet, options.split)
    label = _label_column(sheet, options.label, split)
    others = [column for column in sheet.columns if column not in (label, split)]
    features = [sheet.require(name) for name in options.features] or _feature_columns(sheet, others)
    if label in features:
        raise UsageError(f"{label.name!r} is the label column, so it can't be a feature too.")
    extras = [column for column in others if column not in features]
    values = to_numbers(sheet, features, delimiter, options.decimal)
    labels = _labels(sheet, label, options.strays)

    placed, skipped = [], list(sheet.skipped)
    gaps = np.isnan(values)
    for index, where in enumerate(splits_by_row(sheet, split)):
        if gaps[index].any():
            empty = some([features[column].name for column in np.flatnonzero(gaps[index])])
            skipped.append(Skipped(sheet.place(index), f"no value for {empty}"))
            continue
        fields = {column.name: column.cells[index] for column in extras}
        sample = Sample(sheet.place(index), values[index], labels[index] or None, fields=fields or None)
        placed.append(("unlabelled" if labels[index] == "" else where, sample))
    if not placed:
        raise UsageError(
            f"Every row of {path} lacks a value, as in {skipped[-1].path}: {skipped[-1].reason}."
        )
    return gather(placed, skipped, [column.name for column in features])


def _values(column: Column) -> list[str]:
    return [cell for cell in column.cells if not is_missing(cell)]


def _is_numeric(column: Column) -> bool:
    values = _values(column)
    values = values[:: len(values) // SAMPLE_ROWS + 1]
    return 2 * sum(map(looks_numeric, values)) >= len(values) > 0


def _could_be_labels(column: Column) -> bool:
    """Classes repeat, and are words or whole numbers."""
    values = _values(column)
    names = {cell_label(cell) for cell in set(values)}
    measured = any(is_number(name) and not name.lstrip("-").isalnum() for name in names)
    return not measured and 0 < len(names) <= max(2, len(values) // 2) and not is_id(column)


def _label_column(sheet: Sheet, name: str | None, split: Column | None) -> Column:
    if name:
        return sheet.require(name)
    if column := sheet.first_of(LABEL_COLUMNS):
        if len(set(column.cells)) > 20 and _is_numeric(column) and not _could_be_labels(column):
            raise UsageError(
                f"The column {column.name!r} of {sheet.shown} holds measurements, not classes. "
                "Sort them into classes, or name another column in the dataset's option `label`."
            )
        return column
    candidates = [column for column in sheet.columns if column is not split and _could_be_labels(column)]
    if (column := sheet.find("y")) and column in candidates:
        return column
    # A lone word column in the middle, such as `sex`, may well be a feature beside a numeric label.
    last = [column for column in sheet.columns if column is not split][-1]
    words = [column for column in candidates if not _is_numeric(column)]
    if len(candidates) != 1 and words != [last]:
        raise no_label_column(sheet, candidates)
    column = (words or candidates)[0]
    if column.named:
        notice(f"The labels are taken from the column {column.name!r}. The option `label` names another.")
    return column


def _feature_columns(sheet: Sheet, columns: list[Column]) -> list[Column]:
    features, unused = [], []
    for column in columns:
        if is_id(column):
            unused.append(f"{column.name} (an id)")
        elif 2 * len(_values(column)) < len(column.cells):
            unused.append(f"{column.name} (mostly empty)")
        elif not _is_numeric(column):
            unused.append(f"{column.name} (text)")
        else:
            features.append(sheet.require(column.name))  # A model finds its features by name: no two alike.
    if not features:
        raise UsageError(
            f"{sheet.shown} has no column of numbers to learn from. It has {some(unused) or 'none'}."
        )
    if unused:
        notice(f"Not used as features: {some(unused, 12)}. The option `features` lists the columns to use.")
    return features


def _labels(sheet: Sheet, column: Column, strays: bool | None) -> list[str | None]:
    """Each row's class: None for a stray, and empty where it is not given."""
    # `none` and `-` may be classes' names.
    labels = [
        "" if cell in ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "?") else cell_label(cell)
        for cell in column.cells
    ]
    if not any(labels):
        raise UsageError(f"The column {column.name!r} of {sheet.shown} is empty. It should hold the labels.")
    if strays is None:
        strays = STRAY in labels and set(labels) - {""} != {STRAY, "1"}
        if strays:
            notice(
                f"Taken as strays, which belong to no class: {counted(labels.count(STRAY), 'row')} labelled "
                f"{STRAY}. If that is a class, set the dataset's option `strays` to false."
            )
    return [None if strays and label == STRAY else label for label in labels]
