"""Settles the task of a dataset, and reads as tags or numbers the labels that its plugin left as text."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from zoo.data.samples import Dataset, Sample, Target
from zoo.data.sources.label_signs import (
    evident_task,
    has_a_row_for_each_tag,
    tag_separator,
    tags_in,
    without_unit,
)
from zoo.data.sources.labels import normalised
from zoo.data.sources.names import LABEL, STRAY, is_normal
from zoo.data.sources.numbers import is_number, number_in
from zoo.errors import UsageError

Tasks: TypeAlias = str | Mapping[str, str]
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


def for_task(dataset: Dataset, task: Tasks, source: str) -> Dataset:
    """The dataset with the targets that a task needs. `source` is what the user calls the data."""
    if not any(sample.targets for sample in dataset.samples):
        if task == "multilabel":
            separator = tag_separator(dataset.classes)
            return normalised(dataset.with_splits(lambda split: _tagged(split, separator)))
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


def with_more_tags(sample: Sample, targets: Mapping[str, Target]) -> Sample:
    """For a picture that is listed once for each of its tags."""
    ((column, tags),) = targets.items()
    assert isinstance(tags, frozenset)
    return sample.with_targets({column: tags.union(sample.names if sample.targets else ())})


def _tagged(samples: Sequence[Sample], separator: str) -> list[Sample]:
    tagged: dict[Hashable, Sample] = {}
    for sample in samples:
        earlier = tagged.get(_picture(sample), sample)
        tagged[_picture(sample)] = with_more_tags(earlier, {LABEL: tags_in(sample.label or "", separator)})
    return list(tagged.values())


def _numbered(samples: Sequence[Sample]) -> list[Sample]:
    numbers = list(map(number_in, without_unit([sample.label or STRAY for sample in samples])))
    for sample, number in zip(samples, numbers, strict=True):
        if math.isnan(number):
            raise UsageError(f"Regression needs numbers, and {sample.id} has the label {sample.label!r}.")
    return [sample.with_targets({LABEL: number}) for sample, number in zip(samples, numbers, strict=True)]
