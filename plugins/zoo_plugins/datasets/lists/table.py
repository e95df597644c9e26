"""Tables of numbers with a label column."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sources.names import STRAY, settle_eval
from zoo.data.sources.numbers import decimal_marks_of, is_missing, to_numbers
from zoo.data.sources.sheets import Column, Row, Sheet, read_cells
from zoo.data.sources.tables import arrange_table, holds_numbers
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.lists.columns import gather, is_id, split_column, split_of_file, splits_by_row
from zoo_plugins.datasets.lists.label_cells import Labels
from zoo_plugins.datasets.lists.label_column import label_of_table, named_labels, restates
from zoo_plugins.datasets.lists.paths import PathSearch
from zoo_plugins.datasets.lists.targets import columns_text, read_labels
from zoo_plugins.datasets.options import TableOptions


def read(options: TableOptions, path: Path | None) -> Dataset:
    if path is None:
        raise UsageError("Give the table to read, as in `zoo train measurements.csv`.")
    rows, delimiter = _cells(path, options)
    if not (options.features or options.hint("features")):
        _check_no_pictures(path, rows, options)
    return _read(_arranged(str(path), rows, options), delimiter, "train", options)


def tables_in(folder: Folder) -> list[str]:
    return [
        name for name in folder.contents.others if re.search(r"^(?!.*submission).*\.[ct]sv$", name.lower())
    ]


def read_tables(folder: Folder, options: TableOptions) -> Dataset:
    """Read a folder's only table, or its table for each split. The first settles how the others are read."""
    names = tables_in(folder)
    splits = (
        {name: split for name in names if (split := split_of_file(name))}
        if len(names) > 1
        else {names[0]: "train"}
    )
    if "train" not in splits.values() or len(set(splits.values())) < len(splits):
        raise UsageError(f"{folder} holds several tables: {some(names)}. Give the one to use.")
    first, *others = sorted(splits, key=lambda name: splits[name] != "train")
    rows, delimiter = _cells(folder.path / first, options)
    dataset = _read(_arranged(folder.show(first), rows, options), delimiter, "train", options)
    later = options.loosened("split").following(dataset.reader, dataset.decimal_marks)
    later = later.model_copy(update={"label": dataset.reader["label"], "features": tuple(dataset.columns)})
    used = [first]
    for name in others:
        rows, delimiter = _cells(folder.path / name, later)
        sheet = _arranged(folder.show(name), rows, later)
        labels, wanted = (
            filter(None, map(sheet.find, later.label_names)),
            columns_text(dataset.reader["label"]),
        )
        if splits[name] == "unlabelled" or not any(any(label.cells) for label in labels):
            notice(f"Left out as unlabelled: {sheet.shown}, which has no labels in {wanted}.")
            continue
        more = _read(sheet, delimiter, settle_eval(splits[name], set(splits.values())), later)
        lists = ("train", "valid", "test", "unlabelled", "skipped")
        dataset = replace(dataset, **{key: [*getattr(dataset, key), *getattr(more, key)] for key in lists})  # type: ignore[arg-type]
        used.append(name)
    return replace(dataset, labelled_by=f"{dataset.labelled_by} of {some(used)}")


def _cells(path: Path, options: TableOptions) -> tuple[list[Row], str]:
    return read_cells(path, options.encoding, likely=options.hint("encoding"))


def _arranged(shown: str, rows: list[Row], options: TableOptions) -> Sheet:
    return arrange_table(shown, rows, next(iter(options.label_names), None))


def _check_no_pictures(path: Path, rows: list[Row], options: TableOptions) -> None:
    if PathSearch().find(rows, Folder.at(path.parent), split_of_file(path.name), ids=True):
        label = "".join(f" --label {shlex.quote(name)}" for name in options.label_names if options.label)
        raise UsageError(
            f"{path} lists pictures, which a model of a table would never see. To learn from the pictures, give "
            f"`--dataset list{label}`. To learn from numbers alone, name their columns, as in "
            """`--dataset 'table:features=["age","size"]'`."""
        )


