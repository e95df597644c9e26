"""Audits data without writing a model."""

import os
from dataclasses import replace
from typing import Any

from zoo.progress import collected_notices, shown
from zoo.report.run import Audit
from zoo.training.assembly import DEFAULT_HEAD, assemble
from zoo.training.device import choose_device, running_on
from zoo.training.fitting import features_at, solve_head
from zoo.training.inspection import audit_of, check_shrinking
from zoo.training.preparation import prepare
from zoo.training.recipe import resolve_recipe
from zoo.training.suspects import Scores, suspect_labels


def check(
    data: str | os.PathLike[str], *, device: str | None = None, progress: bool = False, **settings: Any
) -> Audit:
    """Find unreadable files, copies, leaks and probably wrong labels, in all splits. No file is changed.

    `settings` are a recipe's keys. The features that this computes are those that `train` then uses.
    """
    recipe = resolve_recipe(None, {**settings, "data": data, "head": DEFAULT_HEAD})
    hardware = choose_device(device, recipe.training.precision)
    with shown(progress), collected_notices() as notices, running_on(hardware, recipe.seed):
        survey = prepare(recipe, unlabelled=True)
        samples = [
            sample for split in survey.dataset.splits.values() for sample in split if sample.label is not None
        ]
        together = replace(survey, dataset=replace(survey.dataset, train=samples, valid=(), test=()))
        if len(together.dataset.classes) < 2:
            return audit_of(survey, None, notices)
        classifier, recipe = assemble(recipe, together)
        check_shrinking(survey, classifier.preprocessing.geometry)
        classifier.preprocessing.fit(samples)
        features = features_at(
            classifier.network.split_at_output_layer(), classifier, samples, recipe, hardware, survey
        )
        fit = solve_head(classifier, features, samples, recipe)
        suspects = suspect_labels([Scores.of(fit.held_out, recipe.training.balanced)], classifier.classes)
        return audit_of(survey, suspects, notices)
