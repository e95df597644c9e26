"""Every figure that is reported about a model's tags."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import NO_TAGS, Sample
from zoo.tasks.evaluation import Cell, Evaluation, Table, Watched, Weakness
from zoo.tasks.intervals import design_effect, interval, margin, share_interval
from zoo.tasks.marks import Mark, Score
from zoo.text import in_a_hundred, percent, some, span

_BINS = 10
_BEHIND = 0.05
"""A tag is weak if its average precision is this far below the mean."""


class TagAnswer(NamedTuple):
    """Each array has a value for each tag."""

    sample: Sample
    truth: NDArray[np.bool_]
    probabilities: NDArray[np.float32]
    present: NDArray[np.bool_]
    unknown: bool


class TagFigures(NamedTuple):
    average_precision: float | None
    """Like `recall`, None for a tag that no sample has."""
    precision: float | None
    """None for a tag that was never given."""
    recall: float | None
    support: int
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]


def average_precision(truth: NDArray[np.bool_], scores: NDArray[Any]) -> tuple[float, NDArray[np.float64]]:
    """The mean of the precisions at the samples that have the tag, and each sample's influence on it."""
    positives = np.sort(scores[truth])
    ranks = len(scores) - np.searchsorted(np.sort(scores), positives)
    precisions = (len(positives) - np.searchsorted(positives, positives)) / ranks
    behind = np.searchsorted(positives, scores, side="right")
    as_right, as_wrong = (np.r_[0, np.cumsum((own - precisions) / ranks)][behind] for own in (1, 0))
    influences = np.where(truth, as_right + precisions[behind - 1] - precisions.mean(), as_wrong)
    return float(precisions.mean()), influences / len(positives)


def mean_average_precision(truth: NDArray[np.bool_], scores: NDArray[Any]) -> Score:
    """Over the tags that occur. Both arrays have a row for each sample."""
    own = [
        average_precision(has, given)[0] for has, given in zip(truth.T, scores.T, strict=True) if has.any()
    ]
    return Score("mean_average_precision", fmean(own) if own else None)


