"""Chooses up to three next steps. Each rule gives one only where this run's own figures call for it."""

import os
from dataclasses import asdict
from typing import Any

from zoo.advice import data_steps, model_steps
from zoo.advice.outlook import is_like_guessing
from zoo.advice.situation import Situation, Step

_MOST_STEPS = 3
_HARDLY_A_TEST = 50
_MANY_DOUBTED = 0.15
"""Labels come early if the doubted ones would explain this share of the mistakes."""
_COLLECTING = {"add_defects", "add_samples", "add_scenes", "add_unlike", "enlarge_test"}
"""Nothing can be added to a dataset that is given by its name."""


def advice(run: Situation) -> dict[str, Any]:
    """The entries `outlook`, `next_steps` and `learning_curves` of the metrics."""
    return {
        "outlook": asdict(run.outlook),
        "next_steps": [step.as_dict() for step in _steps(run)],
        "learning_curves": [each.as_dict() for each in run.trends],
    }


def _steps(run: Situation) -> list[Step]:
    """What spoils the figures comes first, then what costs the user no work, and then collecting samples."""
    evaluation = run.evaluation
    if evaluation.seen:
        return [data_steps.measure_on_new(run)]
    labels = data_steps.check_labels(run)
    test = data_steps.label_at_random(run) or data_steps.enlarge_test(run)
    checked = len(run.train) + evaluation.count * (not run.is_tested_on_its_own)
    labels_matter = (
        data_steps.doubted(run) * evaluation.count >= _MANY_DOUBTED * len(evaluation.mistakes) * checked
    )
    gains = [model_steps.search(run), data_steps.add_samples(run)]
    ordered = [
        data_steps.lift_limit(run),
        data_steps.add_defects(run),
        data_steps.add_unlike(run),
        test if run.outlook.too_small and evaluation.count < _HARDLY_A_TEST else None,
        # A class that was hardly learnt makes right labels look wrong.
        data_steps.add_to_scarce(run),
        labels if labels_matter and not run.is_poor_judge else None,
        data_steps.add_scenes(run),
        model_steps.hidden_layer(run),
        # What a search has missed once, a longer one is less likely to find.
        *(reversed(gains) if run.was_searched or evaluation.task == "anomaly" else gains),
        labels if labels_matter else None,
        model_steps.enlarge_size(run),
        model_steps.allow_alarms(run),
        test if run.outlook.too_small else None,
        labels,
        test,
        _use(run),
    ]
    firsts: dict[str, Step] = {}
    for step in filter(None, ordered):
        if run.commands.is_of_files or step.kind not in _COLLECTING:
            firsts.setdefault(step.kind, step)
    return list(firsts.values())[:_MOST_STEPS]


def _use(run: Situation) -> Step | None:
    evaluation = run.evaluation
    if not evaluation.count or any(
        own.warning() or is_like_guessing(own) for own in evaluation.by_output.values()
    ):
        return None
    # A row is named by its file and line. A crop, or a picture in an archive, is no file.
    name = evaluation.scored[0].sample.id
    file = name if evaluation.noun == "picture" else name.rpartition(":")[0]
    if run.model.extra_inputs or not os.path.isfile(file):  # noqa: PTH113 - it never raises
        return None
    text = (
        f"The best test is on {run.nouns} from where the model will work. Give yours in place of this file."
    )
    return Step("use", f"Try it on new {run.nouns}", text, [run.commands.predict(file)])
