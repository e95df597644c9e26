"""Weighted ridge regression with an intercept, in its primal or its dual form, whichever is smaller."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from zoo.tasks.evidence import Solution

_CHUNK = 4096
_STRENGTHS = (300, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4)
"""For features of unit size, and divided by the number of samples."""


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
        solution = torch.linalg.solve(gram.double() + penalty * torch.eye(len(gram)), right.double()).float()
        weight = (samples.T @ solution if is_dual else solution).T
        yield weight, mean - weight @ centre


def cross_validated(
    features: Tensor,
    targets: Tensor,
    folds: Tensor,
    penalties: Sequence[float],
    weights: Callable[[Tensor], Tensor],
    scorable: Callable[[Tensor], Tensor] = torch.any,
) -> tuple[Tensor, Tensor]:
    """The positions of the samples that could be held out, and their outputs at each penalty.

    Given a mask of the samples to learn from, `weights` weighs all, and `scorable` says which may be scored.
    """
    held_out, outputs = [folds[:0]], [torch.zeros(len(penalties), 0, targets.shape[1])]
    for fold in folds.unique():
        if len(rows := ((folds == fold) & scorable(folds != fold)).nonzero()[:, 0]):
            layers = ridge_path(features, targets, weights(folds != fold), penalties)
            held_out.append(rows)
            outputs.append(torch.stack([functional.linear(features[rows], *layer) for layer in layers]))
    return torch.cat(held_out), torch.cat(outputs, 1)


def solve_ridge(
    features: Tensor,
    targets: Tensor,
    folds: Tensor,
    penalty: float | None,
    weights: Tensor | None = None,
    *,
    apart: bool = False,
) -> Solution:
    """Unless it is given, the penalty is the one with the least cross-validated error, as a share of the variance.

    With `apart`, each target gets its own, and the solution names the first's.
    """
    weights = torch.ones(len(targets)) if weights is None else weights
    unit = (float(features.var(0, correction=0).sum()) or 1.0) / len(targets)
    penalties = (
        [strength * unit for strength in _STRENGTHS] if penalty is None else [max(penalty, 1e-9 * unit)]
    )
    held_out, paths = cross_validated(features, targets, folds, penalties, weights.mul)
    errors = weights[held_out] @ (paths - targets[held_out]).square() / (targets.var(0, correction=0) + 1e-12)
    errors = errors if apart else errors.sum(1, keepdim=True).expand_as(errors)
    best = errors.argmin(0).tolist() if len(held_out) else [len(penalties) // 2] * targets.shape[1]
    used = sorted(set(best))
    layers = dict(
        zip(used, ridge_path(features, targets, weights, [penalties[index] for index in used]), strict=True)
    )
    weight, bias = (
        torch.stack([layers[own][part][column] for column, own in enumerate(best)]) for part in (0, 1)
    )
    outputs = torch.stack([paths[own, :, column] for column, own in enumerate(best)], 1)
    return Solution(weight, bias, penalties[best[0]], held_out, outputs)
