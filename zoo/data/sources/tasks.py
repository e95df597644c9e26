"""Settles the task of a dataset, and reads as tags or numbers the labels that its plugin left as text."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path

from zoo.data.samples import Dataset, Sample, Target, names_of
from zoo.data.sources.label_signs import (
    evident_task,
    has_a_row_for_each_tag,
    tag_separator,
    without_unit,
)
from zoo.data.sources.labels import normalised
from zoo.data.sources.names import LABEL, STRAY
from zoo.data.sources.numbers import is_number, number_in
from zoo.data.sources.sheets import plain
from zoo.data.sources.tags import tags_by_cell
from zoo.data.sources.verdicts import is_normal, with_verdicts
from zoo.errors import UsageError, did_you_mean
from zoo.text import some

type Tasks = str | Mapping[str, str]
"""A task's name, or one for each column."""
NAMES = "classification or multilabel"
"""A column's task, where all that is known is that its output has several values."""
_TASKS: dict[type, str] = {str: "classification", frozenset: "multilabel", float: "regression"}


def task_of(dataset: Dataset) -> Tasks:
    """The task that the samples leave no doubt about, or else classification."""
    if targets := next((sample.targets for sample in dataset.samples if sample.targets), None):
        return tasks_of(targets)
    counts = Counter(sample.label for sample in dataset.train if sample.label is not None)
    if (
        len(counts) == 1
        and not dataset.columns
        and all(sample.label is not None for sample in dataset.samples)
        and all(is_normal(name) and not is_number(name) for name in counts)
    ):
        return "anomaly"
    if "label" in dataset.reader:  # a list's reader has judged its column, and has seen more of it
        return "classification"
    if has_a_row_for_each_tag([(_picture(sample), sample.label or "") for sample in dataset.train]):
        return "multilabel"
    return evident_task(counts, "")


def tasks_of(targets: Mapping[str, Target]) -> Tasks:
    tasks = {column: _TASKS[type(target)] for column, target in targets.items()}
    first, *others = tasks.values()
    return tasks if others and set(tasks.values()) != {"regression"} else first


def check_columns(asked: Mapping[str, str], dataset: Dataset, task: Tasks, source: str) -> None:
    """Refuse a column's task that was asked for and not followed."""
    columns = next((s.targets for s in dataset.samples if s.targets), [dataset.reader.get("label", LABEL)])
    tasks = {str(column): task if isinstance(task, str) else task[column] for column in columns}
    for name, own in asked.items():
        if not (found := [tasks[column] for column in tasks if plain(column) == plain(name)]):
            hint = (
                did_you_mean(name, list(tasks)) or f" Those are {some(list(tasks))}. `--label` names others."
            )
            raise UsageError(f"`task` names {name!r}, which is not a label column of {source}.{hint}")
        if own not in found:
            raise UsageError(f"{source} gives {name!r} for {found[0]}, not {own}. Leave it out of `task`.")


def for_task(dataset: Dataset, task: Tasks, source: str, normal: Collection[str] = ()) -> Dataset:
    """The dataset with the targets that a task needs.

    `source` is what the user calls the data, and `normal` has the labels that were named as good.
    """
    if not any(sample.targets for sample in dataset.samples):
        if task == "anomaly":
            return with_verdicts(dataset, normal, source)
        if task == "multilabel":
            tags = tags_by_cell(names_of(dataset.samples), tag_separator(dataset.classes))
            return normalised(dataset.with_splits(lambda split: _tagged(split, tags)))
        if task == "regression":
            return dataset.with_splits(_numbered)
        if isinstance(task, str):
            return dataset
        raise UsageError(f"{source} has one label for each sample, and not the columns {', '.join(task)}.")
    if unlike := next((s for s in dataset.samples if not (s.targets and tasks_of(s.targets) == task)), None):
        raise UsageError(f"The label of {unlike.id}, {unlike.label}, does not suit the task {task}.")
    return dataset


def _picture(sample: Sample) -> Hashable:
    return sample.source if isinstance(sample.source, Path) else sample


def _tagged(samples: Sequence[Sample], tags: Mapping[str, frozenset[str]]) -> list[Sample]:
    """A picture may be given once for each of its tags."""
    tagged: dict[Hashable, Sample] = {}
    for sample in samples:
        own, earlier = tags.get(sample.label or "", frozenset()), tagged.get(_picture(sample))
        tagged[_picture(sample)] = (earlier or sample).with_targets(
            {LABEL: own.union(earlier.names if earlier else ())}
        )
    return list(tagged.values())


def _numbered(samples: Sequence[Sample]) -> list[Sample]:
    numbers = list(map(number_in, without_unit([sample.label or STRAY for sample in samples])))
    for sample, number in zip(samples, numbers, strict=True):
        if math.isnan(number):
            raise UsageError(f"Regression needs numbers, and {sample.id} has the label {sample.label!r}.")
    return [sample.with_targets({LABEL: number}) for sample, number in zip(samples, numbers, strict=True)]
