"""Every figure that is reported about a model's answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Sample
from zoo.tasks.evaluation import Cell, Epoch, Evaluation, Table, Watched, Weakness
from zoo.tasks.intervals import design_effect, interval
from zoo.tasks.marks import Mark, Score
from zoo.text import counted, in_a_hundred, percent, some, span

_MATRIX_CLASSES, _WORST = 12, 10
_BINS = 15
_LARGEST_MATRIX = 256
"""Past so many classes, `as_dict` has only the pairs that were confused."""


def confusion_matrix(targets: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """A row for each true class, and a column for each predicted one."""
    return np.bincount(targets * classes + predicted, minlength=classes**2).reshape(classes, classes)


class ClassAnswer(NamedTuple):
    """What a model said of one sample."""

    sample: Sample
    target: int
    """The index of the sample's class, or -1 if it has none of the model's."""
    predicted: int
    confidence: float
    target_probability: float
    rank: int
    """How many classes came before the sample's own."""
    unknown: bool

    @classmethod
    def of(cls, sample: Sample, target: int, probabilities: NDArray[Any], unknown: bool) -> "ClassAnswer":
        best = int(probabilities.argmax())
        own = float(probabilities[target]) if target >= 0 else 0.0
        rank = int((probabilities > own).sum() + (probabilities[: max(target, 0)] == own).sum())
        return cls(sample, target, best, float(probabilities[best]), own, rank, bool(unknown))


class ClassFigures(NamedTuple):
    precision: float
    recall: float | None
    """Like `f1`, None for a class that has no sample."""
    f1: float | None
    support: int
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]


def class_figures(confusion: NDArray[np.int64], effect: float = 1) -> list[ClassFigures]:
    totals = np.stack([confusion.diagonal(), confusion.sum(0), confusion.sum(1)], 1).tolist()
    return [
        ClassFigures(
            precision=right / max(named, 1),
            recall=right / support if support else None,
            f1=2 * right / (named + support) if support else None,
            support=support,
            precision_interval=interval(right / effect, named / effect),
            recall_interval=interval(right / effect, support / effect),
        )
        for right, named, support in totals
    ]


def accuracy_of(confusion: NDArray[np.int64]) -> float:
    return int(confusion.trace()) / int(confusion.sum())


def mean_figures(confusion: NDArray[np.int64]) -> dict[str, float]:
    """Precision, recall and F1, each the mean over the classes that occur."""
    present = [figures[:3] for figures in class_figures(confusion) if figures.support]
    return dict(zip(ClassFigures._fields, np.array(present, float).mean(0).tolist(), strict=False))


def worst_pairs(confusion: NDArray[np.int64]) -> list[tuple[int, int]]:
    """The true and the predicted class of each kind of mistake, commonest first."""
    pairs = [(row, column) for row, column in np.argwhere(confusion).tolist() if row != column]
    return sorted(pairs, key=lambda pair: -confusion[pair])


class Confusion(NamedTuple):
    label: str
    predicted: str
    times: int


class Bin(NamedTuple):
    """The answers whose confidence lies in one range."""

    confidence: float
    accuracy: float
    answers: int


