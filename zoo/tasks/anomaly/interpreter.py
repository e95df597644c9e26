"""Labels as good or not, and a file's outputs as a score and a map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Dataset, Sample
from zoo.data.sources.names import meaning
from zoo.data.sources.verdicts import GOOD, good_classes, is_normal
from zoo.errors import UsageError, did_you_mean
from zoo.inputs.pictures import Pictures
from zoo.runtime.model_file import Outputs, OutputSource
from zoo.tasks.anomaly.maps import peak_is_on
from zoo.tasks.anomaly.metrics import AnomalyAnswer, AnomalyEvaluation
from zoo.tasks.evaluation import Cell, Evaluation, Prediction
from zoo.tasks.interpreter import Interpreter, Values, first_split
from zoo.text import counted, some

if TYPE_CHECKING:
    from zoo.recipe.settings import Recipe
    from zoo.tasks.task import Task

_FALSE_ALARMS = 0.05


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AnomalyPrediction(Prediction):
    anomalous: bool
    score: float
    """Over 1 is anomalous."""
    map: NDArray[np.float32]
    """A value for each patch of the network's input, on the score's scale."""

    @property
    def subject(self) -> str:
        return "an anomaly"

    def text(self, top: int = 1) -> str:
        return f"{'anomalous' if self.anomalous else 'normal'} (score {self.score:.2f})"

    def cells(self) -> dict[str, Cell]:
        return {"anomalous": self.anomalous, "score": self.score}

    def as_dict(self) -> dict[str, Any]:
        return {"path": self.path, **self.cells()}


class AnomalyInterpreter(Interpreter):
    """`labels` are the classes of good pictures. Any other class is a kind of defect."""

    name: ClassVar[str] = "anomaly"
    title: ClassVar[str] = "Anomaly detection"

    @classmethod
    def for_training(cls, dataset: Dataset, recipe: Recipe) -> Self:
        if dataset.columns:
            raise UsageError("Anomaly detection is for pictures, and the data is a table.")
        classes = dataset.classes
        known = {meaning(name): name for name in classes}
        for name in recipe.normal or ():
            if meaning(name) not in known:
                raise UsageError(
                    f"`normal` names {name!r}, which is not a class.{did_you_mean(name, classes)}"
                )
        named = [known[meaning(name)] for name in recipe.normal or ()]
        if not (good := named or good_classes(dataset)) and classes:
            rest = (
                f" If the good ones are among the {counted(len(dataset.unlabelled), 'picture')} with no label, "
                "label them `good`, by their folder or in the list."
            )
            raise UsageError(
                f"Which classes of {recipe.source} are good: {some(classes, 8)}? Name them, as in "
                f"`--set normal=NAME`, or call them `good`.{rest * bool(dataset.unlabelled)}"
            )
        return cls(sorted(good), {"false_alarms": recipe.false_alarms or _FALSE_ALARMS})

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), **self.details}

    def describe(self, dataset: Dataset) -> str:
        good = sum(map(self.is_good, first_split(dataset)))
        defects = Counter(s.label for s in dataset.samples if s.label is not None and not self.is_good(s))
        where = " in train" if dataset.train and (dataset.valid or dataset.test) else ""
        text = f"{counted(good, 'good picture')}{where}, of {some([repr(label) for label in self.labels])}."
        kinds = some([f"{label} ({count:,})" for label, count in sorted(defects.items())], 20)
        return (
            f"{text} {counted(defects.total(), 'defect')}, only to measure with: {kinds}."
            if defects
            else text
        )

    def is_good(self, sample: Sample) -> bool:
        """Where the good class has a usual name, other data may give it another."""
        return sample.label in (GOOD, *self.labels) or (
            is_normal(sample.label or "") and any(map(is_normal, self.labels))
        )

    def only_measures(self, sample: Sample) -> bool:
        return self.covers(sample) and not self.is_good(sample)

    def task(self, recipe: Recipe, train: Sequence[Sample]) -> Task:
        from zoo.tasks.anomaly.task import Anomaly

        return Anomaly(self, recipe)

    def prediction(self, outputs: Outputs, top: int) -> AnomalyPrediction:
        values = outputs.values
        return AnomalyPrediction(
            path=outputs.path,
            anomalous=bool(values["anomalous"]),
            score=float(values["score"]),
            map=values["map"],
            embedding=values["embedding"],
        )

    def csv_columns(self, top: int) -> list[str]:
        return ["path", "anomalous", "score", "error"]

    def label_score(self, outputs: Values, label: str) -> float:
        return -float(outputs["score"])

    def answer(self, sample: Sample, outputs: Values) -> AnomalyAnswer:
        score, anomalous = float(outputs["score"]), bool(outputs["anomalous"])
        return AnomalyAnswer(
            sample, not self.is_good(sample), score, anomalous, outputs["map"].astype(np.float16)
        )

    def evaluation(self, answers: Sequence[AnomalyAnswer], **facts: Any) -> AnomalyEvaluation:
        return AnomalyEvaluation(self.labels, answers, stated=self.details["false_alarms"], **facts)

    def evaluate(
        self, file: OutputSource, samples: Sequence[Sample], split: str, kept: list[Values] | None = None
    ) -> Evaluation[Any]:
        """Pictures with no label are left out, and masks are set against the maps."""
        evaluation = super().evaluate(file, list(filter(self.covers, samples)), split, kept)
        pictures = file.metadata.input
        assert isinstance(pictures, Pictures)
        answers = [
            answer._replace(located=peak_is_on(answer.map, mask, pictures.geometry))
            if (mask := answer.sample.mask)
            else answer
            for answer in evaluation.answers
        ]
        return replace(evaluation, answers=answers)

    def sections(self) -> tuple[str, dict[str, Any]]:
        from zoo.tasks.anomaly import plots

        return "zoo.tasks.anomaly", {"plots": plots}
