"""Audits data without writing a model."""

from dataclasses import replace
from typing import Any

from zoo.fit.assembly.candidate import assemble
from zoo.fit.device import choose_device, running_on
from zoo.fit.fitting import cross_validate
from zoo.preparation.prepare import Data, prepare
from zoo.preparation.reading import Paths
from zoo.preparation.splits import Splits
from zoo.progress import collected_notices, shown
from zoo.recipe.files import resolve_recipe, updated
from zoo.tasks.results import Audit


def check(data: Paths, *, device: str | None = None, progress: bool = False, **settings: Any) -> Audit:
    """Find unreadable files, copies, leaks and probably wrong labels, in all splits. No file is changed.

    `settings` are a recipe's keys. The features that this computes are those that `train` then uses.
    """
    recipe = resolve_recipe(None, {**settings, "data": data})
    hardware = choose_device(device, recipe.training.precision)
    with shown(progress), collected_notices() as notices, running_on(hardware, recipe.seed):
        prepared = prepare(recipe, unlabelled=True)
        if prepared.interpreter.name != "anomaly":
            recipe = updated(recipe, {"head": "linear"})
        labelled = [sample for sample in prepared.dataset.samples if sample.label is not None]
        dataset = replace(prepared.dataset, train=labelled, valid=(), test=(), skipped=())
        # The audit lists the conflicts, and needs no notice of them.
        survey = replace(prepared.survey, dataset=dataset, conflicts=())
        together = Data(survey, prepared.input, prepared.interpreter.for_training(dataset, recipe))
        if together.interpreter.name == "classification" and len(dataset.classes) < 2:
            return Audit.of(prepared.survey, (), notices)
        samples = list(filter(together.interpreter.learns_from, labelled))
        candidate = replace(assemble(recipe, together), splits=Splits(samples))
        evidence = cross_validate(candidate, together, hardware)
        suspects = candidate.task.calibrate(evidence).suspects(evidence)
        return Audit.of(prepared.survey, suspects, notices)
