"""The half of a task that needs no torch: what labels mean, and what a file's outputs say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from numpy.typing import NDArray

from zoo.data.samples import Dataset, Sample
from zoo.errors import ZooError
from zoo.runtime.model_file import ModelFile, Outputs
from zoo.tasks.classification.comparison import Comparison
from zoo.tasks.classification.interpreter import ClassInterpreter, Prediction
from zoo.tasks.classification.metrics import Epoch, Evaluation
from zoo.tasks.marks import Mark

if TYPE_CHECKING:
    from zoo.recipe.settings import Recipe
    from zoo.tasks.task import Task

# The rest of the library takes the types of results from here, so that another task need only widen them.
__all__ = [
    "DEFAULT_TASK",
    "Comparison",
    "Epoch",
    "Evaluation",
    "Interpreter",
    "Prediction",
    "interpreter_for",
]

DEFAULT_TASK = "classification"


class Interpreter(Protocol):
    name: ClassVar[str]
    """As `--task` and the file's metadata give it."""
    labels: tuple[str, ...]
    """A name for each value that the network gives."""

    def __init__(self, labels: Sequence[str]) -> None: ...

    @classmethod
    def for_training(cls, dataset: Dataset) -> Self:
        """With the labels of a dataset's training split."""

    @staticmethod
    def check_labels(dataset: Dataset, source: str) -> None:
        """Refuse labels that look like another task's. `source` is what the user calls the data."""

    @staticmethod
    def describe(dataset: Dataset) -> str:
        """A sentence on the labels and their counts."""

    def covers(self, sample: Sample) -> bool:
        """Whether the model can be right or wrong about a sample."""

    def task(self, recipe: Recipe) -> Task:
        """The other half. This imports torch."""

    def prediction(self, outputs: Outputs, top: int) -> Prediction: ...

    def label_score(self, outputs: Mapping[str, NDArray[Any]], label: str) -> float:
        """How strongly one sample's outputs speak for a label, without bounds. `explain` draws its changes."""

    def evaluate(self, file: ModelFile, samples: Sequence[Sample], split: str) -> Evaluation: ...

    def marks(self, evaluation: Evaluation) -> dict[Sample, Mark]:
        """How well each scored sample was answered. `zoo.compare` ranks models by these."""

    def headline(self, evaluation: Evaluation) -> str: ...

    def compare(self, before: Evaluation, after: Evaluation) -> Comparison:
        """The figures of a changed file beside its original's."""

    def sections(self) -> tuple[str, dict[str, Any]]:
        """The package whose `templates/sections.html` has this task's parts of the page, and the names that it uses."""


_INTERPRETERS: dict[str, type[Interpreter]] = {"classification": ClassInterpreter}


def interpreter_for(task: str) -> type[Interpreter]:
    if task not in _INTERPRETERS:
        raise ZooError(f"This zoograft does not know the task {task!r}. Upgrade it.")
    return _INTERPRETERS[task]
