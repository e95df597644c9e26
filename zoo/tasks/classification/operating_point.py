"""Offsets that favour some classes, so that they reach the recall that `--min-recall` asks for."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from zoo.errors import UsageError
from zoo.progress import notice
from zoo.tasks.classification.metrics import accuracy_of, class_figures, confusion_matrix
from zoo.tasks.recalls import least_to_catch


def recall_offsets(
    logits: Tensor, targets: Tensor, classes: Sequence[str], wanted: Mapping[str, float]
) -> Tensor:
    """The least that must be added to the named classes' logits for them to reach their recall."""
    offsets = torch.zeros(len(classes))
    own = {label: rows for label in wanted if len(rows := logits[targets == classes.index(label)])}
    # Raising one class takes samples from the others, so go round until all reach theirs.
    for _ in range(100):
        before = offsets.clone()
        for label, rows in own.items():
            index, shifted = classes.index(label), rows + offsets
            rival = shifted.index_fill(1, torch.tensor(index), -math.inf).amax(1)
            if (margin := least_to_catch(shifted[:, index] - rival, wanted[label])) <= 0:
                offsets[index] += 1e-2 - margin
        if torch.equal(before, offsets):
            return offsets
    raise UsageError(
        f"The recalls asked for {', '.join(wanted)} can't all be reached at once. Lower one of them."
    )


def offset_costs(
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
