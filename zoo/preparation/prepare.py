"""The one way from DATA to samples, for `train`, `evaluate`, `check` and `export`."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from zoo.data.audit.groups import check_groups, named_groups
from zoo.data.audit.survey import Survey
from zoo.data.pictures.geometry import Geometry
from zoo.data.samples import Dataset
from zoo.data.sources.labels import respelt
from zoo.data.splits import capped
from zoo.errors import UsageError
from zoo.inputs.pictures import Pictures
from zoo.inputs.protocol import Input
from zoo.inputs.rows import Rows
from zoo.preparation.reading import read_dataset
from zoo.progress import status
from zoo.recipe.settings import Recipe
from zoo.runtime.metadata import Metadata
from zoo.tasks.interpreter import DEFAULT_TASK, Interpreter, interpreter_for
from zoo.text import counted


@dataclass(frozen=True)
class Data:
    """A recipe's data, read and audited."""

    survey: Survey
    input: Input
    interpreter: Interpreter

    @property
    def dataset(self) -> Dataset:
        return self.survey.dataset

    @cached_property
    def digest(self) -> str:
        """A hash of the samples' contents, labels, groups and splits, wherever their files lie."""
        splits = [
            [(sample.label, sample.group, self.survey.digest(sample).hex()) for sample in split]
            for split in self.dataset.splits.values()
        ]
        return hashlib.sha256(json.dumps(splits).encode()).hexdigest()


def prepare(recipe: Recipe, model: Metadata | None = None, *, unlabelled: bool = False) -> Data:
    """Read a recipe's data, say what was understood, and audit it.

    With `model`, the data is put in that finished model's terms: its labels' spelling, its columns and its decoding.
    """
    kind = interpreter_for(model.task if model else recipe.task or DEFAULT_TASK)
    marks = model.input.decimal_marks if model and isinstance(model.input, Rows) else None
    dataset = read_dataset(
        recipe.data, recipe.dataset, label=recipe.label, like=recipe.reader, decimal_marks=marks
    )
    if model:
        dataset = model.input.in_own_terms(respelt(dataset, model.labels))
    elif recipe.task is None:
        kind.check_labels(dataset, recipe.source)
    if recipe.join_valid:
        dataset = replace(dataset, train=[*dataset.train, *dataset.valid], valid=())
    if limit := recipe.limit:
        dataset = dataset.with_splits(lambda split: capped(split, limit, recipe.seed))
    model_input = model.input if model else input_of(dataset, recipe)
    status(describe_data(dataset, model_input, kind))
    group = _if_it_matches(recipe.group, dataset) if model else recipe.group
    survey, model_input = model_input.survey(
        dataset, group, settle=model is None, find_related=recipe.find_related, unlabelled=unlabelled
    )
    if model:
        return Data(survey, model_input, kind(model.labels))
    check_groups(survey.dataset.train, group)
    return Data(survey, model_input, kind.for_training(survey.dataset))


def input_of(dataset: Dataset, recipe: Recipe) -> Input:
    if not dataset.columns:
        return Pictures(Geometry(0, 0, bands=recipe.bands, page=recipe.page))
    if recipe.bands or recipe.page:
        raise UsageError("`bands` and `page` are for pictures, and the data is a table.")
    return Rows(tuple(dataset.columns), dataset.decimal_marks)


def describe_data(dataset: Dataset, model_input: Input, kind: type[Interpreter]) -> str:
    """The task, the splits, the reader, where the labels came from, and their counts."""
    sizes = {name: len(samples) for name, samples in dataset.splits.items() if samples}
    parts = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    text = f"{kind.name.capitalize()}: {counted(sum(sizes.values()), model_input.noun)}"
    text += f" ({parts})" if sizes.keys() - {"train"} else ""
    text += f", read as {dataset.reader['name']!r}"
    text += f" and labelled by {dataset.labelled_by}." if dataset.labelled_by else "."
    return f"{text} {kind.describe(dataset)}".rstrip()


def _if_it_matches(group: str | None, dataset: Dataset) -> str | None:
    """New data need not have the column or the file names that grouped a model's own."""
    with suppress(UsageError):
        if group and named_groups(dataset.samples, group, quiet=True):
            return group
    return None
