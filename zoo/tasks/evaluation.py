"""What all tasks' answers and figures have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Sample, Skipped
from zoo.data.splits import CROSS_VALIDATION
from zoo.spreadsheets import Cell as Cell
from zoo.tasks.marks import Mark, Score
from zoo.text import counted, percent

_QUALIFIERS = {"test": "test ", "valid": "validation ", "train": "training ", "holdout": "held-out "}
_NARROW = 0.1
"""A share is well measured if its interval is no wider than this."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(ABC):
    """A model's answer for one input. Each task has its own kind."""

    path: str
    """The input's path, or its position if it has none."""
    embedding: NDArray[np.float32]

    @property
    @abstractmethod
    def subject(self) -> str:
        """The label that `explain` draws, unless it is given another."""

    @abstractmethod
    def text(self, top: int = 1) -> str:
        """The answer in a line."""

    @abstractmethod
    def cells(self) -> dict[str, Cell]:
        """By the names that `Interpreter.csv_columns` gives."""

    @abstractmethod
    def as_dict(self) -> dict[str, Any]: ...

    def __repr__(self) -> str:
        return f"Prediction({self.path!r}: {self.text()})"


class Answer(Protocol):
    """What a model said of one labelled sample."""

    @property
    def sample(self) -> Sample: ...

    @property
    def unknown(self) -> bool: ...


class Suspect(NamedTuple):
    """A sample whose label is probably wrong."""

    sample: Sample
    suggested: str
    confidence: float | None = None
    about: str = ""
    """The tag or the column that is in doubt, where there are several."""

    def as_dict(self) -> dict[str, Any]:
        facts = {"path": self.sample.id, "label": self.sample.label, "suggested": self.suggested}
        return facts | {"confidence": self.confidence} | ({"about": self.about} if self.about else {})


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    numbers_from: int = 1


class Watched(NamedTuple):
    """A figure that must not move far when a file is changed."""

    figure: Score
    title: str
    limit: float
    good_way: int = 0
    """1 if it is free to rise, and -1 if it is free to fall."""


class Doubt(NamedTuple):
    """How far a test leaves its result open."""

    times: float
    """The interval's width, over that of one that is narrow enough to act on."""
    text: str
    """As in "the accuracy could be anywhere from 60.0 to 71.0%"."""


class Weakness(NamedTuple):
    """A class or a tag that the model does clearly worse on than on the rest."""

    label: str
    text: str
    """As in "3 of 10 right, most often taken for fox"."""


