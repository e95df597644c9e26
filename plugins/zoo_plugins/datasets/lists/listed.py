"""Lists of pictures' paths and labels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from zoo.data.pictures.formats import open_picture
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sources.names import LABEL, words
from zoo.data.sources.numbers import number_in
from zoo.data.sources.sheets import SAMPLE_ROWS, Column, Sheet, arrange, is_sheet, read_cells
from zoo.data.sources.verdicts import ALL_GOOD, GOOD, check_all_good
from zoo.data.sources.walking import Folder, has_picture_suffix
from zoo.errors import UsageError
from zoo.progress import notice
from zoo_plugins.datasets.folders.masks import find_masks, is_mask_name
from zoo_plugins.datasets.lists.columns import gather, split_column, split_of_file, splits_by_row
from zoo_plugins.datasets.lists.label_column import SIDES, UnclearLabels, labels_of_list, named_labels
from zoo_plugins.datasets.lists.paths import Locator, PathSearch
from zoo_plugins.datasets.lists.targets import columns_text, read_extras, read_labels
from zoo_plugins.datasets.options import ListOptions

_MEASURED_PICTURES = 8


def accepts(path: Path) -> bool:
    if not is_sheet(path):
        return False
    rows, _ = read_cells(path, limit=SAMPLE_ROWS)
    return PathSearch().find(rows, Folder.at(path.parent), split_of_file(path.name)) is not None


def read(options: ListOptions, path: Path | None) -> Dataset:
    if path is None:
        raise UsageError("Give the list to read, as in `zoo train labels.csv`.")
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the list in it, or leave out `--dataset list`.")
    listing = Listing.open(Folder.at(path.parent), path.name, split_of_file(path.name), options, PathSearch())
    if listing is None:
        raise UsageError(f"{path} names no pictures. Each line should hold a path and a label.")
    sheet, labelled_by = listing.sheet, ""
    try:
        columns = named_labels(sheet, listing.others, options) or labels_of_list(
            sheet, listing.candidates(options), options
        )
    except UnclearLabels as error:
        if options.hint("task") != "anomaly" or error.candidates:
            raise
        cells = [GOOD if split == "train" else "" for split in listing.splits("train")]
        check_all_good(list(compress(listing.paths.cells, cells)))
        columns, labelled_by = [Column(LABEL, cells, named=False)], ALL_GOOD
    rows = listing.labelled(columns, options, "train")
    placed = _without_masks(
        [(split or "train", sample) for split, sample in rows.placed], listing.locator.base
    )
    return replace(gather(placed, rows.skipped), labelled_by=labelled_by or rows.columns, reader=rows.settled)


@dataclass
class Rows:
    placed: list[tuple[str | None, Sample]]
    """Each sample with its split, which is `unlabelled` if it has no label, and None if the list does not say."""
    skipped: list[Skipped]
    settled: dict[str, Any]

    @property
    def columns(self) -> str:
        """Those of the labels, as in "the column 'species'"."""
        return columns_text(self.settled["label"])


@dataclass
class Listing:
    """A list whose paths are understood, though not yet its labels."""

    sheet: Sheet
    locator: Locator
    paths: Column
    split: Column | None
    others: list[Column]
    masks: Column | None

    @classmethod
    def open(
        cls, home: Folder, name: str, split: str | None, options: ListOptions, search: PathSearch
    ) -> Listing | None:
        """None if the file names no pictures."""
        rows, delimiter = read_cells(home.path / name, options.encoding, likely=options.hint("encoding"))
        locator = search.find(rows, home, split) or search.find(rows, home, split, ids=True)
        if locator is None:
            return None
        sheet = replace(arrange(home.show(name), rows, locator.is_data), delimiter=delimiter)
        counts = {c: sum(map(locator.names_picture, set(c.cells[:SAMPLE_ROWS]))) for c in sheet.columns}
        masks = list(filter(_names_masks, sheet.columns))
        pictures = [column for column in sheet.columns if counts[column] and column not in masks]
        paths = max(sheet.columns, key=counts.__getitem__)
        if pictures and 2 * max(map(counts.__getitem__, pictures)) >= counts[paths]:
            paths = max(pictures, key=counts.__getitem__)
        splits = split_column(sheet, options)
        others = [column for column in sheet.columns if column not in (paths, splits, *masks)]
        return cls(
            sheet,
            locator,
            paths,
            splits,
            others,
            next((column for column in masks if column is not paths), None),
        )

    def candidates(self, options: ListOptions) -> list[Column]:
        """The columns that may hold labels. The pictures' own widths and heights are no numbers to predict."""
        is_regression = options.hint("task") == "regression"
        return [column for column in self.others if not (is_regression and self._holds_sizes(column))]

    def _holds_sizes(self, column: Column) -> bool:
        if {*SIDES, "w", "h"}.isdisjoint(words(column.name)):
            return False
        fits = []
        step = len(column.cells) // _MEASURED_PICTURES + 1
        for path, cell in zip(self.paths.cells[::step], column.cells[::step], strict=True):
            # The audit reports the pictures that can't be read.
            with (
                suppress(Exception),
                (self.locator.base.path / (self.locator.locate(path) or path)).open("rb") as file,
            ):
                fits.append(number_in(cell) in open_picture(file).size)
        return bool(fits) and all(fits)

    def splits(self, default: str | None) -> Sequence[str | None]:
        return splits_by_row(self.sheet, self.split) if self.split else [default] * len(self.sheet.lines)

    def labelled(
        self, columns: Sequence[Column], options: ListOptions, default_split: str | None = None
    ) -> Rows:
        sheet, base, splits = self.sheet, self.locator.base, self.splits(default_split)
        files = list(map(self.locator.locate, self.paths.cells))
        pictures = [
            (file or cell, split) for file, cell, split in zip(files, self.paths.cells, splits, strict=True)
        ]
        labels = read_labels(sheet, columns, options, splits, pictures)
        extras, others = read_extras(sheet, options), [c for c in self.others if c not in columns]
        placed: dict[Hashable, tuple[str | None, Sample]] = {}
        skipped = list(sheet.skipped)
        for index, (cell, file, name, split) in enumerate(
            zip(self.paths.cells, files, labels.by_row, splits, strict=True)
        ):
            key, targets = (file, split, name), labels.targets[index] if labels.targets else None
            if file is None:
                shown = base.show(cell) if cell else sheet.place(index)
                skipped.append(Skipped(shown, f"no such file, listed at {sheet.place(index)}"))
            elif extras[index] is None:
                skipped.append(Skipped(base.show(file), f"an input has no value at {sheet.place(index)}"))
            elif key in placed:
                if not any(
                    isinstance(own, frozenset) for own in (targets or {}).values()
                ):  # Tags may take a row each.
                    skipped.append(Skipped(base.show(file), f"listed again at {sheet.place(index)}"))
            else:
                mask = self.masks and self.masks.cells[index] and self.locator.locate(self.masks.cells[index])
                sample = Sample(
                    base.show(file),
                    base.path / file,
                    name or None,
                    fields={column.name: column.cells[index] for column in others} or None,
                    extras=extras[index] or None,
                    mask=base.path / mask if mask else None,
                )
                placed[key] = (
                    "unlabelled" if name == "" else split,
                    sample.with_targets(targets) if targets else sample,
                )
        if not placed:
            raise NoPictures(
                f"No picture in {sheet.shown} exists, starting with {base.show(self.paths.cells[0])}. "
                "Paths are taken from the folder that the list is in."
            )
        return Rows(
            list(placed.values()),
            skipped,
            labels.settled | ({"split": self.split.name} if self.split else {}),
        )


class NoPictures(UsageError):
    """None of a list's pictures exists."""


def _names_masks(column: Column) -> bool:
    files = [cell for cell in column.cells[:SAMPLE_ROWS] if cell]
    named = is_mask_name(column.name) or all(map(is_mask_name, files))
    return named and bool(files) and all(map(has_picture_suffix, files))


def _without_masks(placed: list[tuple[str, Sample]], base: Folder) -> list[tuple[str, Sample]]:
    """A list that was made of every file in a folder names its masks too."""
    if not any(is_mask_name(sample.id.removeprefix(base.shown)) for _, sample in placed):
        return placed
    masks = find_masks(Folder(base.path, base.shown), None)
    kept = [(split, sample) for split, sample in placed if not masks.include(sample)]
    if not 0 < len(kept) < len(placed):
        return placed
    notice(masks.report())
    return kept
