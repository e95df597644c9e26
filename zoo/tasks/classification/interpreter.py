"""Labels as classes, and a file's outputs as their probabilities."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Dataset, Sample
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.runtime.model_file import Outputs
from zoo.tasks.classification.metrics import ClassAnswer, ClassEvaluation
from zoo.tasks.evaluation import Cell, Prediction
from zoo.tasks.interpreter import Interpreter, Values, counts_text, first_split
from zoo.text import counted, some

if TYPE_CHECKING:
    from zoo.recipe.settings import Recipe
    from zoo.tasks.task import Task


class Ranked(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassPrediction(Prediction):
    top: tuple[Ranked, ...]
    """The likeliest classes, best first."""
    unknown: bool
    """True if the input seems to belong to no class. `label` is then only the best guess."""
    probabilities: NDArray[np.float32]
    """In the order of the model's labels."""

    @property
    def label(self) -> str:
        return self.top[0].label

    @property
    def subject(self) -> str:
        return self.label

    @property
    def confidence(self) -> float:
        return self.top[0].probability

    def text(self, top: int = 1) -> str:
        ranked = ", ".join(f"{label} {chance:.1%}" for label, chance in self.top[:top])
        return f"unknown (best guess: {ranked})" if self.unknown else ranked

    def cells(self) -> dict[str, Cell]:
        cells: dict[str, Cell] = {
            "label": self.label,
            "confidence": f"{self.confidence:.6f}",
            "unknown": self.unknown,
        }
        for rank, (label, chance) in enumerate(self.top[1:], 2):
            cells |= {f"label_{rank}": label, f"probability_{rank}": f"{chance:.6f}"}
        return cells

    def as_dict(self) -> dict[str, Any]:
        answer = {"path": self.path, "label": self.label, "confidence": self.confidence}
        return {**answer, "unknown": self.unknown, "top": [ranked._asdict() for ranked in self.top]}


class ClassInterpreter(Interpreter):
    name: ClassVar[str] = "classification"
    title: ClassVar[str] = "Classification"
    has_verdicts: ClassVar[bool] = True

    def __init__(self, labels: Sequence[str], details: Mapping[str, Any] = {}) -> None:
        super().__init__(labels, details)
        self._positions: dict[str | None, int] = {label: position for position, label in enumerate(labels)}

    @classmethod
    def for_training(cls, dataset: Dataset, recipe: Recipe) -> Self:
        return cls(dataset.classes)

    def describe(self, dataset: Dataset) -> str:
        counts = Counter(sample.label for sample in first_split(dataset) if sample.label is not None)
        return counts_text(counts, dataset, "class", "classes")

    def check_labels(self, samples: Sequence[Sample], source: str) -> None:
        given = {sample.label for sample in samples if sample.label is not None}
        if given and given.isdisjoint(self.labels):
            raise UsageError(
                f"None of the labels of {source} ({some(sorted(given))}) is one of the model's "
                f"({some(self.labels)}). Labels are matched by name."
            )

    def covers(self, sample: Sample) -> bool:
        return sample.label in self._positions

    def position(self, sample: Sample) -> int:
        """That of the sample's class among the outputs, or -1 for a stray."""
        return self._positions.get(sample.label, -1)

    def task(self, recipe: Recipe, train: Sequence[Sample]) -> Task:
        from zoo.tasks.classification.task import Classification

        return Classification(self, recipe)

    def prediction(self, outputs: Outputs, top: int) -> ClassPrediction:
        probabilities = outputs.values["probabilities"]
        order = np.argsort(-probabilities, kind="stable")[:top]
        return ClassPrediction(
            path=outputs.path,
            top=tuple(Ranked(self.labels[index], float(probabilities[index])) for index in order),
            unknown=bool(outputs.values["unknown"]),
            probabilities=probabilities,
            embedding=outputs.values["embedding"],
        )

    def csv_columns(self, top: int) -> list[str]:
        others = [f"{kind}_{rank}" for rank in range(2, top + 1) for kind in ("label", "probability")]
        return ["path", "label", "confidence", "unknown", "error", *others]

    def label_score(self, outputs: Values, label: str) -> float:
        """The log odds. The other classes' probabilities keep their precision after the label's has rounded to 1."""
        probabilities, own = outputs["probabilities"].astype(np.float64) + 1e-45, self._positions[label]
        return float(np.log(probabilities[own] / np.delete(probabilities, own).sum()))

    def answer(self, sample: Sample, outputs: Values) -> ClassAnswer:
        return ClassAnswer.of(
            sample, self.position(sample), outputs["probabilities"], bool(outputs["unknown"])
        )

    def evaluation(self, answers: Sequence[ClassAnswer], **facts: Any) -> ClassEvaluation:
        return ClassEvaluation(self.labels, answers, **facts)

    def verdicts(self, samples: Sequence[Sample], outputs: Values) -> NDArray[Any]:
        probabilities = outputs["probabilities"]
        own = probabilities[np.arange(len(samples)), list(map(self.position, samples))]
        is_in_top_5 = (probabilities > own[:, None]).sum(1) < 5
        return np.column_stack([probabilities.argmax(1), outputs["unknown"], is_in_top_5])

    def give_notice_of(self, samples: Sequence[Sample]) -> None:
        if foreign := Counter(s.label for s in samples if s.label is not None and not self.covers(s)):
            notice(
                f"The model has no class {some([repr(label) for label in foreign])}: "
                f"{counted(foreign.total(), 'sample')} counted as strays, and left out of the accuracy."
            )

    def sections(self) -> tuple[str, dict[str, Any]]:
        from zoo.tasks.classification.report import confusion, plots, regions

        return "zoo.tasks.classification.report", {"confusion": confusion, "plots": plots, "regions": regions}
