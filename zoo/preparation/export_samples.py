"""The samples on which a changed file is calibrated and measured."""

import os
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.data.samples import Sample
from zoo.data.splits import capped
from zoo.errors import UsageError
from zoo.preparation.selection import own_recipe, select
from zoo.progress import notice
from zoo.registry import registry
from zoo.runtime.model_file import ModelFile

_CALIBRATION, _MOST_TESTED = 64, 2000


class ExportSamples(NamedTuple):
    calibration: Sequence[Sample]
    test: Sequence[Sample]
    """None of them calibrates."""
    split: str


def export_samples(original: ModelFile, data: str | os.PathLike[str] | None) -> ExportSamples:
    """The samples that `evaluate` would score, of `data` or else of the run's own. Others calibrate."""
    if data is None:
        _check_own_data(original)
    chosen = select(original, data)
    test, train = chosen.samples, chosen.data.dataset.train
    others = set(train).difference(test)
    labelled = [sample for sample in (train if others else test) if sample.label is not None]
    pool = [sample for sample in labelled if sample in others] or labelled
    calibration = random.Random(0).sample(pool, min(_CALIBRATION, len(pool) if others else len(pool) // 2))
    test = [sample for sample in test if sample not in calibration]
    if not calibration or not any(map(chosen.data.interpreter.covers, test)):
        raise UsageError(f"{data or 'The data'} needs two samples or more, with labels that the model knows.")
    if chosen.seen:
        notice(
            "This is measured on samples that the model learnt from, which are easier. Give new ones with --data."
        )
    return ExportSamples(calibration, capped(test, _MOST_TESTED, 0), "train" if chosen.seen else chosen.split)


def _check_own_data(original: ModelFile) -> None:
    if (recipe := own_recipe(original)) is None:
        raise UsageError("The file is not in its model folder, so its data is not known. Give --data.")
    for source in recipe.sources:
        if not registry().get("datasets", source) and not Path(source).exists():
            raise UsageError(f"The run's data, {source}, is no longer there. Give --data.")
