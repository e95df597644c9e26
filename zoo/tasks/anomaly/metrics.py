"""Every figure that is reported about a model that finds anomalies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Sample
from zoo.tasks.evaluation import Cell, Doubt, Evaluation, Table, Watched
from zoo.tasks.intervals import design_effect, interval, margin, share_interval
from zoo.tasks.marks import Mark, Score
from zoo.text import counted, in_a_hundred, percent, span

_NARROW = 0.2
"""The share of defects caught, or of false alarms, is well measured if its interval is no wider than this."""


class AnomalyAnswer(NamedTuple):
    sample: Sample
    is_defect: bool
    score: float
    anomalous: bool
    map: NDArray[np.float16]
    located: bool | None = None
    """Whether the map's peak is on or beside the defect. None without a mask."""
    unknown: bool = False


class Rate(NamedTuple):
    """How many of some pictures were called anomalous."""

    flagged: int
    pictures: int
    interval: tuple[float, float]

    @classmethod
    def of(cls, answers: Sequence[AnomalyAnswer]) -> "Rate":
        flags = [answer.anomalous for answer in answers]
        effect = design_effect(flags, [answer.sample.group or answer.sample for answer in answers])
        return cls(sum(flags), len(flags), interval(sum(flags) / effect, len(flags) / effect))

    @property
    def share(self) -> float | None:
        return self.flagged / self.pictures if self.pictures else None

    def as_dict(self) -> dict[str, Any]:
        return {"share": self.share, **self._asdict()}


