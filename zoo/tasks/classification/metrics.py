"""Every figure that is reported about a model's answers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Sample, Skipped
from zoo.tasks.marks import Score

_Z_95 = 1.959964
_BINS = 15
_LARGEST_MATRIX = 256
"""Past so many classes, `as_dict` has only the pairs that were confused."""
_PRIOR_WEIGHT = 2
"""Until the answers show otherwise, those of one group are taken to be right or wrong together."""


def interval(right: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    if not count:
        return 0.0, 1.0
    centre = (right + _Z_95**2 / 2) / (count + _Z_95**2)
    half = _Z_95 * (right * (count - right) / count + _Z_95**2 / 4) ** 0.5 / (count + _Z_95**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def design_effect(hits: Sequence[bool], groups: Sequence[Hashable]) -> float:
    """How many answers are worth one independent one, given that those of a group tend to agree (Kish, 1965)."""
    sizes, excess = Counter(groups), defaultdict[Hashable, float](float)
    if len(sizes) == len(hits):
        return 1
    share = sum(hits) / len(hits)
    for hit, group in zip(hits, groups, strict=True):
        excess[group] += hit - share
    most = sum(size**2 for size in sizes.values()) / len(hits)
    clustered = sum(value**2 for value in excess.values()) + _PRIOR_WEIGHT * most
    return max(1, clustered / (len(hits) * share * (1 - share) + _PRIOR_WEIGHT))


def confusion_matrix(targets: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """A row for each true class, and a column for each predicted one."""
    return np.bincount(targets * classes + predicted, minlength=classes**2).reshape(classes, classes)


class Answer(NamedTuple):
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
    def of(cls, sample: Sample, target: int, probabilities: NDArray[Any], unknown: bool) -> "Answer":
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
class Evaluation:
    """Accuracy is scored on the best guess, whatever `unknown` says. Strays count only in `strays_caught`."""

    classes: Sequence[str]
    answers: Sequence[Answer]
    skipped: Sequence[Skipped] = ()
    """Files that could not be scored."""
    provider: str | None = None
    """The onnxruntime provider that gave the answers. None for cross-validation."""
    split: str = field(default="", kw_only=True)
    """Where the samples came from: test, valid, train, all, holdout or cross-validation."""
    seen: bool = field(default=False, kw_only=True)
    """True if the model learnt from these samples, so that the figures say nothing of new ones."""
    one_scene: Sequence[str] = field(default=(), kw_only=True)
    """The classes whose pictures nearly all show one scene, or come from one run of shots."""
    notices: Sequence[str] = field(default=(), kw_only=True)
    noun: str = field(default="picture", kw_only=True)
    """What the headline calls a sample."""

    @cached_property
    def scored(self) -> list[Answer]:
        return [answer for answer in self.answers if answer.target >= 0]

    @cached_property
    def strays(self) -> list[Answer]:
        return [answer for answer in self.answers if answer.target < 0]

    @property
    def count(self) -> int:
        return len(self.scored)

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        return confusion_matrix(self._column("target"), self._column("predicted"), len(self.classes))

    @property
    def accuracy(self) -> float | None:
        """None if nothing could be scored."""
        return self._share(answer.rank == 0 for answer in self.scored)

    @property
    def score(self) -> Score:
        return Score("accuracy", self.accuracy, is_share=True)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, widened where related samples are right or wrong together."""
        return interval(int(self.confusion.trace()) / self._effect, self.count / self._effect)

    @cached_property
    def _effect(self) -> float:
        groups = [answer.sample.group or index for index, answer in enumerate(self.scored)]
        return design_effect([answer.rank == 0 for answer in self.scored], groups)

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
    def flagged(self) -> float | None:
        """The share of samples of known classes that were called unknown."""
        return self._share(answer.unknown for answer in self.scored)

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
    def mistakes(self) -> list[Answer]:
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

    def as_dict(self) -> dict[str, Any]:
        return {
            "task": "classification",
            "score": self.score.as_dict(),
            "accuracy": self.accuracy,
            "interval": self.interval,
            "count": self.count,
            "split": self.split,
            "top5": self.top5,
            "balanced_accuracy": self.balanced_accuracy,
            "baseline": self.baseline,
            "calibration_error": self.calibration_error,
            "flagged": self.flagged,
            "strays": {"count": len(self.strays), "caught": self.strays_caught},
            "classes": list(self.classes),
            "per_class": {name: figures._asdict() for name, figures in self.per_class.items()},
            "unmeasured": self.unmeasured,
            "seen": self.seen,
            "one_scene": list(self.one_scene),
            "confusion": self.confusion.tolist() if len(self.classes) <= _LARGEST_MATRIX else None,
            "confusions": [pair._asdict() for pair in self.confusions],
            "notices": list(self.notices),
            "skipped": [{"path": item.path, "reason": item.reason} for item in self.skipped],
            "provider": self.provider,
        }

    def as_suspects(self) -> list[dict[str, Any]]:
        """The mistakes, taken as wrong labels."""
        return [
            {
                "path": answer.sample.id,
                "label": answer.sample.label,
                "suggested": self.classes[answer.predicted],
                "confidence": answer.confidence,
            }
            for answer in self.mistakes
        ]

    def __repr__(self) -> str:
        return f"Evaluation(accuracy={self.accuracy}, count={self.count}, split={self.split!r})"

    def _column(self, name: str) -> NDArray[np.int64]:
        return np.array([getattr(answer, name) for answer in self.scored], np.int64)

    def _share(self, hits: Iterable[float]) -> float | None:
        return sum(hits) / self.count if self.count else None


@dataclass(frozen=True)
class Epoch:
    """Figures after an epoch, or before training for number 0. Those of the validation samples may be None."""

    number: int
    train_loss: float | None = None
    train_accuracy: float | None = None
    loss: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    """Like `recall` and `f1`, the mean over the classes."""
    recall: float | None = None
    f1: float | None = None
    confusion: Sequence[Sequence[int]] | None = None
    """Kept for up to 20 classes."""
    seconds: float = 0.0
    """Of training, without the validation."""
    step_losses: Sequence[float] = ()
    step_accuracies: Sequence[float] = ()

    def line(self, epochs: int) -> str:
        parts = [f"Epoch {self.number}/{epochs}" if self.number else "Before training"]
        if self.train_loss is not None:
            parts.append(f"training loss {self.train_loss:.4f}")
        if self.loss is not None:
            parts.append(
                f"validation loss {self.loss:.4f}, accuracy {self.accuracy:.1%}, precision {self.precision:.1%}, "
                f"recall {self.recall:.1%}, F1 {self.f1:.1%}"
            )
        return " | ".join(parts) + (f" | {self.seconds:.1f} s" if self.number else "")
