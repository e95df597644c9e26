"""What a review needs to know of each task: its kind of label, its doubt, and when a label looks wrong."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from zoo.data.samples import Sample, names_of
from zoo.data.sources.verdicts import DEFECT
from zoo.data.sources.walking import natural_key
from zoo.errors import UsageError
from zoo.inputs.pictures import Pictures
from zoo.reviewing.ordering import margin_doubt
from zoo.runtime.metadata import Metadata
from zoo.tasks.anomaly.interpreter import AnomalyInterpreter, AnomalyPrediction
from zoo.tasks.catalogue import interpreter_of
from zoo.tasks.classification.interpreter import ClassPrediction
from zoo.tasks.evaluation import Prediction
from zoo.tasks.multilabel.interpreter import TagPrediction
from zoo.tasks.regression.interpreter import ValueInterpreter, ValuePrediction
from zoo.text import numbers

type Label = str | list[str] | dict[str, float]
"""A class, tags or numbers, as a corrections file has them."""
RANKS = 10
"""So many classes or tags have a key of their own."""
_SURE = 0.95
_FAR_OUTSIDE = 3
"""A number looks wrong so many times further from the model's value than its interval reaches."""
_FAR_OVER = 1.5
"""A good picture looks wrong with this score, where 1 is the threshold."""


class Form[P: Prediction](ABC):
    field: ClassVar[str]
    """What a corrections file calls its labels."""

    def __init__(self, metadata: Metadata) -> None:
        self.interpreter = interpreter_of(metadata)

    def names(self, labelled: Sequence[Sample]) -> list[str]:
        """The classes, tags or columns to choose from."""
        return sorted({*self.interpreter.labels, *names_of(labelled)}, key=natural_key)

    @abstractmethod
    def doubt(self, answer: P) -> float:
        """From 0, for a sure answer, to about 1."""

    @abstractmethod
    def proposed(self, answer: P) -> Label: ...

    @abstractmethod
    def given(self, sample: Sample) -> Label: ...

    @abstractmethod
    def looks_wrong(self, sample: Sample, answer: P) -> float:
        """Over 0 if the model is sure that the label is wrong, and the more so the surer."""

    def suggested(self, sample: Sample, answer: P, suspect: Mapping[str, Any]) -> Label:
        """What training put in a label's place. The finished model may have learnt the label since."""
        return self.proposed(answer)

    @abstractmethod
    def hints(self, answer: P) -> list[tuple[str, str]]:
        """The likeliest names first, each with what the model says of it."""


class _Classes(Form[ClassPrediction]):
    field = "label"

    def doubt(self, answer: ClassPrediction) -> float:
        return float(margin_doubt(answer.probabilities))

    def proposed(self, answer: ClassPrediction) -> Label:
        return answer.label

    def given(self, sample: Sample) -> Label:
        return str(sample.label)

    def looks_wrong(self, sample: Sample, answer: ClassPrediction) -> float:
        is_other = self.interpreter.covers(sample) and answer.label != sample.label
        return answer.confidence - _SURE if is_other else 0

    def suggested(self, sample: Sample, answer: ClassPrediction, suspect: Mapping[str, Any]) -> Label:
        return str(suspect["suggested"])

    def hints(self, answer: ClassPrediction) -> list[tuple[str, str]]:
        return [(label, f"{chance:.0%}") for label, chance in answer.top]