@dataclass(frozen=True, repr=False)
class AnomalyEvaluation(Evaluation[AnomalyAnswer]):
    """`labels` are the classes of good pictures. The score needs both good pictures and defects."""

    task: ClassVar[str] = "anomaly"

    stated: float = field(kw_only=True)
    """The share of false alarms that the threshold was set for."""

    @cached_property
    def good(self) -> list[AnomalyAnswer]:
        """The strangest first."""
        return sorted(
            (answer for answer in self.answers if not answer.is_defect), key=lambda each: -each.score
        )

    @cached_property
    def defects(self) -> list[AnomalyAnswer]:
        """The least strange first."""
        return sorted((answer for answer in self.answers if answer.is_defect), key=lambda each: each.score)

    @property
    def score(self) -> Score:
        return Score("auroc", self._ranking[0] if self.good and self.defects else None)

    @property
    def interval(self) -> tuple[float, float]:
        if self.score.value is None:
            return 0, 1
        good, defects = len(self.good), len(self.defects)
        most = min(good * defects, 3 * min(good, defects))
        return share_interval(self.score.value, margin(self._ranking[1], self.groups), most)

    @property
    def flagged(self) -> None:
        """Such a model has no `unknown`."""

    @cached_property
    def false_alarms(self) -> Rate:
        return Rate.of(self.good)

    @cached_property
    def caught(self) -> Rate:
        return Rate.of(self.defects)

    @cached_property
    def kinds(self) -> dict[str, list[AnomalyAnswer]]:
        """The answers for each class, with the good ones first."""
        kinds = defaultdict(list)
        for answer in (*self.good, *sorted(self.defects, key=lambda each: each.sample.label or "")):
            kinds[answer.sample.label or ""].append(answer)
        return dict(kinds)

    @property
    def located(self) -> float | None:
        """The share of the defects with masks that have the map's peak on or beside them."""
        known = [answer.located for answer in self.defects if answer.located is not None]
        return fmean(known) if known else None

    @property
    def headline(self) -> str:
        if self.score.value is not None or not self.count:
            return super().headline
        if self.seen:
            return (
                f"The model was made from these pictures, so this says nothing of new ones. {self.lines()[0]}"
            )
        return f"With no {'defects' if self.good else 'good pictures'} to measure on, there is no AUROC."

    def figure_text(self) -> str:
        return f"{self.score.text()} on {self.samples_text}, {len(self.defects):,} of them with defects"

    def warning(self) -> str:
        return (
            "No better than guessing (50%)."
            if self.interval[0] <= 0.5 and (self.score.value or 0) < 0.7
            else ""
        )

    def expectation(self) -> str:
        alarms = (
            f"Expect a false alarm for {in_a_hundred(self.false_alarms.interval)} of every 100 good pictures."
        )
        caught = f"Expect {in_a_hundred(self.caught.interval)} of every 100 defects like these to be caught."
        return " ".join(
            [
                caught if self.defects else "How many defects it catches is not known.",
                alarms if self.good else "How many false alarms it gives is not known.",
            ]
        )

    def doubt(self) -> Doubt:
        rates = {"defects caught": self.caught.interval, "false alarms": self.false_alarms.interval}
        name, (low, high) = max(rates.items(), key=lambda item: item[1][1] - item[1][0])
        return Doubt(
            (high - low) / _NARROW, f"the share of {name} could be anywhere from {span((low, high))}"
        )

    @cached_property
    def mistakes(self) -> list[AnomalyAnswer]:
        """The defects that were missed, and then the false alarms."""
        return [answer for answer in (*self.defects, *self.good) if answer.anomalous != answer.is_defect]

    def answer_text(self, answer: AnomalyAnswer) -> str:
        return "anomalous" if answer.anomalous else "normal"

    @property
    def columns(self) -> list[str]:
        return ["label", "answer", "right", "score"]

    def cells(self, answer: AnomalyAnswer) -> list[Cell]:
        return [
            answer.sample.label or "",
            self.answer_text(answer),
            answer.anomalous == answer.is_defect,
            answer.score,
        ]

    def exemplars(self) -> list[Sample]:
        return [a.sample for a in reversed([*self.defects, *self.good]) if a.anomalous == a.is_defect]

    def contrast(self, answer: AnomalyAnswer) -> tuple[str | None, str | None]:
        """A defect stands beside a good picture, and a good picture beside the plainest defect."""
        others = self.good if answer.is_defect else self.defects
        return answer.sample.label, others[-1].sample.label if others else None

    def lines(self) -> list[str]:
        lines, alarms, caught = [], self.false_alarms, self.caught
        if alarms.share is not None:
            lines.append(
                f"False alarms: {alarms.flagged:,} of {counted(alarms.pictures, 'good picture')} "
                f"({percent(alarms.share)}), where the threshold is set for {percent(self.stated)}."
            )
        if caught.share is not None:
            lines.append(
                f"Caught: {caught.flagged:,} of {counted(caught.pictures, 'defect')} ({percent(caught.share)})."
            )
        if self.located is not None:
            lines.append(
                f"The map's peak is on or beside {percent(self.located)} of the defects that have masks."
            )
        return lines

    def tables(self) -> list[Table]:
        rates = {kind: Rate.of(own) for kind, own in self.kinds.items()}
        rows = [
            (kind, percent(rate.share or 0), span(rate.interval), rate.pictures)
            for kind, rate in rates.items()
        ]
        return [Table(("class", "called anomalous", "95% interval", "count"), rows)]

    def marks(self) -> dict[Sample, Mark]:
        """With only one kind of picture, the verdicts are all that can be compared."""
        auroc = self.score.value
        parts = [None] * self.count if auroc is None else (self._ranking[1] + auroc / self.count).tolist()
        return {
            answer.sample: Mark(
                float(answer.anomalous == answer.is_defect),
                self.answer_text(answer),
                part,
            )
            for answer, part in zip(self.answers, parts, strict=True)
        }

    def watched(self, max_loss: float) -> list[Watched]:
        alarms, caught = self.false_alarms, self.caught
        mean = Score("mean_score", fmean(answer.score for answer in self.good) if self.good else None)
        return [
            Watched(self.score, "AUROC", max_loss, 1),
            Watched(
                Score("false_alarms", alarms.share),
                "the share of false alarms",
                max(0.015 + max_loss, 1 / max(1, alarms.pictures)),
                -1,
            ),
            Watched(
                Score("caught", caught.share),
                "the share of defects caught",
                max(0.015 + max_loss, 1 / max(1, caught.pictures)),
                1,
            ),
            Watched(mean, "good pictures' score, against the threshold", 0.025 + max_loss),
        ]

    def figures(self) -> dict[str, Any]:
        return {
            "false_alarms": self.false_alarms.as_dict() | {"stated": self.stated},
            "caught": self.caught.as_dict(),
            "located": self.located,
            "per_class": {kind: Rate.of(own).as_dict() for kind, own in self.kinds.items()},
        }

    @cached_property
    def _ranking(self) -> tuple[float, NDArray[np.float64]]:
        """The area under the ROC curve, and each sample's influence on it (DeLong and others, 1988)."""
        scores = np.array([answer.score for answer in self.answers])
        is_defect, placed = np.array([answer.is_defect for answer in self.answers]), np.empty(self.count)
        for own in (is_defect, ~is_defect):
            others = np.sort(scores[~own])
            below = np.searchsorted(others, scores[own], "left") + np.searchsorted(
                others, scores[own], "right"
            )
            placed[own] = below / (2 * len(others))
        right = np.where(is_defect, placed, 1 - placed)
        area = float(right[is_defect].mean())
        return area, (right - area) / np.where(is_defect, len(self.defects), len(self.good))
