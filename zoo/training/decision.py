"""From logits to what the model says: calibrated probabilities, an operating point and "unknown"."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from zoo.data.samples import Sample
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.report.metrics import Answer, Evaluation, accuracy_of, class_figures, confusion_matrix
from zoo.text import counted
from zoo.training.calibration import fit_temperature, lift_rare_classes
from zoo.training.novelty import Distance, Novelty
from zoo.training.recipe import Recipe
from zoo.training.suspects import find_suspects


@dataclass(frozen=True)
class HeldOut:
    """Scores of samples from a model that was not fitted on them. Nothing else sets a decision."""

    samples: Sequence[Sample]
    targets: Tensor
    logits: Tensor
    distances: Tensor
    trained_on: Tensor
    """How many training samples each class has."""

    def at(self, positions: Tensor) -> "HeldOut":
        samples = [self.samples[position] for position in positions.tolist()]
        return HeldOut(
            samples,
            self.targets[positions],
            self.logits[positions],
            self.distances[positions],
            self.trained_on,
        )


class Decision(nn.Module):
    temperature: Tensor
    offsets: Tensor

    def __init__(self, held: HeldOut, distance: Distance, classes: Sequence[str], recipe: Recipe) -> None:
        super().__init__()
        self.classes, self.width = classes, distance.means.shape[1]
        self.novelty = Novelty(distance, held.logits, held.distances, recipe.unknown_share)
        balanced = recipe.training.balanced
        lift = lift_rare_classes(held.logits, held.targets, held.trained_on) * balanced
        temperature = fit_temperature(held.logits + lift, held.targets, balanced).value
        logits = (held.logits + lift) / temperature
        asked = _offsets(logits, held.targets, classes, recipe.min_recall)
        self.operating_point = _costs(logits, asked, held.targets, classes, recipe.min_recall)
        self.register_buffer("temperature", torch.tensor(temperature))
        self.register_buffer("offsets", lift / temperature + asked)

    def forward(self, logits: Tensor, embedding: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.calibrated(logits).softmax(1), self.novelty(logits, embedding), embedding

    def calibrated(self, logits: Tensor) -> Tensor:
        return logits / self.temperature + self.offsets

    def evaluation(self, held: HeldOut, split: str) -> Evaluation:
        flags = self.novelty.flags(held.logits, held.distances).tolist()
        parts = (self.calibrated(part) for part in held.logits.split(4096))
        probabilities = (row for part in parts for row in part.softmax(1).numpy())
        rows = zip(held.samples, held.targets.tolist(), probabilities, flags, strict=True)
        return Evaluation(self.classes, [Answer.of(*row) for row in rows], split=split)


def suspect_labels(held: HeldOut, distance: Distance, classes: Sequence[str], recipe: Recipe) -> Evaluation:
    """The answers for the samples whose labels are probably wrong."""
    # An operating point would make right labels look wrong.
    decision = Decision(held, distance, classes, recipe.model_copy(update={"min_recall": {}}))
    return decision.evaluation(
        held.at(find_suspects(decision.calibrated(held.logits), held.targets)), "train"
    )


def _offsets(logits: Tensor, targets: Tensor, classes: Sequence[str], wanted: Mapping[str, float]) -> Tensor:
    """The least that must be added to the named classes' logits for them to reach their recall."""
    offsets = torch.zeros(len(classes))
    own = {label: logits[targets == classes.index(label)] for label in wanted}
    for label, rows in own.items():
        if not len(rows):
            raise UsageError(
                f"--min-recall needs held-out samples of {label!r}, and there are too few to spare."
            )
        if (len(rows) + 1) * (1 - wanted[label]) < 1:
            notice(
                f"With {counted(len(rows), 'held-out sample')} of {label!r}, a recall of {wanted[label]:.1%} "
                f"can't be vouched for. All of them are caught; expect about {len(rows) / (len(rows) + 1):.1%}."
            )
    # Raising one class takes samples from the others, so go round until all are content.
    for _ in range(100):
        before = offsets.clone()
        for label, rows in own.items():
            index, shifted = classes.index(label), rows + offsets
            rival = shifted.index_fill(1, torch.tensor(index), -math.inf).amax(1)
            # A new sample falls below the k-th of n margins with a chance of k / (n + 1).
            k = max(1, math.floor((1 - wanted[label]) * (len(rows) + 1) + 1e-9))
            if (margin := (shifted[:, index] - rival).kthvalue(k).values) <= 0:
                offsets[index] += 1e-2 - margin
        if torch.equal(before, offsets):
            return offsets
    raise UsageError(
        f"The recalls asked for {', '.join(wanted)} can't all be reached at once. Lower one of them."
    )


def _costs(
    logits: Tensor, offsets: Tensor, targets: Tensor, classes: Sequence[str], wanted: Mapping[str, float]
) -> list[dict[str, Any]]:
    """What the operating point gains and loses on the held-out samples."""
    costs = []
    for label, target in wanted.items():
        cost: dict[str, Any] = {"label": label, "target": target}
        for suffix, shifted in (("_before", logits), ("", logits + offsets)):
            confusion = confusion_matrix(targets.numpy(), shifted.argmax(1).numpy(), len(classes))
            figures = class_figures(confusion)[classes.index(label)]
            cost[f"recall{suffix}"], cost[f"precision{suffix}"] = figures.recall, figures.precision
            cost[f"accuracy{suffix}"] = accuracy_of(confusion)
        changes = (
            f"{k} {cost[f'{k}_before']:.1%} to {cost[k]:.1%}" for k in ("recall", "precision", "accuracy")
        )
        notice(f"The operating point for {label!r} takes held-out {', '.join(changes)}.")
        costs.append(cost)
    return costs