class _Tags(Form[TagPrediction]):
    field = "tags"

    def doubt(self, answer: TagPrediction) -> float:
        """That of the least sure tag."""
        return max(1 - abs(2 * chance - 1) for chance in answer.probabilities.values())

    def proposed(self, answer: TagPrediction) -> Label:
        return sorted(answer.labels)

    def given(self, sample: Sample) -> Label:
        return sorted(sample.names)

    def looks_wrong(self, sample: Sample, answer: TagPrediction) -> float:
        disputed = sample.names.symmetric_difference(answer.labels).intersection(answer.probabilities)
        return max(
            (abs(answer.probabilities[tag] - (tag in sample.names)) - _SURE for tag in disputed), default=0
        )

    def suggested(self, sample: Sample, answer: TagPrediction, suspect: Mapping[str, Any]) -> Label:
        return sorted(sample.names ^ {suspect["about"]})

    def hints(self, answer: TagPrediction) -> list[tuple[str, str]]:
        ranked = sorted(answer.probabilities.items(), key=lambda pair: -pair[1])
        return [(tag, f"{chance:.0%}") for tag, chance in ranked[:RANKS]]


class _Numbers(Form[ValuePrediction]):
    field = "values"
    interpreter: ValueInterpreter

    def names(self, labelled: Sequence[Sample]) -> list[str]:
        return list(self.interpreter.labels)

    def doubt(self, answer: ValuePrediction) -> float:
        """The intervals' width, as a share of that which the training values' spread alone would give."""
        widths = [own.high - own.low for own in answer.values.values()]
        return float(np.mean(np.divide(widths, self.interpreter.details["spreads"]))) / 3.3

    def proposed(self, answer: ValuePrediction) -> Label:
        """To a hundredth of the interval or so. More figures would only be noise to type over."""
        return {
            name: round(own.value, 1 - math.floor(math.log10(own.high - own.low or 1)))
            for name, own in answer.values.items()
        }

    def given(self, sample: Sample) -> Label:
        return dict(zip(self.interpreter.labels, self.interpreter.truths([sample])[0].tolist(), strict=True))

    def looks_wrong(self, sample: Sample, answer: ValuePrediction) -> float:
        value, low, high = np.array(list(answer.values.values())).T
        reach = np.maximum(high - low, self.interpreter.details["spreads"]) / 2
        return float((abs(self.interpreter.truths([sample])[0] - value) / reach).max()) - _FAR_OUTSIDE

    def hints(self, answer: ValuePrediction) -> list[tuple[str, str]]:
        return [(name, "{} to {}".format(*numbers(own.low, own.high))) for name, own in answer.values.items()]


class _Verdicts(Form[AnomalyPrediction]):
    field = "label"
    interpreter: AnomalyInterpreter

    def names(self, labelled: Sequence[Sample]) -> list[str]:
        return list(dict.fromkeys([*self.interpreter.labels, DEFECT, *super().names(labelled)]))

    def doubt(self, answer: AnomalyPrediction) -> float:
        """It halves for each fifth that the score lies from the threshold."""
        return min(answer.score, 1 / max(answer.score, 1)) ** 4

    def proposed(self, answer: AnomalyPrediction) -> Label:
        return DEFECT if answer.anomalous else self.interpreter.labels[0]

    def given(self, sample: Sample) -> Label:
        return str(sample.label)

    def looks_wrong(self, sample: Sample, answer: AnomalyPrediction) -> float:
        return answer.score - _FAR_OVER if self.interpreter.is_good(sample) else 0

    def suggested(self, sample: Sample, answer: AnomalyPrediction, suspect: Mapping[str, Any]) -> Label:
        return DEFECT

    def hints(self, answer: AnomalyPrediction) -> list[tuple[str, str]]:
        return [(str(self.proposed(answer)), f"score {answer.score:.2f}")]


_FORMS: dict[str, type[Form[Any]]] = {
    "classification": _Classes,
    "multilabel": _Tags,
    "regression": _Numbers,
    "anomaly": _Verdicts,
}


def form_for(metadata: Metadata) -> Form[Any]:
    if not isinstance(metadata.input, Pictures):
        raise UsageError("A review is of pictures, and the model takes a table's rows.")
    if metadata.extra_inputs or metadata.task not in _FORMS:
        raise UsageError(
            "A review is for a model with one kind of label, that takes pictures alone. For this one, correct the "
            "answers of `zoo predict --csv` in a spreadsheet."
        )
    return _FORMS[metadata.task](metadata)
