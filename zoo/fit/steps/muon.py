"""Muon (Jordan and others, 2024): momentum whose steps are made orthogonal, so that all directions learn alike.

PyTorch's own takes no convolutions, and works in bfloat16, which most CPUs emulate slowly.
"""

from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 3


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` take Muon's steps. The others take AdamW's."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in (group for group in self.param_groups if group["orthogonal"]):
            fresh = 1 - group["betas"][0]
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state = self.state[weight]
                if not state:
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                direction = state["momentum"].lerp_(weight.grad, fresh).lerp(weight.grad, fresh)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(_orthogonal(direction.flatten(1)).reshape(weight.shape) * group["lr"])
                weight.grad = None  # so that AdamW passes it by
        return super().step()


def _orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
