"""Joins the lists in a folder with what its folders and file names say."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from zoo.data.samples import Sample, Skipped
from zoo.data.sources.names import meaning, settle_eval
from zoo.data.sources.sheets import Column
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.folders.folder_samples import BY_NAME, FolderSamples
from zoo_plugins.datasets.folders.list_search import ListFile
from zoo_plugins.datasets.folders.masks import Masks
from zoo_plugins.datasets.lists.label_column import UnclearLabels, labels_of_list, named_labels
from zoo_plugins.datasets.lists.listed import Listing, NoPictures, Rows
from zoo_plugins.datasets.options import FolderOptions


@dataclass
class Listed:
    """What the lists add to a folder's sections."""

    placed: list[tuple[str, Sample]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    settled: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, list[str]] = field(default_factory=dict)
    """The lists that were used, by `Rows.columns`."""
    confirms_folders: bool = False
    problems: list[UsageError] = field(default_factory=list)
    """Why other lists gave no labels."""


def merge_lists(
    lists: Sequence[ListFile], sections: Sequence[FolderSamples], masks: Masks, options: FolderOptions
) -> Listed:
    """Read the lists, and take the pictures that they label out of `sections`."""
    return _Merge(lists, sections, masks, options).run() if lists else Listed()


def _key(sample: Sample) -> str:
    """The same for a picture in its folder and in a list, which may give its path in a roundabout way."""
    return os.path.normcase(os.path.abspath(sample.id))  # noqa: PTH100 - links are not followed


