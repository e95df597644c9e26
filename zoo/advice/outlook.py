"""The report's first screen: were the samples unseen, what to expect on new ones, and is the test large enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from zoo.data.feedback.provenance import is_easy, is_picked, is_unchecked
from zoo.data.samples import Sample
from zoo.data.splits import CROSS_VALIDATION
from zoo.tasks.evaluation import Evaluation
from zoo.tasks.regression.metrics import ValueEvaluation
from zoo.text import counted, some

FEWEST, _ENOUGH_OF_A_CLASS, _LEAST_ADVISED = 30, 20, 100
_MOSTLY_APART = 0.7
_ROUGH = 2
"""An interval up to so many times too wide still gives a rough figure."""


class Unseen(NamedTuple):
    is_so: bool | None
    """None if it can't be told."""
    text: str


@dataclass(frozen=True)
class Outlook:
    """Each text is made of whole sentences that need no heading."""

    unseen: str
    expect: str
    test_size: str
    is_unseen: bool | None
    too_small: bool
    is_rough: bool
    """True if the test is not too small, and yet gives only a rough figure."""
    wanted: int | None
    """About how many samples would measure the model well, if there are fewer."""


def unseen_in_training(
    evaluation: Evaluation[Any], train: Sequence[Sample], *, were_validating: bool, were_learnt: bool
) -> Unseen:
    """The measured samples `were_validating` if they steered training, and `were_learnt` if it ended on them."""
    noun, count, learnt = evaluation.noun, f"{evaluation.count:,}", len(train)
    uncounted = _uncounted(train) if evaluation.split in (CROSS_VALIDATION, "holdout") else ""
    if not evaluation.count:
        text = f"The model learnt from {counted(learnt, noun)}, and none could be used to measure it."
        return Unseen(None, text + uncounted)
    if evaluation.seen:
        text = f"Training began from a model that had learnt from all the {noun}s that could be scored."
        return Unseen(False, text)
    if evaluation.split == CROSS_VALIDATION and evaluation.task == "anomaly":
        text = "Each good picture was scored as if the model had not learnt from it. Defects are never learnt from."
    elif evaluation.split == CROSS_VALIDATION:
        text = (
            f"There was no test set, so the {noun}s took turns: each was answered by a model that had learnt only "
            f"from others. The saved model learnt from all {learnt:,}."
        )
    elif were_validating:
        text = (
            f"There was no test set, so {count} {noun}s were set aside, and answered by a model that had not "
            "learnt from them."
        )
        text += (
            f" After that, the saved model learnt from all {learnt:,}."
            if were_learnt
            else " They also guided its training, so the figure may be a little high."
        )
    else:
        text = f"The model learnt from {counted(learnt, noun)}. It was measured on {counted(evaluation.count, 'other')}"
        text += (
            ", which were set aside, and"
            if evaluation.split == "holdout"
            else f", from the `{evaluation.split}` split,"
        )
        text += " which it had never seen."
    return Unseen(True, text + uncounted)


def _uncounted(train: Sequence[Sample]) -> str:
    kinds = {
        "that a model labelled": sum(map(is_unchecked, train)),
        "picked for being hard": sum(map(is_picked, train)),
        "sorted for being easy": sum(map(is_easy, train)),
    }
    parts = [f"the {count:,} {kind}" for kind, count in kinds.items() if count]
    return f" No figure is measured on {' or '.join(parts)}." if parts else ""


def unseen_in_evaluation(evaluation: Evaluation[Any], *, has_record: bool) -> Unseen:
    these = counted(evaluation.count, evaluation.noun)
    if evaluation.seen:
        return Unseen(False, f"The model learnt from these {these}, or from versions of them.")
    if not has_record:
        return Unseen(
            None,
            f"The file has no record of what it learnt from. If any of these {these} were among that, the "
            "figures are too high.",
        )
    return Unseen(
        True, f"The model had seen none of these {these}, going by its record of what it learnt from."
    )


def outlook(evaluation: Evaluation[Any], unseen: Unseen) -> Outlook:
    noun = evaluation.noun
    if evaluation.seen or not evaluation.count:
        expect = f"Nothing can be said of new {noun}s until the model is measured on some."
        size = f"There are no unseen {noun}s of the model's labels to test on."
        return Outlook(unseen.text, expect, size, unseen.is_so, True, False, _LEAST_ADVISED)
    warnings = [
        f"{name}: " * bool(name) + own.warning()
        for name, own in evaluation.by_output.items()
        if own.warning()
    ]
    elsewhere = ["Another camera, place or light can give less."] if noun == "picture" else []
    rivals = [
        f"Always guessing the mean{f' of {name}' * bool(name)} could do as well."
        for name, own in evaluation.by_output.items()
        if is_like_guessing(own) and not own.warning()
    ]
    expect = " ".join([*warnings, evaluation.expectation(), *rivals, *elsewhere])

    measured = {name: own for name, own in evaluation.by_output.items() if own.count}
    (times, doubt), name = max((own.doubt(), name) for name, own in measured.items())
    doubt = f"for {name}, " * bool(name) + doubt
    too_small, these = times > _ROUGH or evaluation.count < FEWEST, counted(evaluation.count, noun)
    wanted = (
        _rounded_up(max(_LEAST_ADVISED, evaluation.count * times**2))
        if times > 1 or evaluation.count < _LEAST_ADVISED
        else None
    )
    if evaluation.task == "anomaly" and evaluation.score.value is None:
        size, wanted = f"The test needs both good pictures and defects: as it is, {doubt}.", None
    elif wanted:
        size = f"A test of {these} {'is too small' if too_small else 'gives only a rough figure'}: {doubt}."
        size += (
            f" About {wanted:,} would give a firm one."
            if not too_small
            else f" A firm figure needs about {wanted:,}."
        )
        if len(set(evaluation.groups)) < _MOSTLY_APART * evaluation.count:
            size += " Many of these are versions of one another, or of one group, and so count for less."
    else:
        size = f"A test of {these} is large enough for the overall figure."
    supports = [(label, count) for own in measured.values() for label, count in own.supports.items()]
    if not too_small and (thin := [label for label, count in supports if count < _ENOUGH_OF_A_CLASS]):
        kinds = "tags" if evaluation.task == "multilabel" else "classes"
        which = f"single {kinds}" if len(thin) == len(supports) else some(thin, 3)
        size += f" It is too small to judge {which}, with under {_ENOUGH_OF_A_CLASS} {noun}s{' each' * bool(thin[1:])}."
    return Outlook(unseen.text, expect, size, unseen.is_so, too_small, bool(wanted) and not too_small, wanted)


def is_like_guessing(evaluation: Evaluation[Any]) -> bool:
    """Whether a model of numbers may be no better than their mean."""
    return (
        isinstance(evaluation, ValueEvaluation) and 0 < (evaluation.baseline or 0) <= evaluation.interval[1]
    )


def _rounded_up(count: float) -> int:
    """To a round number that is at most a half more."""
    step = 10 ** math.floor(math.log10(count / 2))
    return int(math.ceil(count / step) * step)
