"""Which samples of some data a finished model is measured on. Nothing here imports torch."""

import os
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from zoo.data.audit.survey import Survey, survey_pictures
from zoo.data.feedback.corrections import read_corrections
from zoo.data.samples import Dataset, Sample
from zoo.errors import UsageError, ZooError
from zoo.inputs.pictures import Pictures
from zoo.model_folder.contents import ModelFolder
from zoo.preparation.correcting import correction_files, pictures_of
from zoo.preparation.prepare import Data, prepare
from zoo.preparation.reading import read_dataset
from zoo.preparation.record import Record
from zoo.preparation.splits import unseen
from zoo.progress import collected_notices, hushed, notice
from zoo.recipe.files import resolve_recipe
from zoo.recipe.settings import Recipe
from zoo.runtime.model_file import ModelFile

type Audits = dict[Hashable, Survey]
"""Surveys of given data together with training data, kept for other models that learnt from the same."""


@dataclass(frozen=True)
class Selection:
    data: Data
    samples: list[Sample]
    split: str
    seen: bool
    """True if the model has seen all of the data. Otherwise it has seen none of `samples`."""


def own_recipe(file: ModelFile) -> Recipe | None:
    """The recipe of the model folder that the file is part of, if it is."""
    folder = ModelFolder.holding(file.path)
    return resolve_recipe(folder.recipe, {}) if folder and folder.recipe.is_file() else None


def select(
    file: ModelFile, data: str | os.PathLike[str] | None, split: str | None = None, **reading: Any
) -> Selection:
    """The unseen samples of `split`, or else of the first of `test`, `valid` and `train` that has any.

    DATA is read as the model's own was, unless the recipe's keys in `reading` say otherwise. None is the model's own.
    """
    own = own_recipe(file)
    recipe = own if own and data is None else reading_recipe(own, data, **reading)
    prepared = prepare(recipe, file.metadata)
    dataset, covers = prepared.dataset, prepared.interpreter.covers
    names = splits_to_try(prepared, split, recipe.source)
    seen = seen_by(file, own, recipe, prepared)
    whole = not (dataset.valid or dataset.test)
    for name in names:
        if samples := unseen(dataset.splits[name], seen, covers, None if whole else name):
            return Selection(prepared, samples, split_title(dataset, name, len(samples)), seen=False)
    samples = list(dataset.splits[names[0]])
    return Selection(
        prepared, samples, split_title(dataset, names[0], len(samples)), seen=not seen.isdisjoint(samples)
    )


def reading_recipe(own: Recipe | None, data: str | os.PathLike[str] | None, **reading: Any) -> Recipe:
    """The recipe that reads DATA as a model's own was read, unless the keys in `reading` say otherwise."""
    inherited = own.model_dump(include={"reader", "group", "find_related", "corrections"}) if own else {}
    return resolve_recipe(Recipe(**inherited), {"data": data, **reading})


def splits_to_try(data: Data, split: str | None, source: str) -> list[str]:
    """The splits that a model could be measured on, best first. None at all is an error."""
    dataset = data.dataset
    names = [name for name in ([split] if split else ["test", "valid", "train"]) if dataset.splits.get(name)]
    if not names:
        reason = f" {dataset.skipped[-1].path}: {dataset.skipped[-1].reason}." if dataset.skipped else ""
        raise UsageError(
            f"{source} has no labelled {f'{split!r} ' if split else ''}samples that can be read.{reason} "
            "Use `zoo predict` for unlabelled ones."
        )
    data.interpreter.check_labels(dataset.splits[names[0]], source)
    return names


def split_title(dataset: Dataset, name: str, unseen_count: int) -> str:
    """What results call the unseen samples of a split."""
    if name == "train" and unseen_count < len(dataset.train):
        return "holdout"
    return name if dataset.valid or dataset.test else "all"


def seen_by(
    file: ModelFile,
    own: Recipe | None,
    recipe: Recipe,
    prepared: Data,
    name: str = "The file",
    audits: Audits | None = None,
) -> set[Sample]:
    """The prepared samples that a model has seen, in any form. `name` is what a notice calls the model."""
    survey = prepared.survey
    if not (own and (folder := ModelFolder(file.path.parent)).samples.is_file()):
        seen = _presumed_seen(survey, recipe, own, name)
    else:
        seen = (record := Record(folder)).seen(survey)
        if recipe.find_related and isinstance(prepared.input, Pictures) and not record.is_all_in(survey):
            seen |= _related_to_own_data(survey, own, record, {} if audits is None else audits)
    return set(filterfalse(prepared.interpreter.only_measures, seen))


def _related_to_own_data(given: Survey, own: Recipe, record: Record, audits: Audits) -> set[Sample]:
    """The record holds no pixels, so new versions of training pictures are sought where those still lie."""
    if not (own.sources and all(Path(source).exists() for source in own.sources)):
        return set()
    samples = given.dataset.samples
    key = (
        own.corrections,
        id(given),
        tuple(Path(source).resolve() for source in own.sources),
        own.model_dump_json(include={"dataset", "label", "reader", "task"}),
    )
    with hushed(True), collected_notices(), suppress(ZooError):
        if key not in audits:
            read = read_dataset(own.data, own.dataset, label=own.label, like=own.reader, task=own.task)
            # Groups that the given data's own survey made are left behind.
            numbered = [
                Sample(str(index), each.source, each.label, targets=each.targets)
                for index, each in enumerate(samples)
            ]
            added = pictures_of(read_corrections(correction_files(own)), own)
            audits[key] = survey_pictures(
                Dataset([*read.train, *read.valid, *added], test=numbered), None, given.decoding, settle=False
            )
        both = audits[key]
        return {samples[int(sample.id)] for sample in record.seen(both).intersection(both.dataset.test)}
    return set()


def _presumed_seen(survey: Survey, recipe: Recipe, own: Recipe | None, name: str) -> set[Sample]:
    """With no record, a training split counts as learnt, as does the data that the model's recipe names."""
    dataset = survey.dataset
    given, trained = (
        {Path(source).expanduser().resolve() for source in each.sources} if each else set()
        for each in (recipe, own)
    )
    is_own = not given.isdisjoint([*trained, *(source / "train" for source in trained)])
    if is_own and own and own.join_valid:
        return survey.seen([*dataset.train, *dataset.valid])
    if is_own or dataset.valid or dataset.test:
        return survey.seen(dataset.train)
    notice(
        f"{name} has no record of its training samples beside it. Any that are among these raise the figures."
    )
    return set()
