"""Tells unrelated pictures by the statistics of a layer midway through the network.

Fine-tuning draws every picture's embedding towards one of the classes, related or not. Earlier layers stay general.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/field.py."""

    directions: int = 32
    """How many of the directions in which ordinary pictures vary most are discounted."""
    quantile: float = 0.98
    beyond: float = 2
    """A picture is flagged at so many times that quantile of ordinary pictures' distances."""
    beyond_if_frozen: float = 1.25
    """Frozen layers have not fitted the training pictures, and end deeper, where all distances are more alike."""


_TUNING = _Tuning()
_FARTHEST = 30
"""Standardised values are clipped here, so that their squares fit in float16."""
FEWEST_GROUPS = 20


class _Distance(nn.Module):
    """A low-rank Mahalanobis distance to the mean, squared."""

    mean: Tensor
    spread: Tensor
    directions: Tensor

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        spread = values.std(0)
        self.register_buffer("mean", values.mean(0))
        self.register_buffer("spread", spread + 0.1 * spread.mean() + 1e-4)
        _, sizes, axes = torch.linalg.svd(offsets := self._offsets(values), full_matrices=False)
        variance = sizes[: min(_TUNING.directions, len(values) // 4)].square()
        rest = (offsets.square().sum() - variance.sum()).clamp(min=1e-6) / values.shape[1]
        self.register_buffer(
            "directions", (axes[: len(variance)].T * (variance / (variance + rest)).sqrt()).contiguous()
        )

    def forward(self, values: Tensor) -> Tensor:
        offsets = self._offsets(values)
        along = offsets @ self.directions
        return (offsets * offsets).sum(1) - (along * along).sum(1)

    def _offsets(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.spread).clamp(-_FARTHEST, _FARTHEST) / len(self.mean) ** 0.5


class Atypical(nn.Module):
    threshold: Tensor

    def __init__(self, values: Tensor, folds: Tensor, *, is_frozen: bool = False) -> None:
        """`values` are those of training pictures. The threshold comes from their cross-validated distances."""
        super().__init__()
        self.distance = _Distance(values)
        distances = torch.cat(
            [_Distance(values[folds != fold])(values[folds == fold]) for fold in folds.unique()]
        )
        beyond = _TUNING.beyond_if_frozen if is_frozen else _TUNING.beyond
        self.register_buffer("threshold", distances.quantile(_TUNING.quantile) * beyond + 1e-2)

    def forward(self, values: Tensor) -> Tensor:
        return self.distance(values) > self.threshold
