"""The one way from DATA to samples, for `train`, `evaluate`, `check` and `export`."""

import hashlib
import json
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from zoo.data.audit.groups import check_groups, named_groups
from zoo.data.audit.survey import Survey
from zoo.data.feedback.answer_lists import ANSWERED_TASK
from zoo.data.feedback.provenance import can_measure, is_unchecked
from zoo.data.feedback.sorted_folders import with_notes_applied
from zoo.data.pictures.geometry import Geometry
from zoo.data.samples import Dataset, Sample
from zoo.data.sources.label_signs import check_classes
from zoo.data.sources.labels import respelt
from zoo.data.sources.sheets import plain
from zoo.data.sources.tasks import Tasks, check_columns, for_task, task_of
from zoo.data.splits import capped
from zoo.errors import UsageError
from zoo.inputs.pictures import Pictures
from zoo.inputs.protocol import Input
from zoo.inputs.rows import Rows
from zoo.preparation.correcting import corrected
from zoo.preparation.ports import Ports
from zoo.preparation.reading import read_dataset
from zoo.preparation.unchecked import only_fit_to_measure, without_needless_answers
from zoo.progress import status
from zoo.recipe.settings import Recipe
from zoo.runtime.extras import ExtraInputs, columns_of
from zoo.runtime.metadata import Metadata
from zoo.tasks.catalogue import interpreter_for, interpreter_of
from zoo.tasks.interpreter import Interpreter
from zoo.text import counted, some


class Past(NamedTuple):
    """What an earlier model has learnt from."""

    seen: Set[Sample] = frozenset()
    """Those of the samples at hand."""
    digests: Set[str] = frozenset()
    """Of all, as `samples.json` has them."""


@dataclass(frozen=True)
class Teaching:
    """What a teacher adds to the data."""

    unlabelled: Sequence[Sample] = ()
    """Pictures to learn the teacher's features on. None is a copy or a version of a labelled one."""
    seen: Set[Sample] = frozenset()
    """The samples whose labels have shaped the teacher's features, so that they can't measure its student."""
    digests: Set[str] = frozenset()
    """Of those and of the unlabelled pictures, as `samples.json` has them."""
    key: str = ""
    """A hash of the teacher's file, if it is one."""


@dataclass(frozen=True)
class Data:
    """A recipe's data, read and audited."""

    survey: Survey
    input: Input
    interpreter: Interpreter
    extra_inputs: ExtraInputs = field(default_factory=dict)
    teaching: Teaching = field(default_factory=Teaching)
    past: Past = field(default_factory=Past)
    """Of the weights that training starts from."""

    @property
    def dataset(self) -> Dataset:
        return self.survey.dataset

    @cached_property
    def digest(self) -> str:
        """A hash of the samples' contents, labels, groups and splits, wherever their files lie."""
        splits = [
            [
                (
                    sample.label,
                    sample.group,
                    self.survey.digest(sample).hex(),
                    *(sample.extras or {}).values(),
                    *(() if can_measure(sample) else [is_unchecked(sample)]),
                )
                for sample in split
            ]
            for split in self.dataset.splits.values()
        ]
        taught = [self.teaching.key, *sorted(self.teaching.digests)] if self.teaching != Teaching() else []
        return hashlib.sha256(json.dumps([*splits, *taught]).encode()).hexdigest()


def prepare(
    recipe: Recipe, model: Metadata | None = None, *, ports: Ports | None = None, unlabelled: bool = False
) -> Data:
    """Read a recipe's data, say what was understood, and audit it. `ports` are those of the caller's own network.

    With `model`, the data is put in that finished model's terms: its labels' spelling, its columns and its decoding.
    """
    ports = ports or Ports.of(recipe)
    extra_inputs = model.extra_inputs if model else ports.extra_inputs(recipe)
    if model:
        dataset, task = read_for_model(model, recipe)
        dataset = only_fit_to_measure(corrected(dataset, recipe, task, training=False), recipe.source)
    else:
        dataset, task = read_for_training(recipe, ports)
        dataset = without_needless_answers(dataset)
    if lacking := next(
        (s for s in dataset.samples if (s.extras or {}).keys() < set(columns_of(extra_inputs))), None
    ):
        raise UsageError(
            f"The network also takes {some(columns_of(extra_inputs))}, which {lacking.id} lacks. Give a list of "
            "pictures with such columns."
        )

    def interpreter(dataset: Dataset) -> Interpreter:
        return interpreter_of(model) if model else interpreter_for(task).for_training(dataset, recipe)

    if recipe.join_valid:
        dataset = replace(dataset, train=[*dataset.train, *dataset.valid], valid=())
    if limit := recipe.limit:
        dataset = dataset.with_splits(lambda split: capped(split, limit, recipe.seed))
    model_input = model.input if model else input_of(dataset, recipe)
    status(describe_data(dataset, model_input, interpreter(dataset)))
    group = if_it_matches(recipe.group, dataset) if model else recipe.group
    survey, model_input = model_input.survey(
        dataset, group, settle=model is None, find_related=recipe.find_related, unlabelled=unlabelled
    )
    if not model:
        check_groups(survey.dataset.train, group)
    return Data(survey, model_input, interpreter(survey.dataset), extra_inputs)


