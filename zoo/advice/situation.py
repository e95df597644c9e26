"""What the next steps are drawn from, and what one is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from zoo.advice.commands import Commands
from zoo.advice.outlook import Outlook, Unseen, is_like_guessing, outlook
from zoo.advice.trends import Trend, has_little_left, trend
from zoo.data.samples import Sample
from zoo.data.splits import CROSS_VALIDATION
from zoo.inputs.pictures import Pictures
from zoo.runtime.metadata import Metadata
from zoo.tasks.evaluation import Evaluation
from zoo.tasks.results import Curve

_OFTEN_WRONG = 0.75
"""A model whose score is under this share doubts many labels that are right."""


@dataclass(frozen=True)
class Situation:
    """What is known of a training run or of an evaluation."""

    evaluation: Evaluation[Any]
    unseen: Unseen
    commands: Commands
    model: Metadata
    train: Sequence[Sample] = ()
    """Empty for an evaluation, which knows none of what follows."""
    curves: Sequence[Curve] = ()
    doubted: int = 0
    """How many samples have a suspect label, or a copy under another."""
    is_limited: bool = False
    """Whether `--limit` left samples out."""
    was_searched: bool = False
    seconds: float = 0
    """What the candidates took."""
    size: tuple[int, int] | None = None
    """What pictures are shrunk to, if they have much more detail than that."""

    @cached_property
    def outlook(self) -> Outlook:
        return outlook(self.evaluation, self.unseen)

    @cached_property
    def trends(self) -> list[Trend]:
        return [trend(curve, self.evaluation.by_output[curve.output]) for curve in self.curves]

    @cached_property
    def has_room(self) -> bool:
        """Whether the model could be clearly better."""
        return not all(map(has_little_left, self.evaluation.by_output.values()))

    @cached_property
    def is_poor_judge(self) -> bool:
        """Whether the model is wrong too often for its doubts about labels to weigh much."""
        return any(
            is_like_guessing(own) or (own.score.is_share and (own.score.value or 0) < _OFTEN_WRONG)
            for own in self.evaluation.by_output.values()
        )

    @cached_property
    def counts(self) -> Counter[str]:
        """How many training samples each class or tag has."""
        return Counter(name for sample in self.train for name in sample.names)

    @property
    def nouns(self) -> str:
        return f"{self.evaluation.noun}s"

    @property
    def is_tested_on_its_own(self) -> bool:
        """Whether the headline comes from the training split, so that both grow together."""
        return bool(self.train) and self.evaluation.split in (CROSS_VALIDATION, "holdout")

    @property
    def can_review(self) -> bool:
        """`zoo review` takes a model of pictures alone, with one kind of label."""
        model = self.model
        return isinstance(model.input, Pictures) and not model.extra_inputs and model.task != "multitask"


class Step(NamedTuple):
    kind: str
    title: str
    text: str
    commands: Sequence[str | None]
    """In the order to run them. None stands for one that can't be spelt, as for a network built in Python."""

    def as_dict(self) -> dict[str, Any]:
        return self._asdict() | {"commands": list(filter(None, self.commands))}
