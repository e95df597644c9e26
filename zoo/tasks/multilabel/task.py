"""Multi-label classification as a `Task`: ridge regression when solved, and binary cross-entropy by minibatches.

A network gives what it adds to each tag's log odds among the training samples, so a head of zeros is a fair guess.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.data.samples import Dataset, Sample
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.recipe.methods import Steps
from zoo.recipe.settings import Recipe
from zoo.tasks.evidence import Evidence, Scores, Solution
from zoo.tasks.marks import Score
from zoo.tasks.multilabel.calibration import fit_platt
from zoo.tasks.multilabel.decision import TagDecision
from zoo.tasks.multilabel.interpreter import TagInterpreter, tag_counts
from zoo.tasks.multilabel.metrics import mean_average_precision
from zoo.tasks.ridge import solve_ridge
from zoo.tasks.task import FLIPS, Decision, Habits, Objective, Task
from zoo.text import some

_FEW = 5


class MultiLabel(Task):
    interpreter: TagInterpreter
    habits = Habits(assumed=frozenset({"lighting"}), tested=FLIPS, length=1.5)
    """Shifting, zooming or tilting could cut off the one spot that a tag is for. Rare tags are learnt slowly."""

    def __init__(self, interpreter: TagInterpreter, recipe: Recipe, train: Sequence[Sample]) -> None:
        super().__init__(interpreter, recipe)
        self._counts = tag_counts(train)
        self._shares = torch.tensor([self._counts[tag] for tag in interpreter.labels]) / max(1, len(train))
        self._base = self._shares.logit()

    def targets(self, samples: Sequence[Sample]) -> Tensor:
        truth = np.array(list(map(self.interpreter.truth, samples)), np.float32)
        return torch.from_numpy(truth.reshape(len(samples), len(self._base)))

    def stratum(self, sample: Sample) -> Hashable:
        """Its rarest tag, since that is the hardest to spread."""
        tags = (tag for tag in sample.names if self._counts[tag] > 1)
        return min(tags, key=lambda tag: (self._counts[tag], tag), default="")

    def check_data(self, dataset: Dataset, source: str) -> None:
        tags = self.interpreter.labels
        if not tags:
            raise UsageError(
                f"{source} has no tag to learn: each needs two samples or more that have it, and one that does not. "
                "If a cell holds several, name what parts them, as in `--dataset 'list:separator=\" \"'`."
            )
        if once := sorted(repr(tag) for tag, count in self._counts.items() if count == 1):
            notice(
                f"Left out, since only one training sample has each: the tags {some(once)}. Check their spelling."
            )
        if everywhere := sorted(
            repr(tag) for tag, count in self._counts.items() if count == len(dataset.train)
        ):
            notice(f"Left out, since every training sample has them: the tags {some(everywhere)}.")
        if rare := [f"{tag} ({self._counts[tag]})" for tag in tags if self._counts[tag] < _FEW]:
            notice(
                f"These tags have very few samples: {some(rare)}. They are learnt, but can hardly be measured."
            )
        self.check_recalls(tags, "a tag that is learnt")

    def solve(
        self, features: Tensor, targets: Tensor, folds: Tensor, penalty: float | None, device: torch.device
    ) -> Solution:
        """With targets on this scale, least squares gives log odds as linear discriminant analysis does."""
        return solve_ridge(
            features, (targets - self._shares) / (self._shares * (1 - self._shares)), folds, penalty
        )

    def losses(self, held_out: Scores, train_targets: Tensor) -> Tensor:
        """Brier's score. Rare tags count for more, as they do in the mean average precision."""
        _, targets, outputs = held_out
        slopes, intercepts = fit_platt(outputs, targets, self._base)
        weights = (self._shares * (1 - self._shares)).rsqrt()
        return ((outputs * slopes + intercepts).sigmoid() - targets).square() @ (weights / weights.sum())

    def room_to_gain(self, evidence: Evidence) -> float:
        return 1 - (_measured(evidence.held_out).value or 0)

    def objective(
        self, head: nn.Module, train_targets: Tensor, settings: Steps, device: torch.device
    ) -> Objective:
        return _BinaryCrossEntropy(self._base.to(device), settings.label_smoothing)

    def calibrate(self, evidence: Evidence) -> Decision:
        return TagDecision(self, evidence, self._base)


def _measured(scores: Scores) -> Score:
    return mean_average_precision(scores.targets.bool().numpy(), scores.outputs.numpy())


@dataclass
class _BinaryCrossEntropy(Objective):
    base: Tensor
    smoothing: float

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        smoothed = targets.lerp(self.base.sigmoid().expand_as(targets), self.smoothing)
        return functional.binary_cross_entropy_with_logits(outputs + self.base, smoothed)

    def measure(self, validation: Scores) -> Score:
        return _measured(validation)
