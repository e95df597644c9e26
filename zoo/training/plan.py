"""Splits first: which samples fit the weights, which choose among them, and which give the accuracy."""

from collections.abc import Container, Sequence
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
    valid, test = found.dataset.valid, found.dataset.test
    seen = found.seen(fit)
    choose: list[Sample] = []
    if steps and unseen(test, found.seen([*fit, *valid]), classes, quiet=True):
        choose = [sample for sample in unseen(valid, seen, classes, "valid") if sample.label in classes]
        seen = found.seen([*fit, *choose])

    if measure := unseen(test, seen, classes, "test"):
        measured_on = "test"
    elif measure := unseen(valid, seen, classes, "valid"):
        measured_on = "valid"
    elif steps or recipe.holdout:
        measured_on = "holdout"
        fit, measure = hold_out(fit, recipe.holdout or _HOLDOUT, recipe.seed)
    else:
        measured_on = CROSS_VALIDATION

    if steps and not choose:
        fit, choose = hold_out(fit, recipe.training.validation, recipe.seed)
    return Plan(fit, choose, measure, measured_on, steps)


def unseen(
    samples: Sequence[Sample],
    seen: Container[Sample],
    classes: Container[str],
    split: str | None = None,
    *,
    quiet: bool = False,
) -> list[Sample]:
    """The samples that are not `seen`, with a notice of the others. None, if none of them is of a known class."""
    kept = [sample for sample in samples if sample not in seen]
    if len(kept) < len(samples) and not quiet:
        notice(
            f"The model has seen {len(samples) - len(kept):,} of the {counted(len(samples), 'sample')}"
            f"{f' in `{split}`' if split else ''}, or a copy, a related picture or a member of the same group."
            f"{' The accuracy leaves them out.' if kept else ''}"
        )
    return kept if any(sample.label in classes for sample in kept) else []
