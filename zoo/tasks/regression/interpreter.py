"""Labels as numbers, and a file's outputs as a value and an interval for each column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Dataset, Sample
from zoo.errors import UsageError
from zoo.runtime.model_file import Outputs
from zoo.tasks.evaluation import Cell, Prediction
from zoo.tasks.interpreter import Interpreter, Values, first_split
from zoo.tasks.regression.metrics import ValueAnswer, ValueEvaluation
from zoo.text import counted, numbers, some

if TYPE_CHECKING:
    from zoo.recipe.settings import Recipe
    from zoo.tasks.task import Task

_SUFFIXES = ("", "_low", "_high")


class Estimate(NamedTuple):
    """A number, and the interval that holds nine in ten true values."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ValuePrediction(Prediction):
    values: dict[str, Estimate]
    """By column."""
    unknown: bool

    @property
    def subject(self) -> str:
        return next(iter(self.values))

    def text(self, top: int = 1) -> str:
        text = ", ".join("{} {} ({} to {})".format(name, *numbers(*own)) for name, own in self.values.items())
        return f"unknown (best guess: {text})" if self.unknown else text

    def cells(self) -> dict[str, Cell]:
        cells = zip(_csv_names(list(self.values)), chain(*self.values.values()), strict=True)
        return {**dict(cells), "unknown": self.unknown}

    def as_dict(self) -> dict[str, Any]:
        values = {name: own._asdict() for name, own in self.values.items()}
        return {"path": self.path, "values": values, "unknown": self.unknown}


class ValueInterpreter(Interpreter):
    name: ClassVar[str] = "regression"
    title: ClassVar[str] = "Regression"

    @classmethod
    def for_training(cls, dataset: Dataset, recipe: Recipe) -> Self:
        names = list(next((sample.targets for sample in dataset.samples if sample.targets), ()))
        truths = cls(names).truths(dataset.train)
        return cls(names, {"spreads": [_spread(column) for column in truths.T]})

    @property
    def columns(self) -> Sequence[str]:
        return self.labels

    @property
    def names(self) -> Sequence[str]:
        return ()

    def describe(self, dataset: Dataset) -> str:
        if not (samples := first_split(dataset)):
            return ""
        columns = zip(self.labels, self.truths(samples).T, strict=True)
        ranges = ["{} from {} to {}".format(name, *numbers(own.min(), own.max())) for name, own in columns]
        return f"{counted(len(self.labels), 'number')} to predict: {some(ranges, 10)}."

    def truths(self, samples: Sequence[Sample]) -> NDArray[np.float64]:
        """A row for each sample. Columns that have other names than the model's are taken in order."""
        rows = []
        for sample in samples:
            targets = sample.targets or {}
            if len(targets) != len(self.labels) and not targets.keys() >= set(self.labels):
                raise UsageError(
                    f"The model predicts {some(self.labels)}, and the data has {some(list(targets))}. "
                    "Name each column with `--label`."
                )
            by_name = all(label in targets for label in self.labels)
            rows.append([targets[label] for label in self.labels] if by_name else list(targets.values()))
        return np.array(rows, np.float64).reshape(len(samples), len(self.labels))

    def task(self, recipe: Recipe, train: Sequence[Sample]) -> Task:
        from zoo.tasks.regression.task import Regression

        return Regression(self, recipe, train)

    def prediction(self, outputs: Outputs, top: int) -> ValuePrediction:
        estimates = map(Estimate, *(outputs.values[name].tolist() for name in Estimate._fields))
        return ValuePrediction(
            path=outputs.path,
            values=dict(zip(self.labels, estimates, strict=True)),
            unknown=bool(outputs.values["unknown"]),
            embedding=outputs.values["embedding"],
        )

    def csv_columns(self, top: int) -> list[str]:
        return ["path", *_csv_names(self.labels), "unknown", "error"]

    def label_score(self, outputs: Values, label: str) -> float:
        """The value, in units of the training values' spread."""
        column = self.labels.index(label)
        return float(outputs["value"][column]) / self.details["spreads"][column]

    def answer(self, sample: Sample, outputs: Values) -> ValueAnswer:
        (truth,) = self.truths([sample])
        return ValueAnswer(
            sample, truth, outputs["value"], outputs["low"], outputs["high"], bool(outputs["unknown"])
        )

    def evaluation(self, answers: Sequence[ValueAnswer], **facts: Any) -> ValueEvaluation:
        return ValueEvaluation(self.labels, answers, **facts)

    def sections(self) -> tuple[str, dict[str, Any]]:
        from zoo.tasks.regression import plots

        return "zoo.tasks.regression", {"plots": plots}


def _csv_names(columns: Sequence[str]) -> list[str]:
    """A column whose name is taken, by the file's own columns or by another's interval, is called `NAME_value`."""
    taken = {"path", "unknown", "error", *(name + end for name in columns for end in _SUFFIXES[1:])}
    return [name + (end or "_value" * (name in taken)) for name in columns for end in _SUFFIXES]


def _spread(values: NDArray[np.float64]) -> float:
    """The standard deviation, with the furthest values drawn in, so that a slip of the keys does not set it."""
    if not len(values):
        return 1
    return float(values.clip(*np.quantile(values, [0.02, 0.98], method="nearest")).std() or values.std() or 1)
