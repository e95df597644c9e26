"""Splits first: which samples fit the weights, which choose among them, and which give the accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

from zoo.data.samples import Sample
from zoo.data.splits import hold_out
from zoo.data.survey import Survey
from zoo.progress import notice
from zoo.text import counted
from zoo.training.recipe import Recipe

CROSS_VALIDATION = "cross-validation"
_HOLDOUT = 0.15


@dataclass(frozen=True)
class Plan:
    fit: Sequence[Sample]
    choose: Sequence[Sample]
    """They choose the loop's epoch, temperature and thresholds. A solved head uses cross-validation."""
    measure: Sequence[Sample]
    """They choose nothing. Empty if accuracy comes from cross-validation."""
    measured_on: str
    steps: bool
    """Whether the minibatch loop will run."""


def plan_splits(found: Survey, recipe: Recipe, *, steps: bool) -> Plan:
    fit = [sample for sample in found.dataset.train if sample.label is not None]
    classes = set(found.dataset.classes)
    own: dict[str, list[Sample]] = {}
    for name in ("test", "valid"):
        if own and not steps:
            break
        samples = _without_leaks(found, name)
        if any(sample.label in classes for sample in samples):
            own[name] = samples

    if own:
        measured_on = next(iter(own))
        measure = own.pop(measured_on)
    elif steps or recipe.holdout:
        measured_on = "holdout"
        fit, measure = hold_out(fit, recipe.holdout or _HOLDOUT, recipe.seed)
    else:
        measured_on, measure = CROSS_VALIDATION, []

    choose = [sample for sample in own.get("valid", ()) if sample.label in classes]
    if steps and not choose:
        fit, choose = hold_out(fit, recipe.training.validation, recipe.seed)
    return Plan(fit, choose, measure, measured_on, steps)


def _without_leaks(found: Survey, split: str) -> list[Sample]:
    leaked = found.leaked(split)
    if leaked:
        verb = "has" if len(leaked) == 1 else "have"
        notice(
            f"{counted(len(leaked), 'sample')} of `{split}` {verb} a copy, or a member of the same group, in an "
            f"earlier split. The accuracy leaves out what the model has seen."
        )
    return [sample for sample in found.dataset.splits[split] if sample not in leaked]
