"""Classification as a `Task`: softmax regression when solved, and cross-entropy by minibatches."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.data.samples import Dataset, Sample
from zoo.errors import UsageError
from zoo.graph.network import Network
from zoo.progress import notice
from zoo.protocols import OwnLoss
from zoo.recipe.methods import Steps
from zoo.recipe.settings import Recipe
from zoo.tasks.classification.calibration import (
    calibrated_scores,
    cautious_weights,
    class_weights,
    fit_temperature,
)
from zoo.tasks.classification.decision import ClassDecision
from zoo.tasks.classification.interpreter import ClassInterpreter
from zoo.tasks.classification.least_squares import solve_least_squares
from zoo.tasks.classification.metrics import ClassEpoch, accuracy_of, confusion_matrix, mean_figures
from zoo.tasks.classification.solver import solve
from zoo.tasks.evaluation import Epoch
from zoo.tasks.evidence import Evidence, Scores, Solution
from zoo.tasks.marks import Score
from zoo.tasks.task import Decision, Habits, Objective, Task
from zoo.text import counted, some

_LARGEST_EPOCH_MATRIX = 20


class Classification(Task):
    habits = Habits(bears_odd_flips=False, smooths_labels=True, needs_detail=False)
    interpreter: ClassInterpreter

    def __init__(self, interpreter: ClassInterpreter, recipe: Recipe) -> None:
        super().__init__(interpreter, recipe)
        self.classes, self._balanced = interpreter.labels, recipe.training.balanced

    def targets(self, samples: Sequence[Sample]) -> Tensor:
        return torch.tensor(list(map(self.interpreter.position, samples)), dtype=torch.long)

    def stratum(self, sample: Sample) -> Hashable:
        return sample.label

    def check_data(self, dataset: Dataset, source: str) -> None:
        if len(dataset.classes) < 2:
            has = (
                f"only one class, {dataset.classes[0]!r}"
                if dataset.classes
                else "no readable training samples"
            )
            cause = f" {dataset.skipped[-1].path}: {dataset.skipped[-1].reason}." if dataset.skipped else ""
            raise UsageError(
                f"{source} has {has}.{cause} A classifier needs two classes or more, each in a folder of its own."
                + (
                    " If these are good parts, give `--task anomaly`."
                    if dataset.classes and not dataset.columns
                    else ""
                )
            )
        counts = Counter(sample.label for sample in dataset.train)
        if strays := counts.pop(None, 0):
            notice(f"Left out of training: {counted(strays, 'sample')} of no class.")
        if small := [f"{label} ({count})" for label, count in counts.items() if count <= 2]:
            notice(
                f"These classes have only one or two samples: {some(small)}. They are learnt, but their accuracy can "
                "hardly be measured."
            )
        self.check_recalls(self.classes, "a class")

    @torch.no_grad()
    def check_network(self, network: Network) -> None:
        if network.output_shapes[0] != (len(self.classes),):
            raise UsageError(
                f"The network's output {network.outputs[0]!r} has shape {network.output_shapes[0]}, and the data has "
                f'{len(self.classes)} classes. Give it a head of that width, as with `--head linear` or head="linear".'
            )
        if network.backbone is None:
            outputs = network.eval()(torch.randn(2, *network.input_shapes[0]))
            if (outputs >= 0).all() and torch.allclose(outputs.sum(1), torch.ones(2)):
                raise UsageError(
                    "The network ends in a softmax, and training needs logits. Take it off with `remove_vertex`, or "
                    "use `replace_head`. The exported file gets its own."
                )

    def solve(
        self, features: Tensor, targets: Tensor, folds: Tensor, penalty: float | None, device: torch.device
    ) -> Solution:
        return solve(
            features, targets, len(self.classes), folds, balanced=self._balanced, l2=penalty, device=device
        )

    def quick_solvers(self) -> Sequence[Callable[[Tensor, Tensor, Tensor], Solution]]:
        return [partial(solve_least_squares, classes=len(self.classes), balanced=self._balanced)]

    def output_scale(self, held_out: Scores) -> float:
        return fit_temperature(held_out.outputs, held_out.targets, self._balanced).value

    def losses(self, held_out: Scores, train_targets: Tensor) -> Tensor:
        """Brier's score."""
        _, targets, logits = calibrated_scores(held_out, train_targets, self._balanced)
        chances = logits.softmax(1)
        squares = chances.square().sum(1) - 2 * chances.gather(1, targets[:, None])[:, 0] + 1
        return squares * cautious_weights(targets, train_targets, self._balanced)

    def room_to_gain(self, evidence: Evidence) -> float:
        """The share of wrong answers."""
        _, targets, logits = calibrated_scores(evidence.held_out, evidence.train_targets, self._balanced)
        weights = cautious_weights(targets, evidence.train_targets, self._balanced)
        return float(weights[logits.argmax(1) != targets].sum() / weights.sum())

    def objective(
        self, head: nn.Module, train_targets: Tensor, settings: Steps, device: torch.device
    ) -> Objective:
        weights = class_weights(train_targets, len(self.classes), self._balanced)
        # A head's own loss takes no weights, so its classes are balanced by how often they are drawn.
        own_loss, draws = (head.loss, weights[train_targets]) if isinstance(head, OwnLoss) else (None, None)
        return _CrossEntropy(weights.to(device), self._balanced, settings.label_smoothing, own_loss, draws)

    def calibrate(self, evidence: Evidence) -> Decision:
        return ClassDecision(self, evidence)


@dataclass
class _CrossEntropy(Objective):
    weights: Tensor
    balanced: bool
    smoothing: float
    own_loss: Callable[[Tensor, Tensor], Tensor] | None
    sample_weights: Tensor | None = None

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.own_loss:
            return self.own_loss(outputs, targets)
        losses = functional.cross_entropy(outputs, targets, reduction="none", label_smoothing=self.smoothing)
        return (losses * self.weights[targets]).mean()

    def score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs.argmax(1) == targets).float().mean()

    def measure(self, validation: Scores) -> Score:
        return Score("accuracy", float(self.score(validation.outputs, validation.targets)))

    def epoch(self, number: int, seconds: float, steps: Tensor, validation: Scores | None) -> Epoch:
        losses, accuracies = steps.tolist()
        epoch = ClassEpoch(number, seconds=seconds, step_losses=losses, step_accuracies=accuracies)
        if losses:
            epoch = replace(epoch, train_loss=fmean(losses), train_accuracy=fmean(accuracies))
        if validation is None:
            return epoch
        (_, targets, logits), classes = validation, len(self.weights)
        confusion = confusion_matrix(targets.numpy(), logits.argmax(1).numpy(), classes)
        figures: dict[str, Any] = {
            "loss": functional.cross_entropy(
                logits, targets, class_weights(targets, classes, self.balanced)
            ).item(),
            "accuracy": accuracy_of(confusion),
            "confusion": confusion.tolist() if classes <= _LARGEST_EPOCH_MATRIX else None,
            **mean_figures(confusion),
        }
        return replace(epoch, **figures)

    def restored(self, record: Mapping[str, Any]) -> Epoch:
        return ClassEpoch(**record)

    def merit(self, epoch: Epoch) -> float:
        assert isinstance(epoch, ClassEpoch)
        return (epoch.recall if self.balanced else epoch.accuracy) or 0
