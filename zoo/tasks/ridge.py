"""Weighted ridge regression with an intercept, in its primal or its dual form, whichever is smaller."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

_CHUNK = 4096


def ridge_path(
    features: Tensor, targets: Tensor, weights: Tensor, penalties: Sequence[float]
) -> Iterator[tuple[Tensor, Tensor]]:
    """A linear layer's weight and bias for each penalty. Samples of weight 0 are left out.

    It minimises the weighted mean of the squared errors, plus `penalty * sum(weight ** 2)`.
    """
    shares = weights / weights.sum()
    centre, mean = shares @ features, shares @ targets
    used = shares.nonzero()[:, 0]

    def scaled(rows: Tensor) -> tuple[Tensor, Tensor]:
        roots = shares[rows, None].sqrt()
        return (features[rows] - centre) * roots, (targets[rows] - mean) * roots

    if is_dual := len(used) < features.shape[1]:
        samples, right = scaled(used)
        gram = samples @ samples.T
    else:
        gram, right = torch.zeros(len(centre), len(centre)), torch.zeros(len(centre), len(mean))
        for samples, wanted in map(scaled, used.split(_CHUNK)):
            gram.addmm_(samples.T, samples)
            right.addmm_(samples.T, wanted)
    for penalty in penalties:
        solution = torch.linalg.solve(gram + penalty * torch.eye(len(gram)), right)
        weight = (samples.T @ solution if is_dual else solution).T
        yield weight, mean - weight @ centre
