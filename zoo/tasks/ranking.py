"""Which of several models is best on the same samples, whatever their task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zoo.data.samples import Sample, Skipped
from zoo.data.sources.names import meaning
from zoo.tasks.marks import Mark, Score
from zoo.tasks.significance import sign_flip_p_value
from zoo.text import counted

SIGNIFICANCE = 0.05
_SMALLEST_SHOWN = 0.0001


class Contender(NamedTuple):
    """One model's results, before they are set against the others'."""

    model: str
    megabytes: float
    score: Score
    interval: tuple[float, float]
    marks: Sequence[Mark]
    """One for each of the samples that all models were scored on."""


@dataclass(frozen=True)
class Standing:
    """One model's results beside those of the leader, which is the first model with the top score."""

    model: str
    """Its path, as it was given."""
    score: Score
    interval: tuple[float, float]
    megabytes: float
    wins: int
    """The samples that it answers better than the leader does."""
    losses: int
    p_value: float | None
    """Of the leader's advantage over it, corrected for the number of models. None for the leader."""

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "score": self.score.as_dict()}


class Disagreement(NamedTuple):
    """A sample that the models answer differently."""

    path: str
    label: str | None
    answers: tuple[str, ...]
    """In the order of the models."""


class LeftOut(NamedTuple):
    """How many samples no model was scored on, because of at least one of them."""

    seen: int
    unknown_label: int
    unreadable: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranking:
    """What `zoo.compare` returns."""

    task: str
    models: Sequence[Standing]
    """In the order in which they were given."""
    disagreements: Sequence[Disagreement]
    """Those where the answers' merits lie furthest apart come first."""
    count: int
    groups: int
    """How many independent groups the samples make."""
    split: str
    left_out: LeftOut
    skipped: Sequence[Skipped] = ()
    notices: Sequence[str] = ()
    noun: str = "picture"
    """What messages call a sample."""

    @property
    def leader(self) -> Standing:
        """The model with the top score, which may owe it to chance."""
        return next(each for each in self.models if each.p_value is None)

    @property
    def p_value(self) -> float:
        """The leader must beat each other model, so this is the largest of their p-values."""
        return max(each.p_value for each in self.models if each.p_value is not None)

    @property
    def better(self) -> str | None:
        """The leader's path, or None if there is no clear difference."""
        return self.leader.model if self.p_value < SIGNIFICANCE else None

    @property
    def headline(self) -> str:
        others = [(each.model, each.p_value) for each in self.models if each.p_value is not None]
        close = [model for model, p_value in others if p_value >= SIGNIFICANCE]
        behind = [model for model, p_value in others if p_value < SIGNIFICANCE]
        p_value = p_value_text(self.p_value)
        evidence = f"on {counted(self.count, self.noun)} (p {'' if '<' in p_value else '= '}{p_value})"
        if self.better:
            return f"{self.better} is better than {_listed(behind)} {evidence}."
        text = f"There is no clear difference between {_listed([self.leader.model, *close])} {evidence}."
        return f"{text} {self.leader.model} is ahead of {_listed(behind)}." if behind else text

    def as_dict(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "models": [each.as_dict() for each in self.models],
            "better": self.better,
            "p_value": self.p_value,
            "headline": self.headline,
            "count": self.count,
            "groups": self.groups,
            "split": self.split,
            "left_out": self.left_out._asdict(),
            "disagreements": [each._asdict() for each in self.disagreements],
            "skipped": [{"path": item.path, "reason": item.reason} for item in self.skipped],
            "notices": list(self.notices),
        }

    def __repr__(self) -> str:
        return f"Ranking(better={self.better!r}, p_value={self.p_value:.3g}, count={self.count})"


def standings(contenders: Sequence[Contender], samples: Sequence[Sample]) -> list[Standing]:
    """Test the leader against each other model, with the samples' groups kept whole.

    Any model could have come first, so the one-sided p-values are multiplied by their number (Bonferroni). For two
    models that is the two-sided test. Having to beat all others takes no further correction, as in any
    intersection-union test.
    """
    merits = np.array([[mark.merit for mark in each.marks] for each in contenders], np.float64)
    parts = np.array(
        [[mark.merit if mark.part is None else mark.part for mark in each.marks] for each in contenders]
    )
    leader, groups = int(parts.sum(1).argmax()), [sample.group or sample for sample in samples]
    return [
        Standing(
            each.model,
            each.score,
            each.interval,
            each.megabytes,
            wins=int((lead < 0).sum()),
            losses=int((lead > 0).sum()),
            p_value=None
            if index == leader
            else min(1.0, len(contenders) * sign_flip_p_value(parts[leader] - parts[index], groups)),
        )
        for index, (each, lead) in enumerate(zip(contenders, merits[leader] - merits, strict=True))
    ]


def disagreements(contenders: Sequence[Contender], samples: Sequence[Sample]) -> list[Disagreement]:
    """Answers that two models merely spell differently are the same."""
    gaps = []
    for sample, *marks in zip(samples, *(each.marks for each in contenders), strict=True):
        answers, merits = tuple(mark.answer for mark in marks), [mark.merit for mark in marks]
        gap = max(merits) - min(merits)
        if gap or len(set(map(meaning, answers))) > 1:
            gaps.append((gap, Disagreement(sample.id, sample.label, answers)))
    return [disagreement for _, disagreement in sorted(gaps, key=lambda pair: -pair[0])]


def p_value_text(p_value: float) -> str:
    """With enough digits to show which side of `SIGNIFICANCE` it lies on."""
    if p_value < _SMALLEST_SHOWN:
        return f"< {_SMALLEST_SHOWN}"
    return f"{p_value:.4g}" if abs(p_value - SIGNIFICANCE) < 0.001 else f"{p_value:.2g}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