@dataclass(frozen=True, repr=False)
class TagEvaluation(Evaluation[TagAnswer]):
    task: ClassVar[str] = "multilabel"

    @cached_property
    def truth(self) -> NDArray[np.bool_]:
        return self._column("truth", np.bool_)

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        return self._column("probabilities", np.float32)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return self._column("present", np.bool_)

    @cached_property
    def score(self) -> Score:
        return mean_average_precision(self.truth, self.probabilities)

    @property
    def interval(self) -> tuple[float, float]:
        if self.score.value is None:
            return 0, 1
        return share_interval(self.score.value, margin(self._influences, self.groups), int(self.truth.sum()))

    @property
    def baseline(self) -> float | None:
        """The score of a guess, which is the tags' mean share of the samples."""
        return mean_average_precision(self.truth, np.zeros(self.truth.shape)).value

    @property
    def exact(self) -> float | None:
        """The share of samples whose tags are all right."""
        return float((self.truth == self.present).all(1).mean()) if self.count else None

    @cached_property
    def per_label(self) -> dict[str, TagFigures]:
        effect, figures = self._effect, {}
        for label, has, given, chances in zip(
            self.labels, self.truth.T, self.present.T, self.probabilities.T, strict=True
        ):
            right, named, support = int((has & given).sum()), int(given.sum()), int(has.sum())
            figures[label] = TagFigures(
                average_precision(has, chances)[0] if support else None,
                right / named if named else None,
                right / support if support else None,
                support,
                interval(right / effect, named / effect),
                interval(right / effect, support / effect),
            )
        return figures

    @property
    def unmeasured(self) -> list[str]:
        return [label for label, figures in self.per_label.items() if not figures.support]

    @property
    def supports(self) -> dict[str, int]:
        return {label: figures.support for label, figures in self.per_label.items()}

    @cached_property
    def taken_for(self) -> dict[str, tuple[str, int]]:
        """For each tag, the wrong one that was most often given where it was missed, or none, and how often."""
        missed, added = self.truth & ~self.present, self.present & ~self.truth
        instead, names = np.column_stack([added, ~added.any(1)]), [*self.labels, NO_TAGS]
        times = missed.T.astype(np.float32) @ instead.astype(np.float32)
        return {
            label: (names[row.argmax()], int(row.max()))
            for label, row in zip(self.labels, times, strict=True)
            if row.any()
        }

    @cached_property
    def reliability(self) -> list[tuple[float, float, int]]:
        """For each tenth of probability, over all tags: its mean, the share that is true, and the number of answers."""
        bins = np.minimum((self.probabilities * _BINS).astype(int), _BINS - 1)
        members = (bins == index for index in np.unique(bins))
        return [
            (float(self.probabilities[m].mean()), float(self.truth[m].mean()), int(m.sum())) for m in members
        ]

    @property
    def calibration_error(self) -> float | None:
        gaps = sum(abs(chance - share) * count for chance, share, count in self.reliability)
        return gaps / self.truth.size if self.count else None

    @cached_property
    def mistakes(self) -> list[TagAnswer]:
        """The answers with a wrong tag, the surest first."""
        wrong = [answer for answer in self.answers if (answer.truth != answer.present).any()]
        return sorted(wrong, key=lambda answer: -np.abs(answer.probabilities - answer.truth).max())

    def tags_text(self, mask: NDArray[np.bool_]) -> str:
        return "; ".join(compress(self.labels, mask)) or NO_TAGS

    @property
    def headline(self) -> str:
        """Samples that have no tag measure only false alarms."""
        if self.score.value is not None or self.exact is None:
            return super().headline
        return (
            f"False alarms: {percent(1 - self.exact)} of {self.samples_text} got a tag. None of them has one "
            "of the model's, so there is no mean average precision."
        )

    def warning(self) -> str:
        baseline = self.baseline or 0
        return f"No better than guessing ({percent(baseline)})." if self.interval[0] <= baseline < 1 else ""

    def caveats(self) -> list[str]:
        return [f"Not measured: {some(self.unmeasured)}."] if self.unmeasured else []

    def expectation(self) -> str:
        count = self.count / self._effect
        right = in_a_hundred(interval((self.exact or 0) * count, count))
        text = f"Expect every tag to be right for {right} of every 100 new {self.noun}s like these."
        hits, apply, given = (int(own.sum()) for own in (self.truth & self.present, self.truth, self.present))
        if apply and given:
            text += (
                f" About {hits / apply:.0%} of the tags that apply are found, and {hits / given:.0%} of those "
                "given are right."
            )
        return text

    def weaknesses(self) -> list[Weakness]:
        weak = []
        for label, own, has, given in zip(
            self.labels, self.per_label.values(), self.truth.T, self.present.T, strict=True
        ):
            found, added = int((has & given).sum()), int((given & ~has).sum())
            is_behind = own.support and (own.average_precision or 0) < (self.score.value or 0) - _BEHIND
            if is_behind and own.support - found + added > 1:
                text = f"found in {found:,} of {own.support:,}, and wrongly given to {added:,}"
                weak.append((own.average_precision, Weakness(label, text)))
        return [weakness for _, weakness in sorted(weak)]

    def answer_text(self, answer: TagAnswer) -> str:
        return self.tags_text(answer.present)

    @property
    def columns(self) -> list[str]:
        return [
            "labels",
            "answer",
            "missed",
            "added",
            "right",
            *(f"probability_{tag}" for tag in self.labels),
        ]

    def cells(self, answer: TagAnswer) -> list[Cell]:
        masks = answer.present, answer.truth & ~answer.present, answer.present & ~answer.truth
        return [
            ";".join(sorted(answer.sample.names)),
            *(";".join(compress(self.labels, mask)) for mask in masks),
            bool((answer.truth == answer.present).all()),
            *answer.probabilities.tolist(),
        ]

    def lines(self) -> list[str]:
        if self.baseline is None or self.exact is None:
            return self._unknown_lines()
        exact = f"All tags are right for {percent(self.exact)} of the {self.noun}s."
        return [f"Guessing would give {percent(self.baseline)}. {exact}", *self._unknown_lines()]

    def tables(self) -> list[Table]:
        def shown(share: float | None) -> str:
            return "" if share is None else percent(share)

        rows = [
            (label, *map(shown, f[:3]), span(f.recall_interval), f.support)
            for label, f in self.per_label.items()
            if f.support
        ]
        header = ("tag", "average precision", "precision", "recall", "recall's 95% interval", "count")
        return [Table(header, rows)] if rows else []

    def marks(self) -> dict[Sample, Mark]:
        parts = (self._influences + (self.score.value or 0) / max(1, self.count)).tolist()
        return {
            answer.sample: Mark(
                -float((answer.truth != answer.present).sum()), self.tags_text(answer.present), part
            )
            for answer, part in zip(self.answers, parts, strict=True)
        }

    def watched(self, max_loss: float) -> list[Watched]:
        exact = Score("exact", self.exact)
        return [
            Watched(self.score, "mean average precision", max_loss, 1),
            Watched(exact, "the share with all tags right", max(0.015 + max_loss, 1 / self.count), 1),
            self._watched_unknown(max_loss),
        ]

    def figures(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline,
            "exact": self.exact,
            "calibration_error": self.calibration_error,
            "per_label": {label: figures._asdict() for label, figures in self.per_label.items()},
            "taken_for": {label: other for label, (other, _) in self.taken_for.items()},
            "unmeasured": self.unmeasured,
        }

    @cached_property
    def _effect(self) -> float:
        return design_effect((self.truth == self.present).all(1).tolist(), self.groups)

    @cached_property
    def _influences(self) -> NDArray[np.float64]:
        pairs = zip(self.truth.T, self.probabilities.T, strict=True)
        own = [average_precision(has, given)[1] for has, given in pairs if has.any()]
        return np.mean(own, 0) if own else np.zeros(self.count)

    def _column(self, name: str, dtype: type[np.generic]) -> NDArray[Any]:
        return np.array([getattr(answer, name) for answer in self.answers], dtype).reshape(
            -1, len(self.labels)
        )
