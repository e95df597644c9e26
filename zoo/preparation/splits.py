"""Which samples fit the weights, which choose the epoch, and which give the headline."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from zoo.data.feedback.provenance import can_measure, is_unchecked, may_be_echoed
from zoo.data.samples import Sample
from zoo.data.splits import CROSS_VALIDATION, Stratify, hold_out
from zoo.errors import UsageError
from zoo.preparation.prepare import Data
from zoo.progress import notice
from zoo.text import counted

_FEWEST_NEW, _NEW_SHARE = 5, 0.2


@dataclass(frozen=True)
class Splits:
    train: Sequence[Sample]
    validation: Sequence[Sample] = ()
    """They choose the epoch of minibatch training, and calibrate it. A solved head uses cross-validation."""
    test: Sequence[Sample] = ()
    """They give the headline, and no choice depends on them. Empty if it comes from the samples that
    fitting held out."""
    measured_on: str = CROSS_VALIDATION


def split(
    data: Data,
    seed: int,
    stratify: Stratify,
    holdout: float | None,
    validation: float | None,
    *,
    refit: bool = False,
) -> Splits:
    """`holdout` and `validation` are the shares of `train` to set aside, if any, where no split can serve.

    With `refit`, the validation samples will be learnt in the end, so they never come from `valid`.
    """
    survey, dataset, covers = data.survey, data.dataset, data.interpreter.covers
    train = list(filter(data.interpreter.learns_from, dataset.train))
    seen = set(filterfalse(data.interpreter.only_measures, survey.seen(train)))
    validating: list[Sample] = []
    if validation and not refit and has_spare_valid(data):
        validating = list(filter(covers, unseen(dataset.valid, seen, covers, "valid")))
        seen = survey.seen([*train, *validating])

    seen |= data.teaching.seen

    if test := unseen(dataset.test, seen, covers, "test"):
        measured_on = "test"
    elif test := unseen(dataset.valid, seen, covers, "valid"):
        measured_on = "valid"
    elif not data.teaching.seen.isdisjoint(train):
        measured_on = "holdout"
        train, test = _new_to_the_teacher(train, data.teaching.seen, holdout, seed, stratify)
    elif holdout and not _has_echo(train):
        measured_on = "holdout"
        train, test = _hold_out_among(train, can_measure, holdout, seed, stratify)
    else:
        measured_on = "holdout" if validation else CROSS_VALIDATION

    if validation and not validating:
        checked = _hold_out_among(train, lambda sample: not is_unchecked(sample), validation, seed, stratify)
        train, validating = checked if checked[1] else hold_out(train, validation, seed, stratify)
    measuring = filter(data.interpreter.only_measures, dataset.train)
    return Splits(train, validating, list(filter(can_measure, [*test, *measuring])), measured_on)


def _has_echo(train: Sequence[Sample]) -> bool:
    """Then the finished model can't be measured on any of them. `without_echo` scores them in another way."""
    if has_echo := any(map(is_unchecked, train)) and any(map(may_be_echoed, filter(can_measure, train))):
        notice(
            "No share is set aside for the headline, since the unchecked answers may give its labels away."
        )
    return has_echo


def _hold_out_among(
    samples: Sequence[Sample],
    may_be_held: Callable[[Sample], bool],
    share: float,
    seed: int,
    stratify: Stratify,
) -> tuple[list[Sample], list[Sample]]:
    """As `hold_out`. A sample that may not be held out is kept, and so is all of its group."""
    kept = {sample.group or sample for sample in filterfalse(may_be_held, samples)}
    free = [sample for sample in samples if (sample.group or sample) not in kept]
    held = hold_out(free, share, seed, stratify)[1]
    gone = set(held)
    return [sample for sample in samples if sample not in gone], held


def _new_to_the_teacher(
    train: Sequence[Sample], seen: Container[Sample], holdout: float | None, seed: int, stratify: Stratify
) -> tuple[list[Sample], list[Sample]]:
    """The samples to learn from, and those to measure on."""
    taught_groups = {sample.group or sample for sample in train if sample in seen}
    taught_groups |= {sample.group or sample for sample in filterfalse(can_measure, train)}
    new = [sample for sample in train if (sample.group or sample) not in taught_groups]
    # A class that only the new samples have must still be learnt, so it gives no more than the usual share.
    usual, known = holdout or _NEW_SHARE, set(map(stratify, set(train).difference(new)))
    novel_groups = {sample.group or sample for sample in new if stratify(sample) not in known}
    novel = [sample for sample in new if (sample.group or sample) in novel_groups]
    rest = [sample for sample in new if (sample.group or sample) not in novel_groups]
    share = usual * (len(train) - len(novel)) / max(1, len(rest))
    test = set(rest if share > 0.9 else hold_out(rest, share, seed, stratify)[1])
    test.update(hold_out(novel, usual, seed, stratify)[1] if novel else ())
    if len(new) < _FEWEST_NEW or not test:
        raise UsageError(
            "The teacher has learnt from these pictures, so none is left to measure its student. Give data with a "
            "`test` split, train the teacher with `--holdout 0.2`, or use a teacher whose backbone is frozen."
        )
    return [sample for sample in train if sample not in test], [sample for sample in train if sample in test]


def has_spare_valid(data: Data) -> bool:
    """Whether `test` can give the headline, so that `valid` is free to choose the epoch."""
    dataset, covers = data.dataset, data.interpreter.covers
    seen = data.survey.seen([*filter(covers, dataset.train), *dataset.valid])
    return bool(dataset.valid and unseen(dataset.test, seen, covers, quiet=True))


def unseen(
    samples: Sequence[Sample],
    seen: Container[Sample],
    covers: Callable[[Sample], bool],
    split: str | None = None,
    *,
    quiet: bool = False,
) -> list[Sample]:
    """The samples that are not `seen`, with a notice of the others. Empty if the task `covers` none of them."""
    kept = [sample for sample in samples if sample not in seen]
    if len(kept) < len(samples) and not quiet:
        notice(
            f"The model has seen {len(samples) - len(kept):,} of the {counted(len(samples), 'sample')}"
            f"{f' in `{split}`' if split else ''}, or a copy, a related picture or a member of the same group."
            f"{' The figures leave them out.' if kept else ''}"
        )
    return kept if any(map(covers, kept)) else []
