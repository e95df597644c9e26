"""Several sources as one dataset."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.data.feedback.provenance import is_unchecked
from zoo.data.samples import Dataset, Sample
from zoo.data.sources.labels import normalised
from zoo.data.sources.names import settle_eval, split_of, split_within
from zoo.data.sources.tasks import Tasks, for_task, task_of
from zoo.errors import UsageError
from zoo.progress import notice, status
from zoo.text import counted, some


class Part(NamedTuple):
    name: str
    """As the user gave it."""
    dataset: Dataset


def joined(sources: Sequence[Part], task: Tasks | None) -> Dataset:
    """Each source keeps its splits. The audit then finds the pictures that two of them share."""
    if len(sources) == 1:
        return sources[0].dataset
    sources = _with_same_targets(_with_same_features(_in_named_splits(sources)), task)
    for name, own in sources:
        sizes = ", ".join(f"{split} {len(samples):,}" for split, samples in own.splits.items() if samples)
        status(f"{name}: {sizes or 'no labelled samples'}, read as {own.reader['name']!r}.")
    datasets = [source.dataset for source in sources]
    splits = [[sample for own in datasets for sample in own.splits[split]] for split in datasets[0].splits]
    train, valid, test = map(_once, splits)
    if repeats := sum(map(len, splits)) - len(train) - len(valid) - len(test):
        notice(f"Counted once: {counted(repeats, 'picture')} that several sources give with the same label.")
    unlabelled = _once([sample for own in datasets for sample in own.unlabelled])
    labelled = set(map(_place, (*train, *valid, *test))) if unlabelled else set()
    reader: dict[str, Any] = {key: value for own in reversed(datasets) for key, value in own.reader.items()}
    dataset = normalised(
        Dataset(
            train,
            valid,
            test,
            [sample for sample in unlabelled if _place(sample) not in labelled],
            list(dict.fromkeys(item for own in datasets for item in own.skipped)),
            columns=datasets[0].columns,
            decimal_marks={
                name: mark for own in reversed(datasets) for name, mark in own.decimal_marks.items()
            },
            labelled_by=" and ".join(dict.fromkeys(own.labelled_by for own in datasets)),
            reader=reader,
        )
    )
    names = " + ".join(dict.fromkeys(own.reader["name"] for own in datasets))
    return replace(dataset, reader=reader | {"name": names})


def _place(sample: Sample) -> Hashable:
    return sample.source.resolve() if isinstance(sample.source, Path) else sample


def _once(samples: Sequence[Sample]) -> list[Sample]:
    """Without those whose file and label were met before. A model's answer never takes a person's place."""
    kept: dict[Hashable, Sample] = {}
    for sample in samples:
        kept.setdefault((_place(sample), sample.label, is_unchecked(sample)), sample)
    return list(kept.values())


def _in_named_splits(sources: Sequence[Part]) -> Sequence[Part]:
    """A source with no splits of its own that is called `test` or `val.csv` is that split."""
    splits = [
        None if own.valid or own.test else _split_named(Path(name).expanduser()) for name, own in sources
    ]
    if not {None, "train"}.intersection(splits):
        return sources
    placed = []
    for (name, own), named in zip(sources, splits, strict=True):
        split = settle_eval(named or "train", set(filter(None, splits)))
        if split == "valid":
            own = replace(own, train=(), valid=own.train)
        elif split == "test":
            own = replace(own, train=(), test=own.train)
        placed.append(Part(name, own))
    return placed


def _split_named(path: Path) -> str | None:
    if not path.is_file():
        return split_of(path.name)
    return split_within(path.name) or split_of(path.parent.name)


def _with_same_features(sources: Sequence[Part]) -> Sequence[Part]:
    """Tables, with their columns in the first one's order."""
    first, columns = sources[0].name, list(sources[0].dataset.columns)
    for name, own in sources:
        if set(own.columns) != set(columns):
            held = [f"the columns {some(each)}" if each else "pictures" for each in (columns, own.columns)]
            raise UsageError(f"{first} has {held[0]}, and {name} has {held[1]}. One model can't take both.")

    def reordered(own: Dataset) -> Dataset:
        order = [own.columns.index(column) for column in columns]
        return own.with_splits(lambda split: (replace(s, source=np.asarray(s.source)[order]) for s in split))

    return [Part(name, own if list(own.columns) == columns else reordered(own)) for name, own in sources]


def _with_same_targets(sources: Sequence[Part], asked: Tasks | None) -> Sequence[Part]:
    """Where one source gives tags or numbers, the others' labels are read so too, under the same names."""
    columns = {name: _target_columns(own) for name, own in sources}
    if not (leaders := [source for source in sources if columns[source.name]]):
        return sources
    leader, wanted = leaders[0].name, columns[leaders[0].name]
    task = task_of(leaders[0].dataset)
    alike = []
    for name, own in sources:
        if not asked and own.samples and task_of(own) != task:
            option = f" If both are for {task}, give `--task {task}`." * isinstance(task, str)
            raise UsageError(
                f"The labels of {leader} are for {task}, and those of {name} for {task_of(own)}.{option}"
            )
        own = for_task(own, task, name)
        given = _target_columns(own) or wanted
        if len(given) == len(wanted) == 1:
            renamed = {given[0]: wanted[0]}
        elif set(given) == set(wanted):
            renamed = {column: column for column in wanted}
        else:
            raise UsageError(
                f"{leader} has the labels {some(wanted)}, and {name} has {some(given)}. Name those that they "
                "share with `--label`."
            )
        alike.append(Part(name, _renamed(own, renamed)))
    return alike


def _target_columns(dataset: Dataset) -> list[str]:
    return next((list(sample.targets) for sample in dataset.samples if sample.targets), [])


def _renamed(dataset: Dataset, names: dict[str, str]) -> Dataset:
    return dataset.with_splits(
        lambda split: (
            sample.with_targets({new: sample.targets[old] for old, new in names.items()})
            if sample.targets
            else sample
            for sample in split
        )
    )
