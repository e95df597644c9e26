"""Every figure that is reported about a model's numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Sample
from zoo.tasks.evaluation import Cell, Doubt, Evaluation, Table, Watched
from zoo.tasks.intervals import margin
from zoo.tasks.marks import Mark, Score
from zoo.text import number, percent, some

COVERAGE = 0.9
"""The share of true values that the interval is meant to hold."""
_NARROW = 0.3
"""An error is well measured if its interval is no wider than this share of it."""
_NAMED = 4


class ValueAnswer(NamedTuple):
    """Each array has a value for each column."""

    sample: Sample
    truth: NDArray[np.float64]
    value: NDArray[np.float32]
    low: NDArray[np.float32]
    high: NDArray[np.float32]
    unknown: bool


class ValueFigures(NamedTuple):
    mean_absolute_error: float
    baseline: float
    """The error of always guessing these samples' mean."""
    root_mean_squared_error: float
    r2: float | None
    """None if the true values are all equal."""
    coverage: float
    """The share of true values inside the interval."""
    mean_width: float


def _within(truth: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[np.bool_]:
    """At the precision of the file's outputs."""
    return (low <= truth.astype(np.float32)) & (truth.astype(np.float32) <= high)


@dataclass(frozen=True, repr=False)
class ValueEvaluation(Evaluation[ValueAnswer]):
    """With several columns, the score is the mean of their errors."""

    task: ClassVar[str] = "regression"

    def column(self, name: str) -> NDArray[np.float64]:
        """A field of the answers, with a row for each."""
        return np.array([getattr(answer, name) for answer in self.answers], np.float64).reshape(
            -1, len(self.labels)
        )

    @cached_property
    def errors(self) -> NDArray[np.float64]:
        return np.abs(self.column("value") - self.column("truth"))

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        return _within(*map(self.column, ("truth", "low", "high")))

    @property
    def score(self) -> Score:
        return Score("mean_absolute_error", float(self.errors.mean()) if self.count else None)

    @property
    def interval(self) -> tuple[float, float]:
        """It is even on a log scale, since errors are skewed."""
        if not (error := self.score.value):
            return 0, 0
        factor = float(np.exp(margin((self.errors.mean(1) - error) / self.count, self.groups) / error))
        return error / factor, error * factor

    @cached_property
    def per_column(self) -> dict[str, ValueFigures]:
        if not self.count:
            return {}
        truth, widths = self.column("truth"), self.column("high") - self.column("low")
        columns = zip(
            self.labels, self.errors.T, (truth - truth.mean(0)).T, self.inside.T, widths.T, strict=True
        )
        return {
            name: ValueFigures(
                float(errors.mean()),
                float(np.abs(offsets).mean()),
                float(np.sqrt(np.square(errors).mean())),
                float(1 - errors @ errors / (offsets @ offsets)) if offsets.any() else None,
                float(inside.mean()),
                float(width.mean()),
            )
            for name, errors, offsets, inside, width in columns
        }

    @property
    def baseline(self) -> float | None:
        return float(np.mean([own.baseline for own in self.per_column.values()])) if self.count else None

    @property
    def coverage(self) -> float | None:
        return float(self.inside.mean()) if self.count else None

    @cached_property
    def misses(self) -> list[ValueAnswer]:
        """All answers, beginning with the one that is furthest off, against its column's usual error."""
        if not self.count:
            return []
        relative = self.errors / (self.errors.mean(0) + 1e-30)
        return [self.answers[index] for index in np.argsort(-relative.max(1), kind="stable")]

    @cached_property
    def mistakes(self) -> list[ValueAnswer]:
        """The answers whose interval misses a true value."""
        return [answer for answer in self.misses if not _within(answer.truth, answer.low, answer.high).all()]

    def values_text(self, values: NDArray[Any]) -> str:
        named = zip(self.labels, map(number, values.tolist()), strict=True)
        return ", ".join(f"{name}: {text}" if self.labels[1:] else text for name, text in named)

    def figure_text(self) -> str:
        which = f"for {self.labels[0]}" if len(self.labels) == 1 else f"over {len(self.labels)} columns"
        return f"{self.score.text()} {which} on {self.samples_text}"

    def warning(self) -> str:
        poor = [name for name, own in self.per_column.items() if own.mean_absolute_error >= own.baseline > 0]
        return f"No better than always guessing the mean, for {some(poor)}." if poor else ""

    def expectation(self) -> str:
        sentences = [
            f"Expect {name} to be off by about {_rough(errors.mean())} on average, and by no more than "
            f"{_rough(np.quantile(errors, COVERAGE))} for nine in ten new {self.noun}s like these."
            for name, errors in zip(self.labels[:_NAMED], self.errors.T, strict=False)
        ]
        return " ".join(sentences)

    def doubt(self) -> Doubt:
        low, high = self.interval
        return super().doubt()._replace(times=(high - low) / (self.score.value or 1) / _NARROW)

    def answer_text(self, answer: ValueAnswer) -> str:
        return self.values_text(answer.value)

    @property
    def columns(self) -> list[str]:
        return [
            *(f"{kind}_{name}" for name in self.labels for kind in ("true", "answer", "low", "high")),
            "right",
        ]

    def cells(self, answer: ValueAnswer) -> list[Cell]:
        """An answer is right if its intervals hold the true values."""
        values = np.column_stack([answer.truth, answer.value, answer.low, answer.high])
        return [*values.ravel().tolist(), bool(_within(answer.truth, answer.low, answer.high).all())]

    def contrast(self, answer: ValueAnswer) -> tuple[str | None, str | None]:
        """Those of the well answered samples that lie nearest to its true values, and to its answer."""
        labels, truths = self._well_answered
        if not labels:
            return None, None
        scale = truths.std(0) + 1e-30
        own, said = (
            np.abs((truths - values) / scale).sum(1).argmin() for values in (answer.truth, answer.value)
        )
        return labels[own], labels[said]

    def exemplars(self) -> list[Sample]:
        return [answer.sample for answer in self._better_half]

    @property
    def _better_half(self) -> list[ValueAnswer]:
        return self.misses[: self.count // 2 : -1]

    @cached_property
    def _well_answered(self) -> tuple[list[str | None], NDArray[np.float64]]:
        answers = self._better_half
        return [answer.sample.label for answer in answers], np.array([answer.truth for answer in answers])

    def lines(self) -> list[str]:
        lines = [
            f"{name}: off by {number(own.mean_absolute_error)} on average, where always guessing the mean would be off "
            f"by {number(own.baseline)}. The {COVERAGE:.0%} interval holds {percent(own.coverage)} of the true values."
            for name, own in self.per_column.items()
        ]
        return lines + self._unknown_lines()

    def tables(self) -> list[Table]:
        rows = [
            (
                name,
                *map(number, f[:3]),
                "" if f.r2 is None else f"{f.r2:.3f}",
                percent(f.coverage),
                number(f.mean_width),
            )
            for name, f in self.per_column.items()
        ]
        return [
            Table(
                (
                    "column",
                    "mean error",
                    "guessing the mean",
                    "RMS error",
                    "R²",
                    "inside",
                    "interval's width",
                ),
                rows,
            )
        ]

    def marks(self) -> dict[Sample, Mark]:
        pairs = zip(self.answers, self.errors.mean(1).tolist(), strict=True)
        return {answer.sample: Mark(-error, self.values_text(answer.value)) for answer, error in pairs}

    def watched(self, max_loss: float) -> list[Watched]:
        """`max_loss` is a share of the error of guessing the mean."""
        coverage = Score("coverage", self.coverage)
        return [
            Watched(
                self.score, "the mean absolute error", max_loss * (self.baseline or self.score.value or 0), -1
            ),
            Watched(coverage, "the share inside the interval", max(0.015 + max_loss, 1 / self.count), 1),
            self._watched_unknown(max_loss),
        ]

    def figures(self) -> dict[str, Any]:
        per_column = {name: figures._asdict() for name, figures in self.per_column.items()}
        return {"baseline": self.baseline, "coverage": self.coverage, "per_column": per_column}


def _rough(value: float) -> str:
    """To two figures."""
    return number(float(f"{value:.2g}"))
