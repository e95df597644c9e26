"""Hands each output, and each column, to its own task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from zoo.data.samples import Dataset, Sample
from zoo.data.sources.tasks import tasks_of
from zoo.runtime.model_file import Outputs
from zoo.tasks.catalogue import interpreter_for
from zoo.tasks.evaluation import Cell, Prediction
from zoo.tasks.interpreter import Interpreter, Values
from zoo.tasks.multitask.metrics import JointAnswer, JointEvaluation

if TYPE_CHECKING:
    from zoo.recipe.settings import Recipe
    from zoo.tasks.task import Task

_SHARED = ("path", "unknown", "error", "embedding")


def alone(column: str, sample: Sample) -> Sample:
    """The sample with that column's label and no other."""
    assert sample.targets
    return sample.with_targets({column: sample.targets[column]})


def all_alone(column: str, dataset: Dataset) -> Dataset:
    return dataset.with_splits(lambda split: map(partial(alone, column), split))


def prefixed(column: str, name: str) -> str:
    """What the joint model calls one of a part's labels."""
    return name if name == column else f"{column}.{name}"


def _csv_name(column: str, name: str) -> str:
    return name if name in _SHARED else prefixed(column, name)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointPrediction(Prediction):
    outputs: dict[str, Prediction]
    """By column."""
    unknown: bool

    @property
    def subject(self) -> str:
        column, first = next(iter(self.outputs.items()))
        return prefixed(column, first.subject)

    def text(self, top: int = 1) -> str:
        texts = ((column, own.text(top)) for column, own in self.outputs.items())
        return " | ".join(
            text if text.startswith(f"{column} ") else f"{column}: {text}" for column, text in texts
        )

    def cells(self) -> dict[str, Cell]:
        return {
            _csv_name(column, key): cell
            for column, own in self.outputs.items()
            for key, cell in own.cells().items()
        }

    def as_dict(self) -> dict[str, Any]:
        outputs = {
            column: {key: value for key, value in own.as_dict().items() if key not in _SHARED}
            for column, own in self.outputs.items()
        }
        return {"path": self.path, "outputs": outputs, "unknown": self.unknown}


class JointInterpreter(Interpreter):
    name: ClassVar[str] = "multitask"
    title: ClassVar[str] = "Several outputs"

    def __init__(self, labels: Sequence[str], details: Mapping[str, Any] = {}) -> None:
        super().__init__(labels, details)
        self.parts = {
            own["name"]: interpreter_for(own["task"])(own["labels"], own["details"])
            for own in details["outputs"]
        }

    @classmethod
    def for_training(cls, dataset: Dataset, recipe: Recipe) -> Self:
        labels, outputs = [], []
        for column, target in (dataset.samples[0].targets or {}).items():
            part = interpreter_for(tasks_of({column: target})).for_training(
                all_alone(column, dataset), recipe
            )
            labels += [prefixed(column, label) for label in part.labels]
            outputs.append(
                {"name": column, "task": part.name, "labels": part.labels, "details": dict(part.details)}
            )
        return cls(labels, {"outputs": outputs})

    @property
    def tasks(self) -> dict[str, str]:
        return {column: part.name for column, part in self.parts.items()}

    @property
    def columns(self) -> Sequence[str]:
        return list(self.parts)

    @property
    def widths(self) -> dict[str, int]:
        return {column: len(part.labels) for column, part in self.parts.items()}

    @property
    def names(self) -> Sequence[str]:
        return [name for part in self.parts.values() for name in part.names]

    def describe(self, dataset: Dataset) -> str:
        return " ".join(
            f"{column} ({part.title.lower()}): {part.describe(all_alone(column, dataset))}"
            for column, part in self.parts.items()
        )

    def task(self, recipe: Recipe, train: Sequence[Sample]) -> Task:
        from zoo.tasks.multitask.task import MultiTask

        return MultiTask(self, recipe, train)

    def prediction(self, outputs: Outputs, top: int) -> JointPrediction:
        own = {
            column: part.prediction(Outputs(outputs.path, self._own(column, outputs.values)), top)
            for column, part in self.parts.items()
        }
        unknown, embedding = bool(outputs.values["unknown"]), outputs.values["embedding"]
        return JointPrediction(path=outputs.path, outputs=own, unknown=unknown, embedding=embedding)

    def csv_columns(self, top: int) -> list[str]:
        own = (
            _csv_name(column, name)
            for column, part in self.parts.items()
            for name in part.csv_columns(min(top, len(part.labels)))
            if name not in _SHARED
        )
        return ["path", *own, "unknown", "error"]

    def label_score(self, outputs: Values, label: str) -> float:
        column, own = next(
            (c, own) for c, part in self.parts.items() for own in part.labels if prefixed(c, own) == label
        )
        return self.parts[column].label_score(self._own(column, outputs), own)

    def answer(self, sample: Sample, outputs: Values) -> JointAnswer:
        own = [
            part.answer(alone(column, sample), self._own(column, outputs))
            for column, part in self.parts.items()
        ]
        return JointAnswer(sample, own, bool(outputs["unknown"]))

    def evaluation(self, answers: Sequence[JointAnswer], **facts: Any) -> JointEvaluation:
        return JointEvaluation(self.labels, answers, parts=self.parts, **facts)

    def give_notice_of(self, samples: Sequence[Sample]) -> None:
        for column, part in self.parts.items():
            part.give_notice_of([alone(column, sample) for sample in samples])

    def sections(self) -> tuple[str, dict[str, Any]]:
        return "zoo.tasks.multitask", {}

    @staticmethod
    def _own(column: str, outputs: Values) -> dict[str, Any]:
        return {
            **outputs,
            **{
                name.removeprefix(f"{column}."): values
                for name, values in outputs.items()
                if name.startswith(f"{column}.")
            },
        }
