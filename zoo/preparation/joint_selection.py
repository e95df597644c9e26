"""Which samples of some data several finished models are all measured on. Nothing here imports torch."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from zoo.data.audit.groups import named_groups, sharing
from zoo.data.disjoint_set import DisjointSet
from zoo.data.pictures.bands import Decoding
from zoo.data.samples import Sample
from zoo.data.sources.labels import respelt
from zoo.data.sources.names import meaning
from zoo.errors import UsageError, ZooError
from zoo.inputs.pictures import Pictures
from zoo.inputs.protocol import Input
from zoo.preparation.prepare import Data, prepare
from zoo.preparation.selection import Audits, own_recipe, reading_recipe, seen_by, split_title, splits_to_try
from zoo.progress import notice
from zoo.recipe.settings import Recipe
from zoo.runtime.metadata import Metadata
from zoo.runtime.model_file import ModelFile
from zoo.tasks.catalogue import interpreter_of
from zoo.text import counted, some

type Versions = tuple[Sample, ...]
"""One sample as each model takes it: with its spelling of the label, and its columns of a table."""


@dataclass(frozen=True)
class JointSelection:
    data: list[Data]
    """For each model."""
    samples: list[Versions]
    """No model has seen them, and each knows their labels. The versions of a sample have the same group."""
    split: str
    seen: int
    """How many samples of the split were left out because a model has seen them."""
    unknown_label: int
    """How many others were, because a model lacks their label."""


@dataclass(frozen=True)
class _Reading:
    """The data as one model takes it."""

    name: str
    recipe: Recipe
    data: Data
    splits: list[str]
    seen: set[Sample]


def select_jointly(
    files: Sequence[ModelFile],
    names: Sequence[str],
    data: str | os.PathLike[str],
    split: str | None = None,
    **reading: Any,
) -> JointSelection:
    """As `select`, for the samples that all models can be scored on. Having none is an error.

    `names` are what messages call the models.
    """
    readings = _readings(files, names, data, split, reading)
    reasons = []
    for name in readings[0].splits:
        matched = _matched(readings, name)
        fresh = [
            versions
            for versions in matched
            if not any(sample in each.seen for each, sample in zip(readings, versions, strict=True))
        ]
        covered = [
            versions
            for versions in fresh
            if all(each.data.interpreter.covers(s) for each, s in zip(readings, versions, strict=True))
        ]
        dataset = readings[0].data.dataset
        where = f" in `{name}`" if dataset.valid or dataset.test else ""
        if not covered:
            reasons.append(_why_none(readings, matched, fresh, where))
            continue
        for reason in reasons:
            notice(f"{reason} The models are compared on `{name}` instead.")
        seen = len(matched) - len(fresh)
        _notice_unknown_labels(readings, fresh)
        return JointSelection(
            [each.data for each in readings],
            _with_joint_groups(covered),
            split_title(dataset, name, len(dataset.splits[name]) - seen),
            seen,
            len(fresh) - len(covered),
        )
    raise ZooError(
        f"The models can't be compared on {readings[0].recipe.source}. {' '.join(reasons)} "
        "Give labelled data that all of them can score, and that none of them was trained on."
    )


def _readings(
    files: Sequence[ModelFile],
    names: Sequence[str],
    data: str | os.PathLike[str],
    split: str | None,
    reading: dict[str, Any],
) -> list[_Reading]:
    """What ties samples together for one model does so for all. A file with no recipe reads as the others do."""
    owns = list(map(own_recipe, files))
    known = [own for own in owns if own]
    any_group = next((own.group for own in known if own.group), None)
    find_related = not known or any(own.find_related for own in known)
    corrections = tuple(dict.fromkeys(path for own in known for path in own.corrections))
    readings: list[_Reading] = []
    audits: Audits = {}
    for file, name, own in zip(files, names, owns, strict=True):
        group = reading.get("group") or (own and own.group) or any_group
        settings = reading | {"group": group, "find_related": find_related, "corrections": corrections}
        recipe = reading_recipe(own or next(iter(known), None), data, **settings)
        try:
            prepared = _reused(readings, recipe, file.metadata) or prepare(recipe, file.metadata)
            splits = splits_to_try(prepared, split, recipe.source)
        except UsageError as error:
            raise UsageError(f"Reading the data for {name}: {error}") from error
        if reading.get("group") and not readings:
            # `prepare` passes over a group that matches nothing, which suits only an inherited one.
            named_groups(prepared.dataset.samples, reading["group"], quiet=True)
        seen = seen_by(file, own, recipe, prepared, name, audits)
        readings.append(_Reading(name, recipe, prepared, splits, seen))
    return readings


def _reused(earlier: Sequence[_Reading], recipe: Recipe, model: Metadata) -> Data | None:
    """An earlier model's audit, if this model's would be the same."""
    interpreter = interpreter_of(model)
    for each in earlier:
        if (
            each.recipe == recipe
            and _audited_terms(each.data.input) == _audited_terms(model.input)
            and (each.data.interpreter.columns, each.data.extra_inputs)
            == (interpreter.columns, model.extra_inputs)
            and respelt(each.data.dataset, interpreter.names) is each.data.dataset
        ):
            return replace(each.data, input=model.input, interpreter=interpreter)
    return None


def _audited_terms(model_input: Input) -> object:
    """An audit depends on how pictures are decoded, and not on the size that they are then given."""
    if isinstance(model_input, Pictures):
        return [getattr(model_input.geometry, setting.name) for setting in fields(Decoding)]
    return model_input


def _matched(readings: Sequence[_Reading], split: str) -> list[Versions]:
    """The samples of a split that every reading has."""
    keyed = [_by_key(each.data.dataset.splits[split]) for each in readings]
    shared = [key for key in keyed[0] if all(key in others for others in keyed)]
    skipped = {item.path for each in readings for item in each.data.dataset.skipped}
    if lone := sorted({path for path, _ in set().union(*keyed).difference(shared)} - skipped):
        notice(
            f"The models read the data in different ways, and not all find {counted(len(lone), 'sample')}: "
            f"{some(lone, 3)}. Give `--dataset` to read it in one way."
        )
    matched = [tuple(samples[key] for samples in keyed) for key in shared]
    for versions in matched:
        labels = {sample.label for sample in versions if sample.label is not None}
        if len(labels) > 1 and len(set(map(meaning, labels))) > 1:
            said = (f"{s.label!r} for {each.name}" for each, s in zip(readings, versions, strict=True))
            raise UsageError(
                f"The models take their labels from different places: {versions[0].id} is {', '.join(said)}. "
                "Give `--label` or `--dataset` to read the data in one way."
            )
    return matched


def _by_key(samples: Sequence[Sample]) -> dict[tuple[str, int], Sample]:
    """A list may name a file twice, so equal ids are numbered."""
    keyed, met = {}, Counter[str]()
    for sample in samples:
        keyed[sample.id, met[sample.id]] = sample
        met[sample.id] += 1
    return keyed


def _with_joint_groups(samples: Sequence[Versions]) -> list[Versions]:
    """Samples that belong together in any model's reading get one group."""
    partition = DisjointSet(len(samples))
    for own in zip(*samples, strict=True):
        for members in sharing(sample.group for sample in own):
            partition.join(members)
    groups = {index: str(members[0]) for members in partition.parts() for index in members}
    return [
        tuple(replace(sample, group=groups[index]) for sample in versions)
        for index, versions in enumerate(samples)
    ]


def _notice_unknown_labels(readings: Sequence[_Reading], samples: Sequence[Versions]) -> None:
    for each, own in zip(readings, zip(*samples, strict=True), strict=True):
        covers = each.data.interpreter.covers
        if lacking := sorted({repr(s.label) for s in own if s.label is not None and not covers(s)}):
            notice(f"{each.name} does not know {some(lacking)}, so no model is scored on such samples.")


def _why_none(
    readings: Sequence[_Reading], matched: Sequence[Versions], fresh: Sequence[Versions], where: str
) -> str:
    if not matched:
        return f"No sample{where} can be read for all of the models."
    if fresh:
        return f"No unseen sample{where} has a label that all of the models know."
    counts = [
        f"{each.name} has seen {count:,}"
        for each, own in zip(readings, zip(*matched, strict=True), strict=True)
        if (count := len(each.seen.intersection(own)))
    ]
    return f"No sample{where} is new to all of the models: of {len(matched):,}, {', '.join(counts)}."
