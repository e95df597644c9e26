"""Lists of pictures' paths and labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sources.sheets import SAMPLE_ROWS, Column, Sheet, arrange, is_sheet, read_cells
from zoo.data.sources.walking import Folder, has_picture_suffix
from zoo.errors import UsageError
from zoo.progress import notice
from zoo_plugins.datasets.folders.masks import find_masks, is_mask_name
from zoo_plugins.datasets.lists.columns import gather, split_column, split_of_file, splits_by_row
from zoo_plugins.datasets.lists.label_cells import read_labels
from zoo_plugins.datasets.lists.label_column import label_of_list, named_label
from zoo_plugins.datasets.lists.paths import Locator, PathSearch
from zoo_plugins.datasets.options import ListOptions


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
    label = named_label(listing.sheet, listing.others, options) or label_of_list(
        listing.sheet, listing.others
    )
    rows = listing.labelled(label, options)
    placed = _without_masks(
        [(split or "train", sample) for split, sample in rows.placed], listing.locator.base
    )
    return replace(
        gather(placed, rows.skipped), labelled_by=f"the column {label.name!r}", reader=rows.settled
    )


@dataclass
class Rows:
    placed: list[tuple[str | None, Sample]]
    """Each sample with its split, which is `unlabelled` if it has no label, and None if the list does not say."""
    skipped: list[Skipped]
    settled: dict[str, Any]


@dataclass
class Listing:
    """A list whose paths are understood, though not yet its labels."""

    sheet: Sheet
    locator: Locator
    paths: Column
    split: Column | None
    others: list[Column]

    @classmethod
    def open(
        cls, home: Folder, name: str, split: str | None, options: ListOptions, search: PathSearch
    ) -> Listing | None:
        """None if the file names no pictures."""
        rows, _ = read_cells(home.path / name, options.encoding, likely=options.hint("encoding"))
        locator = search.find(rows, home, split) or search.find(rows, home, split, ids=True)
        if locator is None:
            return None
        sheet = arrange(home.show(name), rows, locator.is_data)
        counts = {c: sum(map(locator.names_picture, set(c.cells[:SAMPLE_ROWS]))) for c in sheet.columns}
        masks = list(filter(_names_masks, sheet.columns))
        pictures = [column for column in sheet.columns if counts[column] and column not in masks]
        paths = max(sheet.columns, key=counts.__getitem__)
        if pictures and 2 * max(map(counts.__getitem__, pictures)) >= counts[paths]:
            paths = max(pictures, key=counts.__getitem__)
        splits = split_column(sheet, options)
        others = [column for column in sheet.columns if column not in (paths, splits, *masks)]
        return cls(sheet, locator, paths, splits, others)

    def labelled(self, label: Column, options: ListOptions) -> Rows:
        sheet, base = self.sheet, self.locator.base
        labels = read_labels(sheet, label, options)
        splits: Sequence[str | None] = (
            splits_by_row(sheet, self.split) if self.split else [None] * len(sheet.lines)
        )
        extras = [column for column in self.others if column is not label]
        placed: list[tuple[str | None, Sample]] = []
        skipped, seen = list(sheet.skipped), set()
        for index, (cell, name, split) in enumerate(
            zip(self.paths.cells, labels.by_row, splits, strict=True)
        ):
            if (file := self.locator.locate(cell)) is None:
                shown = base.show(cell) if cell else sheet.place(index)
                skipped.append(Skipped(shown, f"no such file, listed at {sheet.place(index)}"))
            elif (file, name, split) in seen:
                skipped.append(Skipped(base.show(file), f"listed again at {sheet.place(index)}"))
            else:
                seen.add((file, name, split))
                fields = {column.name: column.cells[index] for column in extras} or None
                sample = Sample(base.show(file), base.path / file, name or None, fields=fields)
                placed.append(("unlabelled" if name == "" else split, sample))
        if not placed:
            raise NoPictures(
                f"No picture in {sheet.shown} exists, starting with {base.show(self.paths.cells[0])}. "
                "Paths are taken from the folder that the list is in."
            )
        return Rows(placed, skipped, labels.settled | ({"split": self.split.name} if self.split else {}))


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
