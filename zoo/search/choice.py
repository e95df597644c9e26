"""Chooses among candidates by their held-out losses, and allows for that choice in the headline."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.data.audit.groups import sharing
from zoo.data.samples import Sample
from zoo.data.splits import folds
from zoo.tasks.evaluation import Evaluation
from zoo.tasks.results import CandidateRecord
from zoo.tasks.task import Task

Losses = Mapping[Sample, float]


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/field.py."""

    standard_errors: float = 1.3
    least_gain: float = 0.05
    """A clear win is by so many standard errors, and by this share of the loss."""


_TUNING = _Tuning()
_PARTS = 5


@dataclass(frozen=True)
class Trial:
    """What is remembered of a candidate that was tried."""

    record: CandidateRecord
    losses: Losses
    """Of its held-out samples. Empty if it was stopped early, and then it can't be chosen."""
    evaluation: Evaluation[Any] | None
    is_solved: bool = True
    """A solved head is the simpler kind, and is measured on all the samples."""
    repeats: int | None = None
    """The position of the trial that it repeats for more epochs. It need only not lose clearly to that one."""


def loss_ratio(challenger: Losses, holder: Losses) -> float:
    """On the samples that both held out."""
    shared = [sample for sample in challenger if sample in holder]
    return sum(challenger[sample] for sample in shared) / (
        sum(holder[sample] for sample in shared) or math.inf
    )


def is_ahead(challenger: Losses, holder: Losses) -> bool:
    """Clearly or not."""
    return wins_clearly(challenger, holder, errors=0)


def wins_clearly(
    challenger: Losses,
    holder: Losses,
    without: Collection[Sample] = (),
    *,
    errors: float = _TUNING.standard_errors,
) -> bool:
    """A paired comparison on the samples that both held out. A group's samples count as one.

    If one of them held out more, those show how lucky it was on the shared ones, and the gain is corrected for that
    (the regression estimator of survey sampling).
    """
    if not (shared := [sample for sample in challenger if sample in holder and sample not in without]):
        return False
    held, challenged = (np.array([own[sample] for sample in shared]) for own in (holder, challenger))
    wider, sign = (holder, 1) if len(holder) >= len(challenger) else (challenger, -1)
    usual = [loss for sample, loss in wider.items() if sample not in without]
    gains, luck, doubt = held - challenged, (held if sign > 0 else challenged) - np.mean(usual), 0.0
    if len(usual) > len(shared) and luck.var() > 0:
        slope = np.clip(sign * np.mean((luck - luck.mean()) * gains) / luck.var(), 0, 1)
        gains, doubt = gains - sign * slope * luck, slope * np.std(usual) * len(shared) / len(usual) ** 0.5
    sums = [gains[members].sum() for members in sharing(sample.group or sample for sample in shared)]
    return bool(gains.sum() > max(errors * math.hypot(*sums, doubt), _TUNING.least_gain * held.sum()))


def choose(trials: Sequence[Trial], without: Collection[Sample] = ()) -> int:
    """The winner's position. The first trial leads until another beats it clearly.

    Two kinds need only not lose clearly: a longer run of the leader, and a new best solved head against a leader
    that is not one.
    """
    leader = best_solved = 0
    for position, trial in enumerate(trials[1:], 1):
        if trial.is_solved and wins_clearly(trial.losses, trials[best_solved].losses, without):
            best_solved = position
        holder = trials[leader]
        is_favoured = trial.repeats == leader or (best_solved == position and not holder.is_solved)
        if wins_clearly(trial.losses, holder.losses, without) or (
            is_favoured and not wins_clearly(holder.losses, trial.losses, without)
        ):
            leader = position
    return leader


def stand_ins(trials: Sequence[Trial], winner: int, task: Task, seed: int) -> dict[Sample, Any]:
    """Answers that take the place of the winner's in a held-out headline, so that luck in winning does not raise it.

    The choice is cross-validated: each fifth of the samples is answered by the candidate that the other four choose.
    Between near equals that can come out worse than either. So a first trial that was beaten is the floor.
    """
    if len(trials) < 2:
        return {}
    samples = list(trials[winner].losses)
    parts, chosen = folds(samples, _PARTS, seed, task.stratum).tolist(), dict[Sample, int]()
    for number in set(parts):
        part = {sample for sample, own in zip(samples, parts, strict=True) if own == number}
        position = choose(trials, part)
        chosen |= {sample: position if sample in trials[position].losses else winner for sample in part}
    evaluations = {position: trial.evaluation for position, trial in enumerate(trials) if trial.evaluation}
    marks = {position: own.marks() for position, own in evaluations.items()}
    shared = [sample for sample in samples if sample in marks[0]]
    if winner and sum(marks[chosen[sample]][sample].merit - marks[0][sample].merit for sample in shared) < 0:
        chosen |= dict.fromkeys(shared, 0)
    return {
        answer.sample: answer
        for position, evaluation in evaluations.items()
        for answer in evaluation.answers
        if chosen.get(answer.sample) == position != winner
    }


def records(trials: Sequence[Trial], winner: int) -> list[CandidateRecord]:
    """Each trial's record, with its score on the samples that all of them held out."""
    shared = set.intersection(*(set(trial.losses) for trial in trials if trial.losses or trial is trials[0]))

    def scored(trial: Trial) -> CandidateRecord:
        if trial.evaluation is None:
            return trial.record
        answers = [answer for answer in trial.evaluation.answers if answer.sample in shared]
        return replace(
            trial.record, score=replace(trial.evaluation, answers=answers).score, count=len(answers)
        )

    return [replace(scored(trial), chosen=position == winner) for position, trial in enumerate(trials)]
