"""The samples on which a changed file is calibrated and measured."""

import json
import os
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.data.samples import Sample
from zoo.data.splits import capped
from zoo.deploy.contract import METRICS_FILE, RECIPE_FILE
from zoo.deploy.evaluation import in_models_terms
from zoo.deploy.predictor import Predictor
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.training.inspection import read_data
from zoo.training.plan import plan_splits
from zoo.training.recipe import Recipe, resolve_recipe

_CALIBRATE, _MEASURE = 64, 2000


class Trial(NamedTuple):
    calibrate: Sequence[Sample]
    measure: Sequence[Sample]
    """None of them calibrates."""
    split: str


def trial_for(original: Predictor, data: str | os.PathLike[str] | None) -> Trial:
    """The samples that the run measured on, where it held any out. `data` is split as a run would split it."""
    recipe, steps = (Recipe(data=os.fspath(data)), False) if data else _own_run(original.path.parent)
    found = read_data(recipe)
    plan = plan_splits(found, recipe, steps=steps)
    known = [s for s in plan.fit or found.dataset.valid or found.dataset.test if s.label is not None]
    held = plan.measure if plan.fit else ()
    calibrate = random.Random(0).sample(known, min(_CALIBRATE, len(known) if held else len(known) // 2))
    measure = held or [sample for sample in known if sample not in calibrate]
    if not calibrate or set(original.labels).isdisjoint(sample.label for sample in measure):
        raise UsageError(f"{recipe.data} needs two samples or more, labelled with the model's classes.")
    if not held and not data:
        notice(
            "The run held nothing out, so this is measured on samples that the head was fitted on, which are "
            "easier. Give new ones with --data."
        )
    split = plan.measured_on if held else "all" if data else "train"
    samples = (
        in_models_terms(part, found.dataset, original) for part in (calibrate, capped(measure, _MEASURE, 0))
    )
    return Trial(next(samples), next(samples), split)


def _own_run(folder: Path) -> tuple[Recipe, bool]:
    """A model folder's recipe, and whether it went through the minibatch loop."""
    if not ((folder / RECIPE_FILE).is_file() and (folder / METRICS_FILE).is_file()):
        raise UsageError("The file is not in its model folder, so its data is not known. Give --data.")
    recipe = resolve_recipe(folder, {})
    if recipe.data and Path(recipe.data).is_absolute() and not Path(recipe.data).exists():
        raise UsageError(f"The run's data, {recipe.data}, is no longer there. Give --data.")
    return recipe, bool(json.loads((folder / METRICS_FILE).read_bytes())["epochs"])
