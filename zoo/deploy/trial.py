"""The samples on which a changed file is calibrated and measured."""

import os
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.data.samples import Sample
from zoo.data.splits import capped
from zoo.deploy.predictor import Predictor
from zoo.deploy.selection import own_recipe, select
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.registry import registry

_CALIBRATE, _MEASURE = 64, 2000


class Trial(NamedTuple):
    calibrate: Sequence[Sample]
    measure: Sequence[Sample]
    """None of them calibrates."""
    split: str


def trial_for(original: Predictor, data: str | os.PathLike[str] | None) -> Trial:
    """The samples that `evaluate` would score, of `data` or else of the run's own. Others calibrate."""
    if data is None:
        _check_own_data(original)
    chosen = select(original, data)
    measure = chosen.samples
    others = set(chosen.survey.dataset.train).difference(measure)
    known = [s for s in (chosen.survey.dataset.train if others else measure) if s.label is not None]
    pool = [sample for sample in known if sample in others] or known
    calibrate = random.Random(0).sample(pool, min(_CALIBRATE, len(pool) if others else len(pool) // 2))
    measure = [sample for sample in measure if sample not in calibrate]
    if not calibrate or set(original.labels).isdisjoint(sample.label for sample in measure):
        raise UsageError(
            f"{data or 'The data'} needs two samples or more, labelled with the model's classes."
        )
    if chosen.seen:
        notice(
            "This is measured on samples that the model learnt from, which are easier. Give new ones with --data."
        )
    return Trial(calibrate, capped(measure, _MEASURE, 0), "train" if chosen.seen else chosen.split)


def _check_own_data(original: Predictor) -> None:
    if (recipe := own_recipe(original)) is None:
        raise UsageError("The file is not in its model folder, so its data is not known. Give --data.")
    names = [entry.spec.name for entry in registry().entries("datasets")]
    if recipe.data and recipe.data not in names and not Path(recipe.data).exists():
        raise UsageError(f"The run's data, {recipe.data}, is no longer there. Give --data.")