@dataclass(frozen=True, repr=False)
class Evaluation[A: Answer](ABC):
    """A model's figures on labelled samples. Each task has its own kind."""

    task: ClassVar[str]

    labels: Sequence[str]
    answers: Sequence[A]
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
    advice: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    """The `outlook` and the `next_steps`, as plain data. `zoo.evaluate` and `zoo.train` fill it in."""

    @property
    def scored(self) -> Sequence[A]:
        return self.answers

    @property
    def count(self) -> int:
        return len(self.scored)

    @property
    @abstractmethod
    def score(self) -> Score: ...

    @property
    @abstractmethod
    def interval(self) -> tuple[float, float]:
        """The score's, at 95%."""

    @property
    def flagged(self) -> float | None:
        """The share of the scored samples that were called unknown."""
        return sum(answer.unknown for answer in self.scored) / self.count if self.count else None

    @property
    def groups(self) -> list[Hashable]:
        return [answer.sample.group or index for index, answer in enumerate(self.scored)]

    @property
    def samples_text(self) -> str:
        """As in "300 test pictures"."""
        return counted(self.count, _QUALIFIERS.get(self.split, "") + self.noun)

    @property
    def headline(self) -> str:
        """The score, what it was measured on and how far it can be trusted."""
        if (score := self.score).value is None:
            return (
                f"{score.title} was not measured: there were no labelled samples that the model had not seen."
            )
        figure = f"{score.title} {self.figure_text()}"
        if self.seen:
            return f"The model was trained on these {self.noun}s, so this says nothing of new ones. {figure}."
        how = ", by cross-validation" if self.split == CROSS_VALIDATION else ""
        sentence = f"{figure}{how} (95% interval {score.interval_text(self.interval)})."
        return " ".join(filter(None, [self.warning(), sentence, *self.caveats()]))

    def figure_text(self) -> str:
        return f"{self.score.text()} on {self.samples_text}"

    def warning(self) -> str:
        """What opens the headline, if the model is no better than a guess."""
        return ""

    def caveats(self) -> list[str]:
        """The sentences that end the headline."""
        return []

    @property
    def by_output(self) -> Mapping[str, "Evaluation[Any]"]:
        """The evaluation of each output. A lone one has no name."""
        return {"": self}

    @abstractmethod
    def expectation(self) -> str:
        """What to expect on new samples, in plain sentences."""

    def doubt(self) -> Doubt:
        (low, high), score = self.interval, self.score
        text = f"the {score.words} could be anywhere from {score.interval_text(self.interval)}"
        return Doubt((high - low) / _NARROW, text)

    @property
    def supports(self) -> Mapping[str, int]:
        """How many scored samples each class or tag has."""
        return {}

    def weaknesses(self) -> list[Weakness]:
        """The weakest first."""
        return []

    @property
    @abstractmethod
    def mistakes(self) -> Sequence[A]:
        """The wrong answers, the worst first."""

    @abstractmethod
    def answer_text(self, answer: A) -> str:
        """An answer, as a label would be written."""

    def confidence_in(self, answer: A) -> float | None:
        """Where one figure can say it."""
        return None

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The task's own columns of `zoo evaluate --csv`: the label, the answer, and whether that was right."""

    @abstractmethod
    def cells(self, answer: A) -> list[Cell]:
        """One for each of `columns`."""

    def exemplars(self) -> list[Sample]:
        """The samples that were answered rightly, beginning with the clearest."""
        wrong = {answer.sample for answer in self.mistakes}
        right = (answer for answer in self.scored if answer.sample not in wrong)
        return [a.sample for a in sorted(right, key=lambda a: (a.unknown, -(self.confidence_in(a) or 0)))]

    def contrast(self, answer: A) -> tuple[str | None, str | None]:
        """The labels to show an example of beside an answer: one for its sample's own, and one for what it says."""
        return answer.sample.label, self.answer_text(answer)

    @abstractmethod
    def lines(self) -> list[str]:
        """What the console says beside the headline."""

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @abstractmethod
    def marks(self) -> dict[Sample, Mark]:
        """How well each scored sample was answered. Models are ranked by these."""

    @abstractmethod
    def watched(self, max_loss: float) -> list[Watched]: ...

    @abstractmethod
    def figures(self) -> dict[str, Any]:
        """The task's own part of `as_dict`."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "score": self.score.as_dict(),
            "accuracy": None,
            "interval": self.interval,
            "count": self.count,
            "split": self.split,
            "classes": list(self.labels),
            "flagged": self.flagged,
            **self.figures(),
            "seen": self.seen,
            "notices": list(self.notices),
            "skipped": [asdict(item) for item in self.skipped],
            "provider": self.provider,
            **self.advice,
        }

    def _unknown_lines(self) -> list[str]:
        return [] if self.flagged is None else [f"Called unknown: {percent(self.flagged)}."]

    def _watched_unknown(self, max_loss: float) -> Watched:
        limit = max(0.005 + max_loss, 1 / self.count)
        return Watched(Score("flagged", self.flagged), "the share called unknown", limit)

    def __repr__(self) -> str:
        return f"Evaluation({self.score.name}={self.score.value}, count={self.count}, split={self.split!r})"


@dataclass(frozen=True)
class Epoch:
    """Figures after an epoch, or before training for number 0. Those of the validation samples may be None."""

    number: int
    train_loss: float | None = None
    loss: float | None = None
    score: Score | None = None
    seconds: float = 0.0
    """Of training, without the validation."""
    step_losses: Sequence[float] = ()

    def line(self, epochs: int) -> str:
        parts = [f"Epoch {self.number}/{epochs}" if self.number else "Before training"]
        if self.train_loss is not None:
            parts.append(f"training loss {self.train_loss:.4f}")
        if self.loss is not None:
            parts.append(f"validation loss {self.loss:.4f}, {self.validation_text()}")
        return " | ".join(parts) + (f" | {self.seconds:.1f} s" if self.number else "")

    def validation_text(self) -> str:
        return f"{self.score.words} {self.score.text()}" if self.score else ""
