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
from zoo.training.novelty import Distance, Novelty, Texture
from zoo.training.recipe import Recipe


@dataclass(frozen=True)
class HeldOut:
    """Scores of samples from a model that was not fitted on them. Nothing else sets a decision."""

    samples: Sequence[Sample]
    targets: Tensor
    logits: Tensor
    distances: Tensor
    trained_on: Tensor
    """How many training samples each class has."""
    folds: Tensor | None = None
    """Each sample's, if the scores come from cross-validation."""

    def neutral(self, balanced: bool) -> tuple[float, Tensor]:
        """The temperature, and the offsets that follow it, that calibrate these logits and favour no class."""
        lift = lift_rare_classes(self.logits, self.targets, self.trained_on) * balanced
        temperature = fit_temperature(self.logits + lift, self.targets, balanced).value
        return temperature, lift / temperature


class Decision(nn.Module):
    temperature: Tensor
    offsets: Tensor

    def __init__(
        self,
        held: HeldOut,
        distance: Distance,
        classes: Sequence[str],
        recipe: Recipe,
        texture: Texture | None = None,
    ) -> None:
        super().__init__()
        self.texture = texture if recipe.unknown_share else None
        self.classes, self.width, self._wanted = classes, distance.means.shape[1], recipe.min_recall
        self.novelty = Novelty(distance, held.logits, held.distances, recipe.unknown_share)
        temperature, lift = held.neutral(recipe.training.balanced)
        logits = held.logits / temperature + lift
        _check_evidence(held.targets, classes, recipe.min_recall)
        self.favour = _offsets(logits, held.targets, classes, recipe.min_recall)
        """The part of `offsets` that `min_recall` asks for."""
        self.operating_point = _costs(logits, self.favour, held.targets, classes, recipe.min_recall)
        self.register_buffer("temperature", torch.tensor(temperature))
        self.register_buffer("offsets", lift + self.favour)

    def forward(
        self, logits: Tensor, embedding: Tensor, inputs: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`inputs` are the network's own, which only a `texture` test needs."""
        unknown = self.novelty(logits, embedding)
        if self.texture is not None:
            unknown = unknown | self.texture(inputs)
        return self.calibrated(logits).softmax(1), unknown, embedding

    def calibrated(self, logits: Tensor) -> Tensor:
        return logits / self.temperature + self.offsets

    def neutral(self, logits: Tensor) -> Tensor:
        """Calibrated, without the operating point, which would make right labels look wrong."""
        return self.calibrated(logits) - self.favour

    def cross_validated(self, held: HeldOut, split: str) -> Evaluation:
        """Each fold gets the operating point that the others set. Its own samples would all reach theirs."""
        assert held.folds is not None
        logits = self.neutral(held.logits)
        favours = {
            fold: _offsets(
                logits[held.folds != fold], held.targets[held.folds != fold], self.classes, self._wanted
            )
            for fold in (held.folds.unique().tolist() if self._wanted else ())
        }
        for fold, favour in favours.items():
            logits[held.folds == fold] += favour
        flags = self.novelty.flags(held.logits, held.distances).tolist()
        probabilities = (row for part in logits.split(4096) for row in part.softmax(1).numpy())
        rows = zip(held.samples, held.targets.tolist(), probabilities, flags, strict=True)
        return Evaluation(self.classes, [Answer.of(*row) for row in rows], split=split)


def _check_evidence(targets: Tensor, classes: Sequence[str], wanted: Mapping[str, float]) -> None:
    for label, recall in wanted.items():
        count = int((targets == classes.index(label)).sum())
        if not count:
            raise UsageError(
                f"--min-recall needs held-out samples of {label!r}, and there are too few to spare."
            )
        if (count + 1) * (1 - recall) < 1:
            notice(
                f"With {counted(count, 'held-out sample')} of {label!r}, a recall of {recall:.1%} can't be vouched for."
            )


def _offsets(logits: Tensor, targets: Tensor, classes: Sequence[str], wanted: Mapping[str, float]) -> Tensor:
    """The least that must be added to the named classes' logits for them to reach their recall."""
    offsets = torch.zeros(len(classes))
    own = {label: rows for label in wanted if len(rows := logits[targets == classes.index(label)])}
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
