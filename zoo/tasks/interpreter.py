"""The half of a task that needs no torch: what labels mean, and what a file's outputs say."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy.typing import NDArray

from zoo.data.samples import Dataset, Sample, Skipped
from zoo.progress import bar
from zoo.runtime.model_file import Outputs, OutputSource
from zoo.tasks.evaluation import Evaluation, Prediction
from zoo.text import counted, some

if TYPE_CHECKING:
    from zoo.data.sources.tasks import Tasks
    from zoo.recipe.settings import Recipe
    from zoo.tasks.task import Task

type Values = Mapping[str, NDArray[Any]]
"""One sample's outputs, by name."""
_NAMED = 20


class Interpreter(ABC):
    name: ClassVar[str]
    """As the file's metadata gives it."""
    title: ClassVar[str]
    """What a run's first line calls the task."""
    has_verdicts: ClassVar[bool] = False
    """Whether its counts hang only on a few choices for each sample, which `verdicts` gives."""

    def __init__(self, labels: Sequence[str], details: Mapping[str, Any] = {}) -> None:
        self.labels = tuple(labels)
        """A name for each value that the network gives."""
        self.details = details
        """What else the file's metadata must keep, as plain data."""

    @classmethod
    @abstractmethod
    def for_training(cls, dataset: Dataset, recipe: Recipe) -> Self:
        """With the labels of a dataset's training split."""

    @property
    def tasks(self) -> Tasks:
        """The recipe's `task`."""
        return self.name

    def settings(self) -> dict[str, Any]:
        """The keys of a recipe that it has settled."""
        return {"task": self.tasks}

    @property
    def columns(self) -> Sequence[str]:
        """The label columns of a list, if the file itself knows them."""
        return ()

    @property
    def widths(self) -> dict[str, int]:
        """How many values each of `columns` needs."""
        return dict.fromkeys(self.columns, 1)

    @property
    def names(self) -> Sequence[str]:
        """The classes and tags, for other data to be spelt by."""
        return self.labels

    @abstractmethod
    def describe(self, dataset: Dataset) -> str:
        """A sentence on the labels and their counts."""

    def check_labels(self, samples: Sequence[Sample], source: str) -> None:  # noqa: B027 (most have none)
        """Refuse labels that a finished model can't be scored on. `source` is what the user calls the data."""

    def covers(self, sample: Sample) -> bool:
        """Whether the model can be right or wrong about a sample."""
        return sample.label is not None

    def only_measures(self, sample: Sample) -> bool:
        """Whether a sample is never learnt from, in any split. Then it is new, however like a learnt one it is."""
        return False

    def learns_from(self, sample: Sample) -> bool:
        return self.covers(sample) and not self.only_measures(sample)

    @abstractmethod
    def task(self, recipe: Recipe, train: Sequence[Sample]) -> Task:
        """The other half. This imports torch."""

    @abstractmethod
    def prediction(self, outputs: Outputs, top: int) -> Prediction: ...

    @abstractmethod
    def csv_columns(self, top: int) -> list[str]:
        """The header of `zoo predict --csv`, with `path` and `error` in it."""

    @abstractmethod
    def label_score(self, outputs: Values, label: str) -> float:
        """How strongly one sample's outputs speak for a label, without bounds. `explain` draws its changes."""

    @abstractmethod
    def answer(self, sample: Sample, outputs: Values) -> Any:
        """The task's kind of `Answer`."""

    @abstractmethod
    def evaluation(self, answers: Sequence[Any], **facts: Any) -> Evaluation[Any]:
        """`facts` are the other fields of `Evaluation`."""

    def verdicts(self, samples: Sequence[Sample], outputs: Values) -> NDArray[Any]:
        """A row of choices for each sample, from the outputs of all."""
        raise NotImplementedError

    def give_notice_of(self, samples: Sequence[Sample]) -> None:  # noqa: B027
        """Say which labels of samples that are about to be scored the model lacks."""

    def evaluate(
        self, file: OutputSource, samples: Sequence[Sample], split: str, kept: list[Values] | None = None
    ) -> Evaluation[Any]:
        """`kept` gets the outputs for each sample that the model covers."""
        self.give_notice_of(samples)
        answers, skipped = [], []
        with bar("Evaluating", len(samples)) as advance:
            for sample, outputs in zip(samples, file.outputs(samples), strict=True):
                advance(1)
                if isinstance(outputs, Skipped):
                    skipped.append(outputs)
                    continue
                answers.append(self.answer(sample, outputs.values))
                if kept is not None and self.covers(sample):
                    kept.append(outputs.values)
        return self.evaluation(
            answers, skipped=skipped, provider=file.provider, split=split, noun=file.metadata.input.noun
        )

    @abstractmethod
    def sections(self) -> tuple[str, dict[str, Any]]:
        """The package whose `templates/sections.html` has this task's parts of the page, and the names that it uses."""


def counts_text(counts: Mapping[str, int], dataset: Dataset, *nouns: str) -> str:
    """As in "2 classes in train: cat (12), dog (9)."."""
    names, present = sorted(counts), [name for name, samples in dataset.splits.items() if samples]
    text = some([f"{name} ({counts[name]:,})" for name in names], _NAMED)
    if rest := [counts[name] for name in names[_NAMED:]]:
        text += f" ({min(rest):,}{f' to {max(rest):,}' if max(rest) > min(rest) else ''} each)"
    return (
        f"{counted(len(counts), *nouns)}{f' in {present[0]}' if present[1:] else ''}: {text}."
        if counts
        else ""
    )


def first_split(dataset: Dataset) -> Sequence[Sample]:
    return dataset.train or dataset.valid or dataset.test