class _Merge:
    def __init__(
        self,
        lists: Sequence[ListFile],
        sections: Sequence[FolderSamples],
        masks: Masks,
        options: FolderOptions,
    ) -> None:
        self._lists, self._sections, self._masks, self._options = lists, sections, masks, options
        self._asked_for = options.labels or ("list" if options.label else None)
        self._winner = self._asked_for or options.hint("labels")
        self._filed: dict[str, Sample] = {}
        self._section_of: dict[str, FolderSamples] = {}
        for section in sections:
            filed = {_key(sample): sample for _, sample in section.placed}
            self._filed |= filed
            self._section_of |= dict.fromkeys([*filed, *map(_key, section.loose)], section)
        self._classes = {
            meaning(label)
            for section in sections
            if section.firm
            for label in {sample.label for _, sample in section.placed}
            if label
        }
        self._result = Listed()
        self._first: tuple[ListFile, Listing] | None = None
        self._taken: dict[str, tuple[ListFile, str | None]] = {}
        """For each picture that a list has labelled, that list and its label."""
        self._owners: dict[str, ListFile] = {}
        """The first list of each split."""
        self._class_of_id: dict[str | None, str | None] = {}
        self._fields: dict[Sample, Sample] = {}

    def run(self) -> Listed:
        read = [(file, rows) for file in self._in_order() if (rows := self._read(file))]
        # A list that is named for its split says more than one that covers everything.
        read.sort(key=lambda pair: pair[0].split is None)
        rest = [self._compare(file, rows) for file, rows in read]
        for (file, _), rows in zip(read, rest, strict=True):
            self._take(file, rows)
        self._drop_foreign_names()
        for section in self._sections:
            section.loose = [sample for sample in section.loose if _key(sample) not in self._taken]
            section.placed = [(split, self._fields.get(sample, sample)) for split, sample in section.placed]
        return self._result

    def _drop_foreign_names(self) -> None:
        """Where a list gave the classes, a held-out `left.0.png` that it leaves out has no label."""
        labels = {row.label for split, row in self._result.placed if split == "train"}
        classes = {meaning(label) for label in labels if label}
        for section in self._sections:
            if classes and section.placed and section.labelled_by == BY_NAME:
                names = {sample.label or "" for _, sample in section.placed}
                if classes.isdisjoint(map(meaning, names)):
                    section.give_way()

    def _in_order(self) -> Sequence[ListFile]:
        """The first list settles how the others are read, so it must have the column that the user named."""
        name = self._options.label_names[0] if self._options.label else None
        listings = {file: file.listing for file in self._lists if isinstance(file.listing, Listing)}
        if not (name and listings):
            return self._lists
        having = [file for file, listing in listings.items() if listing.sheet.find(name)]
        return sorted(self._lists, key=lambda file: file not in having)

    def _read(self, file: ListFile) -> Rows | None:
        listing = file.listing
        if isinstance(listing, UsageError):
            self._pass_over(file, listing)
            return None
        options = self._options
        if self._first:
            options = options.loosened("label").following(self._result.settled, {})
        if not (columns := self._label_columns(file, listing, options)):
            return None
        try:
            rows = listing.labelled(columns, options)
        except UsageError as error:
            self._pass_over(file, error)
            return None
        if not self._first:
            self._first, self._result.settled = (file, listing), rows.settled
        return rows

    def _pass_over(self, file: ListFile, error: UsageError) -> None:
        """Go on without a list that can't be read, unless its pictures need it."""
        if not (isinstance(error, NoPictures) or self._can_do_without(file)):
            raise error
        self._result.problems.append(error)
        notice(f"{file.shown} is not used. {error}")

    def _can_do_without(self, file: ListFile) -> bool:
        """Whether class folders, or the training list, label the pictures that a list is about."""
        if self._asked_for == "folders" or (file.split is None and self._first and self._first[0].split):
            return True
        own = [section for section in self._sections if section.split == (file.split or "train")]
        wanted = self._asked_for == "list" and not self._first
        return not wanted and any(section.firm for section in own or self._sections)

    def _label_columns(self, file: ListFile, listing: Listing, options: FolderOptions) -> list[Column]:
        sheet, columns = listing.sheet, listing.candidates(options)
        if named := named_labels(sheet, listing.others, options):
            return named
        if self._first:
            first, main = self._first
            if file.split in (None, "train") and (first.split or self._options.label):
                return []
            # A competition's test list has all the training list's columns but the labels.
            columns = [column for column in columns if not (column.named and main.sheet.find(column.name))]
        try:
            return labels_of_list(sheet, columns, options)
        except UnclearLabels as error:
            fitting = [column for column in error.candidates if self._holds_classes(column)]
            if len(fitting) == 1:
                return fitting
            if error.surely_labelled and self._winner != "folders":
                if not any(section.firm for section in self._sections) or not self._can_do_without(file):
                    raise
                raise UsageError(
                    f"{error} To use the folders' names, give {options.flag(labels='folders')}."
                ) from None
            if error.candidates and not self._can_do_without(file):
                raise
            self._result.problems.append(error)
            return []

    def _holds_classes(self, column: Column) -> bool:
        """Whether a column's values are the classes that the folders or the first list gave."""
        classes = self._classes
        if self._first and (label := self._first[1].sheet.find(str(self._result.settled["label"]))):
            classes = classes | set(map(meaning, set(label.cells)))
        values = set(map(meaning, set(column.cells) - {""}))
        return bool(values) and len(values & classes) >= 0.9 * len(values)

    def _compare(self, file: ListFile, rows: Rows) -> Rows:
        """Settle who labels the pictures that have a folder or a name too. Returns the rows that the list labels."""
        both, rest = [], []
        for split, row in rows.placed:
            if split == "unlabelled":
                continue
            key = _key(row)
            section = self._section_of.get(key)
            if section and section.placed and self._stands(section):
                if key in self._filed:
                    both.append((self._filed[key], row))
                    continue
            elif section and (section.placed or section.doubt):
                if section.firm:
                    self._result.settled["labels"] = "list"
                section.give_way()
            rest.append((split, row))
        if both:
            self._confirm(file, rows, both)
        return replace(rows, placed=rest)

    def _stands(self, section: FolderSamples) -> bool:
        """Whether a section keeps its own labels though a list has others."""
        return self._asked_for == "folders" or (section.firm and self._winner != "list")

    def _confirm(self, file: ListFile, rows: Rows, both: Sequence[tuple[Sample, Sample]]) -> None:
        self._check_agreement(file, rows, both)
        self._result.confirms_folders = True
        for own, row in both:
            if row.fields:
                self._fields[own] = replace(own, fields={**row.fields, **(own.fields or {})})
        if "split" in rows.settled or (file.split and file.split != self._section_of[_key(both[0][0])].split):
            notice(
                f"The splits of {file.shown} are not used. To use them, give {self._options.flag(labels='list')}."
            )

    def _check_agreement(self, file: ListFile, rows: Rows, both: Sequence[tuple[Sample, Sample]]) -> None:
        pairs = {(own.label, row.label) for own, row in both}
        differing = {(a, b) for a, b in pairs if (a and meaning(a)) != (b and meaning(b))}
        if not differing:
            return
        folders, listed = ({label for label in side if label} for side in zip(*pairs, strict=True))
        one_to_one = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
        if one_to_one and all(map(str.isdecimal, folders)) != all(map(str.isdecimal, listed)):
            # One side numbers the classes that the other names.
            self._class_of_id |= {b: a for a, b in pairs}
            return
        if self._winner == "folders":
            return
        clashes = [(own, row) for own, row in both if (own.label, row.label) in differing]
        own, row = clashes[0]
        raise UsageError(
            f"The class folders and {rows.columns} of {file.home.show(file.name)} disagree "
            f"on {counted(len(clashes), 'picture')}: {own.id} is {own.label or '-1'!r} by its folder and "
            f"{row.label or '-1'!r} in the list. Give {self._options.flag(labels='folders')} or "
            f"{self._options.flag(labels='list')}."
        )

    def _take(self, file: ListFile, rows: Rows) -> None:
        """Use a list's rows for the pictures that nothing else labels."""
        trained = any(split == "train" for section in self._sections for split, _ in section.placed[:1])
        placed = []
        for split, row in rows.placed:
            if self._masks.include(row):
                continue
            key = _key(row)
            section = self._section_of.get(key)
            if trained and not (split or file.split or (section and section.split)):
                continue  # It lies beside the splits.
            split = split or self._split_of(file, section)
            if self._is_free(file, split, key, row):
                label = self._class_of_id.get(row.label, row.label)
                placed.append((split, key, row if label == row.label else replace(row, label=label)))
        if not placed or not self._fits_folders(file, rows, [row for _, _, row in placed]):
            return
        for split, key, row in placed:
            self._taken[key] = (file, row.label)
            self._owners.setdefault(split, file)
            self._result.placed.append((split, row))
        self._result.skipped += rows.skipped
        self._result.sources.setdefault(rows.columns, []).append(file.shown)
        if self._result.confirms_folders:
            self._result.settled["labels"] = "folders"

    def _split_of(self, file: ListFile, section: FolderSamples | None) -> str:
        # A folder's only list, with nothing else to learn from, is for training whatever its name.
        splits = {other.split or "" for other in self._lists} | {s.split for s in self._sections if s.split}
        alone = len(self._lists) == 1 and not self._classes and splits <= {file.split, "train"}
        if file.split and not (alone and file.home.parent is None):
            return settle_eval(file.split, splits)
        return section.split if section and section.split in ("valid", "test") else "train"

    def _is_free(self, file: ListFile, split: str, key: str, row: Sample) -> bool:
        """Whether no other list has this row's place."""
        earlier, label = self._taken.get(key, (None, None))
        owner = self._owners.get(split)
        if file.split is None and any(other and other.split for other in (earlier, owner)):
            return False
        if earlier and earlier.split != file.split:
            return True  # It is in two splits, which the audit reports.
        if earlier and label == row.label:
            return False
        if rival := earlier or (owner if owner and owner.home is file.home else None):
            raise UsageError(
                f"{file.home} holds several lists of pictures: {rival.shown}, {file.shown}. Give the one to use."
            )
        return True

    def _fits_folders(self, file: ListFile, rows: Rows, samples: Sequence[Sample]) -> bool:
        """A list that adds to class folders must name their classes."""
        labels = sorted({sample.label for sample in samples if sample.label})
        still_firm = any(section.firm and section.split == "train" for section in self._sections)
        if not (still_firm and labels) or not self._classes.isdisjoint(map(meaning, labels)):
            return True
        problem = (
            f"No label in {rows.columns} of {file.home.show(file.name)} "
            f"({some(labels, 3)}) is one of the class folders"
        )
        if self._winner != "folders":
            raise UsageError(
                f"{problem}. Write the folders' names in it, name another column with `--label COLUMN`, or give "
                f"{self._options.flag(labels='folders')} to leave it out."
            )
        notice(f"{problem}, so it is not used.")
        return False
