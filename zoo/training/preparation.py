"""The one way from DATA to samples, for `train`, `evaluate`, `check` and `export`. Nothing here imports torch."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from zoo.data.bands import Decoding
from zoo.data.groups import named_groups
from zoo.data.labels import check_classes, respelt
from zoo.data.samples import Dataset, Sample
from zoo.data.splits import capped
from zoo.data.survey import Survey, survey
from zoo.deploy.contract import Metadata
from zoo.errors import UsageError
from zoo.progress import status
from zoo.registry import registry
from zoo.text import counted, some
from zoo.training.recipe import Recipe

_CLASSES_NAMED = 20


def prepare(recipe: Recipe, model: Metadata | None = None, *, unlabelled: bool = False) -> Survey:
    """Read a recipe's data, say what was understood, and audit it.

    With `model`, the data is put in that finished model's terms: its classes' spelling, its columns and its decoding.
    """
    marks = model.decimal_marks if model else None
    dataset = registry().dataset(
        recipe.data, recipe.dataset, label=recipe.label, like=recipe.reader, decimal_marks=marks
    )
    if model:
        dataset = _in_models_terms(respelt(dataset, model.labels), model)
    elif recipe.task is None:
        check_classes(dataset, recipe.source)
    if recipe.join_valid:
        dataset = replace(dataset, train=[*dataset.train, *dataset.valid], valid=())
    if recipe.limit:
        limited = {name: capped(split, recipe.limit, recipe.seed) for name, split in dataset.splits.items()}
        dataset = replace(dataset, **limited)  # type: ignore[arg-type]
    status(understood(dataset))
    if dataset.columns and (recipe.bands or recipe.page):
        raise UsageError("`bands` and `page` are for pictures, and the data is a table.")
    return survey(
        dataset,
        _if_it_matches(recipe.group, dataset) if model else recipe.group,
        model.geometry if model else Decoding(bands=recipe.bands, page=recipe.page),
        settle=model is None,
        find_related=recipe.find_related,
        unlabelled=unlabelled,
    )


def understood(dataset: Dataset) -> str:
    """The reader, where the labels came from, the splits, and the classes with their counts."""
    splits = {name: samples for name, samples in dataset.splits.items() if samples}
    total = counted(sum(map(len, splits.values())), "row" if dataset.columns else "picture")
    parts = ", ".join(f"{name} {len(samples):,}" for name, samples in splits.items())
    text = f"Classification: {total}{f' ({parts})' if splits.keys() - {'train'} else ''}"
    text += f", read as {dataset.reader['name']!r}"
    text += f" and labelled by {dataset.labelled_by}." if dataset.labelled_by else "."
    name, first = next(iter(splits.items()), ("", ()))
    counts = Counter(sample.label for sample in first if sample.label is not None)
    classes = some([f"{label} ({counts[label]:,})" for label in sorted(counts)], _CLASSES_NAMED)
    if rest := [counts[label] for label in sorted(counts)[_CLASSES_NAMED:]]:
        classes += f" ({min(rest):,}{f' to {max(rest):,}' if max(rest) > min(rest) else ''} each)"
    where = f" in {name}" if len(splits) > 1 else ""
    return f"{text} {counted(len(counts), 'class', 'classes')}{where}: {classes}." if counts else text


def _in_models_terms(dataset: Dataset, model: Metadata) -> Dataset:
    """Check that the samples are of the model's kind, and put a table's columns in the model's order."""
    if bool(model.columns) != bool(dataset.columns):
        wanted, given = ("a table", "pictures") if model.columns else ("pictures", "a table")
        raise UsageError(f"The model takes {wanted}, and the data is {given}.")
    if not model.columns:
        return dataset
    if missing := [name for name in model.columns if name not in dataset.columns]:
        raise UsageError(f"The table lacks columns that the model needs: {some(missing)}.")
    order = [dataset.columns.index(name) for name in model.columns]

    def reordered(sample: Sample) -> Sample:
        return replace(sample, source=sample.source[order])  # type: ignore[index]

    splits = {name: list(map(reordered, samples)) for name, samples in dataset.splits.items()}
    return replace(dataset, **splits, columns=model.columns)  # type: ignore[arg-type]


def _if_it_matches(group: str | None, dataset: Dataset) -> str | None:
    """New data need not have the column or the file names that grouped a model's own."""
    with suppress(UsageError):
        if group and named_groups(
            [sample for split in dataset.splits.values() for sample in split], group, quiet=True
        ):
            return group
    return None