def _read(sheet: Sheet, delimiter: str, default_split: str, options: TableOptions) -> Dataset:
    split = split_column(sheet, options)
    columns = [column for column in sheet.columns if column is not split]
    features = [sheet.require(name) for name in options.features] or _hinted_features(sheet, options)
    labelled = named_labels(sheet, columns, options) or [
        label_of_table(sheet, [c for c in columns if c not in features], options)
    ]
    if (both := [column for column in labelled if column in features]) and options.features:
        raise UsageError(f"{both[0].name!r} is the label column, so it can't be a feature too.")
    columns = [column for column in columns if column not in labelled]
    if not features or both:
        features = _feature_columns(sheet, columns, labelled[0])
    extras = [column for column in columns if column not in features]
    marks = _marks(sheet, features, delimiter, options)
    values = to_numbers(sheet, features, marks)
    splits = splits_by_row(sheet, split) if split else [default_split] * len(values)
    labels = _labels(replace(sheet, delimiter=delimiter), labelled, splits, options)

    placed, skipped = [], list(sheet.skipped)
    gaps = np.isnan(values)
    for index, (where, name) in enumerate(zip(splits, labels.by_row, strict=True)):
        if gaps[index].any():
            empty = some([features[column].name for column in np.flatnonzero(gaps[index])])
            skipped.append(Skipped(sheet.place(index), f"no value for {empty}"))
            continue
        fields = {column.name: column.cells[index] for column in extras}
        sample = Sample(sheet.place(index), values[index], name or None, fields=fields or None)
        if labels.targets and (targets := labels.targets[index]):
            sample = sample.with_targets(targets)
        placed.append(("unlabelled" if name == "" else where, sample))
    if not placed:
        raise UsageError(
            f"Every row of {sheet.shown} lacks a value, as in {skipped[-1].path}: {skipped[-1].reason}."
        )
    names = [column.name for column in features]
    # Whole numbers say nothing of how their owner writes fractions.
    shown = options.decimal or any(re.search("[.,]", "".join(column.cells)) for column in features)
    return replace(
        gather(placed, skipped),
        columns=names,
        decimal_marks={name: mark for name, mark in zip(names, marks, strict=True) if mark and shown},
        labelled_by=columns_text(labels.settled["label"]),
        reader=labels.settled | {"features": names} | ({"split": split.name} if split else {}),
    )


def _marks(
    sheet: Sheet, features: Sequence[Column], delimiter: str, options: TableOptions
) -> list[str | None]:
    if options.decimal:
        return [options.decimal] * len(features)
    stored = {column.name: mark for column in features if (mark := options.hint("decimal"))}
    for name, mark in (options.hint("decimal_marks") or {}).items():
        if column := sheet.find(name):
            stored[column.name] = mark
    return decimal_marks_of(features, delimiter, stored)


def _hinted_features(sheet: Sheet, options: TableOptions) -> list[Column]:
    """A model's features, under the model's spelling, if the table has them all."""
    names = options.hint("features") or ()
    columns = [column for name in names if (column := sheet.find(name))]
    if len(columns) < len(names):
        return []
    for column, name in zip(columns, names, strict=True):
        column.name = name
    return columns


def _feature_columns(sheet: Sheet, columns: Sequence[Column], label: Column) -> list[Column]:
    features, unused = [], []
    for column in columns:
        if is_id(column):
            unused.append(f"{column.name} (an id)")
        elif 2 * sum(map(is_missing, column.cells)) > len(column.cells):
            unused.append(f"{column.name} (mostly empty)")
        elif not holds_numbers(column):
            unused.append(f"{column.name} (text)")
        elif restates(column, label):
            unused.append(f"{column.name} (the labels again)")
        else:
            features.append(sheet.require(column.name))  # A model finds its features by name: no two alike.
    if not features:
        raise UsageError(
            f"{sheet.shown} has no column of numbers to learn from. It has {some(unused) or 'none'}."
        )
    if unused:
        notice(f"Not used as features: {some(unused, 12)}. The option `features` lists the columns to use.")
    return features


def _labels(sheet: Sheet, columns: Sequence[Column], splits: Sequence[str], options: TableOptions) -> Labels:
    """In a table, -1 is often a class: one of two, or the lowest of three."""
    labels = read_labels(sheet, columns, options, splits)
    if set(labels.by_row) == {""}:
        raise UsageError(
            f"The column {columns[0].name!r} of {sheet.shown} is empty. It should hold the labels."
        )
    if options.strays is not None or None not in labels.by_row:
        return labels
    training = {label for label, split in zip(labels.by_row, splits, strict=True) if split == "train"} - {""}
    if training == {None, "1"}:
        by_row: list[str | None] = [STRAY if label is None else label for label in labels.by_row]
        return Labels(by_row, labels.settled | {"strays": False})
    if training == {None, "0", "1"}:
        raise UsageError(
            f"The labels of {sheet.shown} are -1, 0 and 1. If -1 is a class, give {options.flag(strays='false')}. "
            f"If it marks strays, which belong to no class, give {options.flag(strays='true')}."
        )
    notice(
        f"Taken as strays, which belong to no class: {counted(labels.by_row.count(None), 'row')} labelled "
        f"{STRAY}. If that is a class, give {options.flag(strays='false')}."
    )
    return labels
