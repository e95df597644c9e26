"""Ridge regression on one-hot labels. On many weak features and few samples it beats softmax regression."""

import torch
from torch import Tensor
from torch.nn import functional

from zoo.tasks.classification.calibration import class_weights, fit_temperature
from zoo.tasks.evidence import Solution
from zoo.tasks.ridge import cross_validated, ridge_path

_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
"""For features of unit size, and divided by the number of samples."""


def solve_least_squares(
    features: Tensor, targets: Tensor, folds: Tensor, *, classes: int, balanced: bool
) -> Solution:
    """The penalty is the one with the lowest cross-validated loss after calibration."""
    wanted = functional.one_hot(targets, classes).float()
    unit = (float(features.var(0, correction=0).sum()) or 1.0) / len(targets)
    penalties = [strength * unit for strength in _STRENGTHS]

    def weights(used: Tensor) -> Tensor:
        return class_weights(targets[used], classes, balanced)[targets] * used

    def scorable(used: Tensor) -> Tensor:
        """A sample is scored only if its class, and another, are left to learn from."""
        present = torch.bincount(targets[used], minlength=classes) > 0
        return present[targets] & (present.sum() > 1)

    scored, paths = cross_validated(features, wanted, folds, penalties, weights, scorable)
    losses = [fit_temperature(path, targets[scored], balanced).loss for path in paths]
    best = min(reversed(range(len(losses))), key=losses.__getitem__)
    ((weight, bias),) = ridge_path(
        features, wanted, weights(torch.ones_like(folds).bool()), [penalties[best]]
    )
    return Solution(weight, bias, penalties[best], scored, paths[best])
