"""Audits data without writing a model."""

import os
from dataclasses import replace
from typing import Any

from zoo.progress import shown
from zoo.report.run import Audit
from zoo.training.assembly import DEFAULT_HEAD, assemble
from zoo.training.decision import suspect_labels
from zoo.training.device import choose_device, running_on
from zoo.training.fitting import solve_head
from zoo.training.inspection import audit_of, check_shrinking, read_data
from zoo.training.recipe import resolve_recipe


def check(
    data: str | os.PathLike[str], *, device: str | None = None, progress: bool = False, **settings: Any
) -> Audit:
    """Find unreadable files, copies, leaks and probably wrong labels, in all splits. No file is changed.

    `settings` are a recipe's keys. The features that this computes are those that `train` then uses.
    """
    recipe = resolve_recipe(None, {**settings, "data": data, "head": DEFAULT_HEAD})
    hardware = choose_device(device, recipe.training.precision)
    with shown(progress), running_on(hardware, recipe.seed):
        survey = read_data(recipe, unlabelled=True)
        samples = [
            sample for split in survey.dataset.splits.values() for sample in split if sample.label is not None
        ]
        together = replace(survey, dataset=replace(survey.dataset, train=samples, valid=(), test=()))
        if len(together.dataset.classes) < 2:
            return audit_of(survey, None)
        classifier, recipe = assemble(recipe, together)
        check_shrinking(survey, classifier.preprocessing.geometry)
        classifier.preprocessing.fit(samples)
        fit = solve_head(classifier, samples, recipe, hardware, survey)
        return audit_of(survey, suspect_labels(fit.held_out, fit.distance, classifier.classes, recipe))
