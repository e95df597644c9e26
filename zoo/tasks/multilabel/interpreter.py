"""Labels as sets of tags, and a file's outputs as each tag's probability."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import NO_TAGS, Dataset, Sample, names_of
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.runtime.model_file import Outputs
from zoo.tasks.evaluation import Cell, Prediction
from zoo.tasks.interpreter import Interpreter, Values, counts_text, first_split
from zoo.tasks.multilabel.metrics import TagAnswer, TagEvaluation
from zoo.text import counted, some

if TYPE_CHECKING:
    from zoo.recipe.settings import Recipe
    from zoo.tasks.task import Task


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TagPrediction(Prediction):
    labels: tuple[str, ...]
    """The tags that reach their thresholds, likeliest first."""
    probabilities: dict[str, float]
    """Of every tag."""
    unknown: bool

    @property
    def subject(self) -> str:
        return self.labels[0] if self.labels else max(self.probabilities, key=self.probabilities.__getitem__)

    def text(self, top: int = 1) -> str:
        tags = ", ".join(f"{tag} {self.probabilities[tag]:.1%}" for tag in self.labels) or NO_TAGS
        return f"unknown (best guess: {tags})" if self.unknown else tags

    def cells(self) -> dict[str, Cell]:
        chances = {f"probability_{tag}": f"{chance:.6f}" for tag, chance in self.probabilities.items()}
        return {"labels": ";".join(self.labels), "unknown": self.unknown, **chances}

    def as_dict(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "labels": list(self.labels),
            "probabilities": self.probabilities,
            "unknown": self.unknown,
        }


def tag_counts(samples: Sequence[Sample]) -> Counter[str]:
    return Counter(tag for sample in samples for tag in sample.names)


class TagInterpreter(Interpreter):
    name: ClassVar[str] = "multilabel"
    title: ClassVar[str] = "Multi-label"

    @classmethod
    def for_training(cls, dataset: Dataset, recipe: Recipe) -> Self:
        """A tag that is seen once can't be both learnt and calibrated, and one that all have tells nothing."""
        counts = tag_counts(dataset.train)
        return cls(sorted(tag for tag, count in counts.items() if 1 < count < len(dataset.train)))

    def describe(self, dataset: Dataset) -> str:
        samples = first_split(dataset)
        bare = sum(not sample.names for sample in samples)
        return f"{counts_text(tag_counts(samples), dataset, 'tag')} {counted(bare, 'has', 'have')} none.".lstrip()

    def check_labels(self, samples: Sequence[Sample], source: str) -> None:
        if (given := names_of(samples)) and given.isdisjoint(self.labels):
            raise UsageError(
                f"None of the tags of {source} ({some(sorted(given))}) is one of the model's "
                f"({some(self.labels)}). Tags are matched by name."
            )

    def truth(self, sample: Sample) -> NDArray[np.bool_]:
        return np.fromiter(map(sample.names.__contains__, self.labels), np.bool_)

    def task(self, recipe: Recipe, train: Sequence[Sample]) -> Task:
        from zoo.tasks.multilabel.task import MultiLabel

        return MultiLabel(self, recipe, train)

    def prediction(self, outputs: Outputs, top: int) -> TagPrediction:
        chances = dict(zip(self.labels, outputs.values["probabilities"].tolist(), strict=True))
        present = (self.labels[index] for index in np.flatnonzero(outputs.values["present"]))
        return TagPrediction(
            path=outputs.path,
            labels=tuple(sorted(present, key=chances.__getitem__, reverse=True)),
            probabilities=chances,
            unknown=bool(outputs.values["unknown"]),
            embedding=outputs.values["embedding"],
        )

    def csv_columns(self, top: int) -> list[str]:
        return ["path", "labels", "unknown", "error", *(f"probability_{tag}" for tag in self.labels)]

    def label_score(self, outputs: Values, label: str) -> float:
        chance = float(outputs["probabilities"][self.labels.index(label)])
        return float(np.log((chance + 1e-7) / (1 - chance + 1e-7)))

    def answer(self, sample: Sample, outputs: Values) -> TagAnswer:
        return TagAnswer(
            sample, self.truth(sample), outputs["probabilities"], outputs["present"], bool(outputs["unknown"])
        )

    def evaluation(self, answers: Sequence[TagAnswer], **facts: Any) -> TagEvaluation:
        return TagEvaluation(self.labels, answers, **facts)

    def give_notice_of(self, samples: Sequence[Sample]) -> None:
        if foreign := sorted(names_of(samples).difference(self.labels)):
            notice(
                f"The model has no tag {some([repr(tag) for tag in foreign])}, so the figures leave that out."
            )

    def sections(self) -> tuple[str, dict[str, Any]]:
        from zoo.tasks.multilabel import plots

        return "zoo.tasks.multilabel", {"plots": plots}
