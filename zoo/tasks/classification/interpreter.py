"""Labels as classes, and a file's outputs as their probabilities."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Dataset, Sample, Skipped
from zoo.progress import bar, notice
from zoo.runtime.model_file import ModelFile, Outputs
from zoo.tasks.classification.comparison import Comparison
from zoo.tasks.classification.metrics import Answer, Evaluation
from zoo.tasks.classification.report.wording import headline
from zoo.tasks.marks import Mark
from zoo.text import counted, some

if TYPE_CHECKING:
    from zoo.recipe.settings import Recipe
    from zoo.tasks.task import Task

_CLASSES_NAMED = 20


class Ranked(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True, eq=False)
class Prediction:
    path: str
    """The input's path, or its position if it has none."""
    top: tuple[Ranked, ...]
    """The likeliest classes, best first."""
    unknown: bool
    """True if the input seems to belong to no class. `label` is then only the best guess."""
    probabilities: NDArray[np.float32]
    """In the order of the model's labels."""
    embedding: NDArray[np.float32]

    @property
    def label(self) -> str:
        return self.top[0].label

    @property
    def confidence(self) -> float:
        return self.top[0].probability

    def as_dict(self) -> dict[str, Any]:
        answer = {"path": self.path, "label": self.label, "confidence": self.confidence}
        return {**answer, "unknown": self.unknown, "top": [ranked._asdict() for ranked in self.top]}

    def __repr__(self) -> str:
        return f"Prediction({self.path!r}, {self.label!r}, {self.confidence:.3f}, unknown={self.unknown})"


class ClassInterpreter:
    """An `Interpreter`."""

    name: ClassVar[str] = "classification"
    headline = staticmethod(headline)
    compare = staticmethod(Comparison)

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = tuple(labels)
        self._positions: dict[str | None, int] = {label: position for position, label in enumerate(labels)}

    @classmethod
    def for_training(cls, dataset: Dataset) -> Self:
        return cls(dataset.classes)

    @staticmethod
    def check_labels(dataset: Dataset, source: str) -> None:
        from zoo.tasks.classification.label_checks import check_classes  # it imports the readers

        check_classes(dataset, source)

    @staticmethod
    def describe(dataset: Dataset) -> str:
        splits = [(name, samples) for name, samples in dataset.splits.items() if samples] or [("", ())]
        counts = Counter(sample.label for sample in splits[0][1] if sample.label is not None)
        classes = some([f"{label} ({counts[label]:,})" for label in sorted(counts)], _CLASSES_NAMED)
        if rest := [counts[label] for label in sorted(counts)[_CLASSES_NAMED:]]:
            classes += f" ({min(rest):,}{f' to {max(rest):,}' if max(rest) > min(rest) else ''} each)"
        where = f" in {splits[0][0]}" if len(splits) > 1 else ""
        return f"{counted(len(counts), 'class', 'classes')}{where}: {classes}." if counts else ""

    def covers(self, sample: Sample) -> bool:
        return sample.label in self._positions

    def position(self, sample: Sample) -> int:
        """That of the sample's class among the outputs, or -1 for a stray."""
        return self._positions.get(sample.label, -1)

    def task(self, recipe: Recipe) -> Task:
        from zoo.tasks.classification.task import Classification

        return Classification(self, recipe)

    def prediction(self, outputs: Outputs, top: int) -> Prediction:
        probabilities, unknown, embedding = (
            outputs.values[name] for name in ("probabilities", "unknown", "embedding")
        )
        order = np.argsort(-probabilities, kind="stable")[:top]
        ranked = tuple(Ranked(self.labels[index], float(probabilities[index])) for index in order)
        return Prediction(outputs.path, ranked, bool(unknown), probabilities, embedding)

    def label_score(self, outputs: Mapping[str, NDArray[Any]], label: str) -> float:
        """The log odds. The other classes' probabilities keep their precision after the label's has rounded to 1."""
        probabilities, own = (
            outputs["probabilities"].astype(np.float64) + 1e-45,
            self._positions[label],
        )
        return float(np.log(probabilities[own] / np.delete(probabilities, own).sum()))

    def evaluate(
        self, file: ModelFile, samples: Sequence[Sample], split: str, kept: list[NDArray[Any]] | None = None
    ) -> Evaluation:
        """Samples of a class that the model lacks count as strays. `kept` gets all probabilities of the others."""
        if foreign := Counter(s.label for s in samples if s.label is not None and not self.covers(s)):
            notice(
                f"The model has no class {some([repr(label) for label in foreign])}: "
                f"{counted(foreign.total(), 'sample')} counted as strays, and left out of the accuracy."
            )
        answers, skipped = [], []
        with bar("Evaluating", len(samples)) as advance:
            for sample, outputs in zip(samples, file.outputs(samples), strict=True):
                advance(1)
                if isinstance(outputs, Skipped):
                    skipped.append(outputs)
                    continue
                probabilities, unknown = outputs.values["probabilities"], bool(outputs.values["unknown"])
                answers.append(Answer.of(sample, self.position(sample), probabilities, unknown))
                if kept is not None and self.covers(sample):
                    kept.append(probabilities)
        return Evaluation(
            self.labels, answers, skipped, file.provider, split=split, noun=file.metadata.input.noun
        )

    def marks(self, evaluation: Evaluation) -> dict[Sample, Mark]:
        """As in the accuracy, the best guess counts, whatever `unknown` says."""
        return {
            answer.sample: Mark(float(answer.rank == 0), self.labels[answer.predicted])
            for answer in evaluation.scored
        }

    def sections(self) -> tuple[str, dict[str, Any]]:
        from zoo.tasks.classification.report import confusion, plots, regions

        return "zoo.tasks.classification.report", {"confusion": confusion, "plots": plots, "regions": regions}