@dataclass(frozen=True, repr=False)
class ClassEvaluation(Evaluation[ClassAnswer]):
    """Accuracy is scored on the best guess, whatever `unknown` says. Strays count only in `strays_caught`."""

    task: ClassVar[str] = "classification"

    @property
    def classes(self) -> Sequence[str]:
        return self.labels

    @cached_property
    def scored(self) -> list[ClassAnswer]:
        return [answer for answer in self.answers if answer.target >= 0]

    @cached_property
    def strays(self) -> list[ClassAnswer]:
        return [answer for answer in self.answers if answer.target < 0]

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        return confusion_matrix(self._column("target"), self._column("predicted"), len(self.classes))

    @property
    def accuracy(self) -> float | None:
        """None if nothing could be scored."""
        return self._share(answer.rank == 0 for answer in self.scored)

    @property
    def score(self) -> Score:
        return Score("accuracy", self.accuracy)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, widened where related samples are right or wrong together."""
        return interval(int(self.confusion.trace()) / self._effect, self.count / self._effect)

    @cached_property
    def _effect(self) -> float:
        return design_effect([answer.rank == 0 for answer in self.scored], self.groups)

    @property
    def unmeasured(self) -> list[str]:
        """The classes that no sample was scored for."""
        return [name for name, figures in self.per_class.items() if not figures.support]

    @property
    def top5(self) -> float | None:
        return self._share(answer.rank < 5 for answer in self.scored)

    @property
    def balanced_accuracy(self) -> float | None:
        """The classes' mean recall. None unless all of them were measured."""
        return None if self.unmeasured else mean_figures(self.confusion)["recall"]

    @property
    def baseline(self) -> float | None:
        """The accuracy of always naming the commonest class."""
        return int(self.confusion.sum(1).max()) / self.count if self.count else None

    @property
    def confidence(self) -> float | None:
        """The mean, over the samples of known classes."""
        return self._share(answer.confidence for answer in self.scored)

    @property
    def strays_caught(self) -> int:
        return sum(answer.unknown for answer in self.strays)

    @cached_property
    def per_class(self) -> dict[str, ClassFigures]:
        return dict(zip(self.classes, class_figures(self.confusion, self._effect), strict=True))

    @cached_property
    def confusions(self) -> list[Confusion]:
        """The pairs of classes that were mixed up, worst first."""
        pairs = worst_pairs(self.confusion)
        return [Confusion(self.classes[r], self.classes[c], int(self.confusion[r, c])) for r, c in pairs]

    @cached_property
    def taken_for(self) -> dict[str, Confusion]:
        """The commonest mistake of each class that has any."""
        return {pair.label: pair for pair in reversed(self.confusions)}

    @property
    def supports(self) -> dict[str, int]:
        return {name: figures.support for name, figures in self.per_class.items()}

    @cached_property
    def mistakes(self) -> list[ClassAnswer]:
        """The wrong answers, beginning with those that gave the sample's own label the least chance."""
        wrong = [answer for answer in self.scored if answer.rank]
        return sorted(wrong, key=lambda answer: answer.target_probability / answer.confidence)

    @cached_property
    def reliability(self) -> list[Bin]:
        confidence = np.array([answer.confidence for answer in self.scored])
        right = self._column("rank") == 0
        bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
        members = (bins == index for index in np.unique(bins))
        return [Bin(float(confidence[m].mean()), float(right[m].mean()), int(m.sum())) for m in members]

    @property
    def calibration_error(self) -> float | None:
        """The expected gap between confidence and accuracy, over 15 equal ranges of confidence."""
        gaps = sum(abs(part.confidence - part.accuracy) * part.answers for part in self.reliability)
        return gaps / self.count if self.count else None

    def figure_text(self) -> str:
        return f"{self.score.text()}: right on {self.count - len(self.mistakes):,} of {self.samples_text}"

    def warning(self) -> str:
        # Of a single class, naming the commonest is no rival.
        is_worse = (self.accuracy or 0) < (baseline := self.baseline or 0) < 1
        return f"Worse than always naming the commonest class ({percent(baseline)})." if is_worse else ""

    def caveats(self) -> list[str]:
        sentences = [f"Not measured: {some(self.unmeasured)}."] if self.unmeasured else []
        if self.one_scene:
            sentences.append(
                f"Nearly all pictures of {some(self.one_scene)} show one scene, so other scenes may give less."
            )
        return sentences

    def expectation(self) -> str:
        text = f"Expect the right class for {in_a_hundred(self.interval)} of every 100 new {self.noun}s like these."
        if self.interval[0] <= (self.baseline or 0) < 1 and not self.warning():
            text += " Always naming the commonest class could do as well."
        if weak := self.weaknesses():
            text += f" Expect fewer for {some([each.label for each in weak], 3)}."
        return text

    def weaknesses(self) -> list[Weakness]:
        """A single mistake makes no class weak."""
        weak = []
        for name, own in self.per_class.items():
            right = round((own.recall or 0) * own.support)
            others = (self.count - len(self.mistakes) - right) / max(1, self.count - own.support)
            if own.support - right > 1 and own.recall_interval[1] < others:
                text = f"{right:,} of {own.support:,} right, most often taken for {self.taken_for[name].predicted}"
                weak.append((own.recall_interval[1], Weakness(name, text)))
        return [weakness for _, weakness in sorted(weak)]

    def answer_text(self, answer: ClassAnswer) -> str:
        return self.labels[answer.predicted]

    def confidence_in(self, answer: ClassAnswer) -> float:
        return answer.confidence

    @property
    def columns(self) -> list[str]:
        return ["label", "answer", "right", "confidence"]

    def cells(self, answer: ClassAnswer) -> list[Cell]:
        """A stray's answer is right if it is "unknown"."""
        is_right = answer.rank == 0 if answer.target >= 0 else answer.unknown
        return [answer.sample.label or "", self.answer_text(answer), is_right, answer.confidence]

    def lines(self) -> list[str]:
        lines, unknown = [], []
        if self.baseline is not None and self.flagged is not None:
            shown = {
                "balanced accuracy": self.balanced_accuracy,
                "top-5": self.top5 if self.labels[5:] else None,
            }
            beside = ", ".join(
                f"{name} {percent(share)}" for name, share in shown.items() if share is not None
            )
            baseline = f"Always naming the commonest class would give {percent(self.baseline)}."
            lines.append(f"{beside.capitalize()}. {baseline}" if beside else baseline)
            unknown.append(f"{percent(self.flagged)} of the samples of known classes")
        if self.strays:
            unknown.append(f"{self.strays_caught:,} of {counted(len(self.strays), 'stray')}")
        return [*lines, f"Called unknown: {', and '.join(unknown)}."] if unknown else lines

    def tables(self) -> list[Table]:
        rows = [
            (name, percent(f.precision), percent(f.recall), span(f.recall_interval), percent(f.f1), f.support)
            for name, f in self.per_class.items()
            if f.recall is not None and f.f1 is not None
        ]
        tables = [Table(("class", "precision", "recall", "recall's 95% interval", "F1", "count"), rows)]
        if len(self.labels) <= _MATRIX_CLASSES:
            matrix = [[name, *row] for name, row in zip(self.labels, self.confusion, strict=True)]
            tables.append(Table(("true \\ predicted", *self.labels), matrix))
        elif self.confusions:
            tables.append(
                Table(("worst confusions: true", "predicted", "times"), self.confusions[:_WORST], 2)
            )
        return tables

    def marks(self) -> dict[Sample, Mark]:
        return {
            answer.sample: Mark(float(answer.rank == 0), self.labels[answer.predicted])
            for answer in self.scored
        }

    def watched(self, max_loss: float) -> list[Watched]:
        strays = max(len(self.strays), 1)
        caught = Score("strays_caught", self.strays_caught / strays)
        return [
            Watched(self.score, "accuracy", max_loss, 1),
            Watched(Score("confidence", self.confidence), "mean confidence", 0.015 + max_loss),
            self._watched_unknown(max_loss),
            Watched(caught, "strays caught", max(0.015 + max_loss, 1 / strays), 1),
        ]

    def figures(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "top5": self.top5,
            "balanced_accuracy": self.balanced_accuracy,
            "baseline": self.baseline,
            "calibration_error": self.calibration_error,
            "strays": {"count": len(self.strays), "caught": self.strays_caught},
            "per_class": {name: figures._asdict() for name, figures in self.per_class.items()},
            "taken_for": {name: pair.predicted for name, pair in self.taken_for.items()},
            "unmeasured": self.unmeasured,
            "one_scene": list(self.one_scene),
            "confusion": self.confusion.tolist() if len(self.classes) <= _LARGEST_MATRIX else None,
            "confusions": [pair._asdict() for pair in self.confusions],
        }

    def _column(self, name: str) -> NDArray[np.int64]:
        return np.array([getattr(answer, name) for answer in self.scored], np.int64)

    def _share(self, hits: Iterable[float]) -> float | None:
        return sum(hits) / self.count if self.count else None


@dataclass(frozen=True)
class ClassEpoch(Epoch):
    train_accuracy: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    """Like `recall` and `f1`, the mean over the classes."""
    recall: float | None = None
    f1: float | None = None
    confusion: Sequence[Sequence[int]] | None = None
    """Kept for up to 20 classes."""
    step_accuracies: Sequence[float] = ()

    def validation_text(self) -> str:
        figures = {
            "accuracy": self.accuracy,
            "precision": self.precision,
            "recall": self.recall,
            "F1": self.f1,
        }
        return ", ".join(f"{name} {share:.1%}" for name, share in figures.items())