def read_for_training(recipe: Recipe, ports: Ports) -> tuple[Dataset, Tasks]:
    (label, asked), inputs = ports.labels(recipe), columns_of(ports.extra_inputs(recipe))
    try:
        dataset = read_dataset(
            recipe.data, recipe.dataset, label=label, like=recipe.reader, task=asked, inputs=inputs
        )
    except UsageError as error:
        if not ports.outputs:
            raise
        raise UsageError(
            f"The network's outputs, {some(list(ports.outputs))}, take a list's columns of those names. To train one "
            f"alone, keep it with `set_outputs`. {error}"
        ) from error
    dataset = with_notes_applied(dataset)
    task = _settled_task(dataset, recipe, asked or dataset.reader.get(ANSWERED_TASK))
    for key in ("normal", "false_alarms") if task != "anomaly" else ():
        if getattr(recipe, key):
            raise UsageError(f"`{key}` is for anomaly detection. Give `--task anomaly` too.")
    dataset = for_task(dataset, task, recipe.source, recipe.normal or ())
    return corrected(dataset, recipe, task, training=True), task


def _settled_task(dataset: Dataset, recipe: Recipe, asked: Tasks | None) -> Tasks:
    """Labels that nobody has called classes must not look like anything else."""
    if isinstance(asked, str):
        found = task_of(dataset) if any(sample.targets for sample in dataset.samples) else asked
        return found if not isinstance(found, str) and set(found.values()) == {asked} else asked
    task, named = task_of(dataset), recipe.task if isinstance(recipe.task, dict) else {}
    check_columns(named, dataset, task, recipe.source)
    if task == "classification" and not asked and isinstance(dataset.reader.get("label", ""), str):
        check_classes(dataset, recipe.source)
    for column, own in () if isinstance(task, str) or isinstance(recipe.task, str) else task.items():
        if own == "classification" and plain(column) not in map(plain, named):
            check_classes(dataset, recipe.source, column)
    return task


def read_for_model(model: Metadata, recipe: Recipe) -> tuple[Dataset, Tasks]:
    """The data in a finished model's terms, before any corrections."""
    interpreter = interpreter_of(model)
    dataset = read_dataset(
        recipe.data,
        recipe.dataset,
        label=recipe.label,
        like=({"label": interpreter.columns} if interpreter.columns else {}) | (recipe.reader or {}),
        decimal_marks=model.input.decimal_marks if isinstance(model.input, Rows) else None,
        task=interpreter.tasks,
        inputs=columns_of(model.extra_inputs),
    )
    dataset = with_notes_applied(dataset)
    # A model's good label, such as 0, holds for the column that it came from. Another may mean the opposite.
    normal = interpreter.names if dataset.reader.get("label") == (recipe.reader or {}).get("label") else ()
    dataset = respelt(for_task(dataset, interpreter.tasks, recipe.source, normal), interpreter.names)
    return model.input.in_own_terms(dataset), interpreter.tasks


def input_of(dataset: Dataset, recipe: Recipe) -> Input:
    if not dataset.columns:
        return Pictures(Geometry(0, 0, bands=recipe.bands, page=recipe.page))
    if recipe.bands or recipe.page:
        raise UsageError("`bands` and `page` are for pictures, and the data is a table.")
    return Rows(tuple(dataset.columns), dataset.decimal_marks)


def describe_data(dataset: Dataset, model_input: Input, interpreter: Interpreter) -> str:
    """The task, the splits, the reader, where the labels came from, and their counts."""
    sizes = {name: len(samples) for name, samples in dataset.splits.items() if samples}
    parts = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    text = f"{interpreter.title}: {counted(sum(sizes.values()), model_input.noun)}"
    text += f" ({parts})" if sizes.keys() - {"train"} else ""
    text += f", read as {dataset.reader['name']!r}"
    text += f" and labelled by {dataset.labelled_by}." if dataset.labelled_by else "."
    return f"{text} {interpreter.describe(dataset)}".rstrip()


def if_it_matches(group: str | None, dataset: Dataset) -> str | None:
    """New data need not have the column or the file names that grouped a model's own."""
    with suppress(UsageError):
        if group and named_groups(dataset.samples, group, quiet=True):
            return group
    return None
