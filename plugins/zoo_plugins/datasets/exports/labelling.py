"""Turns an export's entries into the samples that a task needs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from zoo.data.audit.groups import exported_versions
from zoo.data.samples import Dataset, Sample, Skipped, Target, names_of
from zoo.data.sources.names import LABEL
from zoo.data.sources.numbers import is_number
from zoo.data.sources.sheets import Column, Sheet, plain
from zoo.data.sources.verdicts import GOOD, is_normal
from zoo.errors import NoColumns, UsageError, did_you_mean
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.exports.cropping import crops
from zoo_plugins.datasets.exports.entries import Entry, Export, Format
from zoo_plugins.datasets.exports.tables import sheet_of
from zoo_plugins.datasets.lists.columns import gather, split_column, splits_by_row
from zoo_plugins.datasets.lists.label_column import labels_of_list, named_labels
from zoo_plugins.datasets.lists.targets import columns_text, read_extras, read_labels
from zoo_plugins.datasets.options import ExportOptions

type Names = Mapping[Entry, frozenset[str]]
_SURELY_TAGGED = 0.1
"""Where this share of the pictures has several names, they are tags and not slips."""


class Labeller:
    """`export` has an entry for each picture that was found. `shown` is what the user calls it."""

    def __init__(self, export: Export, kind: Format, shown: str, options: ExportOptions) -> None:
        self._kind, self._options, self._task = kind, options, options.hint("task")
        self._path, self._shown = shown, f"The {kind.title} export {shown}"
        self._entries = export.entries
        self._sheet: Sheet = sheet_of(export.entries)
        self._answers = [column for column in self._sheet.columns if column.name in export.answers]
        if splits := split_column(self._sheet, options):
            self._follow(splits)
        self._others = [column for column in self._sheet.columns if column is not splits]
        self._fields = self._others
        self._rows = {entry: row for row, entry in enumerate(export.entries)}
        self._extras = read_extras(self._sheet, options)

    def dataset(self) -> Dataset:
        boxes = [box for entry in self._entries for box in entry.boxes]
        asked = set(map(plain, self._options.label_names))
        if chosen := {box.column for box in boxes if plain(box.column) in asked}:
            for entry in self._entries:
                entry.boxes = [box for box in entry.boxes if box.column in chosen]
            return self._from_boxes([], {"label": sorted(chosen)})
        if boxes and self._task == "regression" and not self._has_numbers():
            return self._counts(sorted({box.label for box in boxes}))
        if self._options.label and not self._kind.has_columns:
            raise NoColumns(f"{self._shown} has no columns. Leave out `--label`.")
        if not (boxes or self._others):
            raise UsageError(f"{self._shown} has no labels. Label some pictures, and export it again.")
        named = named_labels(self._sheet, self._others, self._options) if self._kind.has_columns else []
        if boxes and not named:
            return self._from_boxes(self._answers, {})
        return self._from_columns(named or self._label_columns())

    def _follow(self, splits: Column) -> None:
        cells = [cell or "train" for cell in splits.cells]
        for entry, split in zip(
            self._entries, splits_by_row(self._sheet, replace(splits, cells=cells)), strict=True
        ):
            entry.split, entry.labelled = split, entry.labelled and split != "unlabelled"

    def _has_numbers(self) -> bool:
        """Whether regression has a column to predict, and need not count boxes."""
        return any(map(self._sheet.find, self._options.label_names))

    def _label_columns(self) -> list[Column]:
        if len(self._answers) == 1 and self._task != "regression":
            return self._answers
        candidates = self._others if self._task == "regression" else self._answers or self._others
        return labels_of_list(self._sheet, candidates, self._options)

    def _from_boxes(self, answers: Sequence[Column], settled: dict[str, Any]) -> Dataset:
        """`answers` are the columns that label whole pictures beside the boxes."""
        names = {entry: frozenset(box.label for box in entry.boxes) for entry in self._entries}
        tags = self._names_in(answers)
        both = {entry: names[entry] | tags[entry] for entry in self._entries}
        classes, wants_crops = set[str]().union(*both.values()), self._options.crops
        if self._task == "anomaly":
            return self._wholes(lambda entry: {LABEL: _verdict(names[entry])}, "its boxes", settled)
        # With one class there is nothing to tell crops apart by, so only its presence can be learnt.
        is_presence = len(classes) == 1 and any(entry.labelled and not both[entry] for entry in both)
        if self._task == "multilabel" or (not self._task and wants_crops is None and is_presence):
            return self._tagged(both, "the names of its boxes" + " and tags" * bool(answers), settled)
        if not self._task and wants_crops is None:
            count = counted(sum(len(entry.boxes) for entry in self._entries), "box", "boxes")
            kinds = some(sorted(set[str]().union(*names.values())))
            raise UsageError(
                f"{self._shown} has {count} of {kinds}{', and tags' * bool(answers)}. {self._ways(classes)}"
            )
        if wants_crops is None:
            wants_crops = sum(map(bool, names.values())) >= sum(map(bool, tags.values()))
            if answers:
                used, other = ("boxes", "false") if wants_crops else ("tags", "true")
                notice(
                    f"{self._shown} has both boxes and tags, and the {used} are used. For the others, give "
                    f"`--dataset {self._kind.name}:crops={other}`."
                )
        if wants_crops:
            return self._crops(settled | {"crops": True})
        dataset = (
            self._from_columns(self._label_columns())
            if answers
            else self._classed(names, "its boxes", settled)
        )
        return replace(dataset, reader={**dataset.reader, "crops": False})

    def _ways(self, classes: set[str]) -> str:
        """The tasks that boxes of these classes can serve."""
        ways = ["To count the boxes, give `--task regression`."]
        if len(classes) > 1 or any(entry.labelled and not entry.boxes for entry in self._entries):
            ways.insert(0, "To learn what a whole picture shows, give `--task multilabel`.")
        else:
            ways.append("For any other `--task`, add pictures that show something else.")
        if len(classes) > 1:
            ways.insert(0, "To cut out each box and learn its class, give `--task classification`.")
        return " ".join(ways)

    def _from_columns(self, columns: Sequence[Column]) -> Dataset:
        self._fields = [column for column in self._others if column not in columns]
        first, of_run = columns[0].name, self._task in (None, "classification", "multilabel")
        if (
            len(columns) == 1
            and of_run
            and any(isinstance(entry.cells.get(first), tuple) for entry in self._entries)
        ):
            if self._kind.has_columns:
                return self._from_names(self._names_in(columns), columns_text(first), {"label": first})
            return self._from_names(self._names_in(columns), "its tags", {})
        splits = [entry.split for entry in self._entries]
        labels = read_labels(self._sheet, columns, self._options, splits)

        def targets(entry: Entry) -> Mapping[str, Target] | None:
            if labels.targets:
                return labels.targets[self._rows[entry]]
            name = labels.by_row[self._rows[entry]]
            return {} if name is None else {LABEL: name} if name else None

        return self._wholes(targets, columns_text(labels.settled["label"]), labels.settled)

    def _names_in(self, columns: Sequence[Column]) -> Names:
        def names(entry: Entry) -> frozenset[str]:
            cells = [entry.cells.get(column.name, ()) for column in columns]
            return frozenset(
                name for cell in cells for name in (cell if isinstance(cell, tuple) else [cell]) if name
            )

        return {entry: names(entry) for entry in self._entries}

    def _from_names(self, names: Names, origin: str, settled: dict[str, Any]) -> Dataset:
        sizes = Counter(min(2, len(own)) for entry, own in names.items() if entry.labelled)
        is_tagged = sizes[2] >= _SURELY_TAGGED * sizes.total() or len(set[str]().union(*names.values())) == 1
        if self._task == "multilabel" or (not self._task and is_tagged and sizes[1] < sizes.total()):
            return self._tagged(names, origin, settled)
        if not self._task and sizes[1] < sizes.total():
            raise UsageError(
                f"{self._shown} has one label for {counted(sizes[1], 'picture')}, none for {sizes[0]:,} and several "
                f"for {sizes[2]:,}. If they are tags, and a picture may have any number, give `--task multilabel`. "
                "To learn one class for each picture, and leave out the others, give `--task classification`."
            )
        return self._classed(names, origin, settled)

    def _tagged(self, names: Names, origin: str, settled: dict[str, Any]) -> Dataset:
        if bare := [self._sample(entry).id for entry, own in names.items() if entry.labelled and not own]:
            notice(f"Taken to show none of the tags: {counted(len(bare), 'picture')} ({some(bare, 3)}).")
        return self._wholes(lambda entry: {LABEL: names[entry]}, origin, settled)

    def _classed(self, names: Names, origin: str, settled: dict[str, Any]) -> Dataset:
        several = [entry for entry, own in names.items() if len(own) > 1]
        if 2 * len(several) > sum(map(bool, names.values())):
            raise UsageError(
                f"{self._shown} has several classes for most pictures, such as {some(sorted(names[several[0]]))} at "
                f"{several[0].where}. Give `--task multilabel`."
            )
        skipped = [
            Skipped(
                self._sample(entry).id,
                f"it has several classes at {entry.where}: {some(sorted(names[entry]))}",
            )
            for entry in several
        ]
        self._entries = [entry for entry in self._entries if len(names[entry]) < 2]
        return self._wholes(
            lambda entry: {LABEL: min(names[entry])} if names[entry] else None, origin, settled, skipped
        )

    def _counts(self, classes: Sequence[str]) -> Dataset:
        """A model's own classes are counted even in data that has no box of one."""
        for name in self._options.label_names if self._options.label else ():
            if name not in classes:
                raise UsageError(f"{self._shown} has no boxes of {name!r}.{did_you_mean(name, classes)}")
        names = self._options.label_names
        counted_classes = names if set(names).intersection(classes) else classes

        def counts(entry: Entry) -> dict[str, Target]:
            return {name: float(sum(box.label == name for box in entry.boxes)) for name in counted_classes}

        return self._wholes(counts, "the numbers of its boxes", {"label": list(counted_classes)})

    def _crops(self, settled: dict[str, Any]) -> Dataset:
        boxed = [entry for entry in self._entries if entry.boxes and entry.labelled]
        placed, skipped = crops([(entry, self._sample(entry)) for entry in boxed])
        if not placed:
            reason = f" {skipped[0].path}: {skipped[0].reason}." if skipped else ""
            raise UsageError(
                f"{self._shown} has no box that can be cut out.{reason} Try `--task multilabel`."
            )
        if len(classes := names_of(sample for _, sample in placed)) == 1 and not self._options.models_reader:
            notice(f"All the boxes of {self._path} are of {min(classes)!r}. {self._ways(classes)}")
        origin = f"the boxes that they were cut from in {counted(len(boxed), 'picture')}"
        return replace(gather(placed, skipped), labelled_by=origin, reader=settled)

    def _wholes(
        self,
        targets: Callable[[Entry], Mapping[str, Target] | None],
        origin: str,
        settled: Mapping[str, Any],
        skipped: Sequence[Skipped] = (),
    ) -> Dataset:
        """`targets` gives None for a picture with no label, and nothing for a stray."""
        placed = []
        for entry in self._entries:
            sample, own = self._sample(entry), targets(entry) if entry.labelled else None
            split = "unlabelled" if own is None else entry.split or "train"
            placed.append((split, sample.with_targets(own) if own else sample))
        if all(split == "unlabelled" for split, _ in placed):
            raise UsageError(f"{self._shown} has no labels for the pictures that are there.")
        # Roboflow's versions of one picture may differ in their tags, where it has cut a box off.
        for members in exported_versions([replace(sample, label=split) for split, sample in placed]):
            for index in members if len(members) > 1 else ():
                placed[index] = placed[index][0], replace(placed[index][1], group=placed[members[0]][1].id)
        return replace(gather(placed, skipped), labelled_by=origin, reader=settled)

    def _sample(self, entry: Entry) -> Sample:
        """The whole picture, with no label yet."""
        assert entry.picture
        row = self._rows[entry]
        fields = {column.name: column.cells[row] for column in self._fields}
        return Sample(*entry.picture, None, fields=fields or None, extras=self._extras[row] or None)


def _verdict(names: frozenset[str]) -> str:
    """A box marks a defect, unless its class is called something like `good`."""
    return "defective" if any(is_number(name) or not is_normal(name) for name in names) else GOOD
