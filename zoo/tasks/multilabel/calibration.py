"""Platt scaling for each tag, drawn towards what all tags share, and the thresholds that follow from it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/tasks.py. The first two are the deviations of normal priors."""

    log_slope: float = 0.4
    offset: float = 1.0
    least_threshold: float = 0.05


_TUNING = _Tuning()
_MOST_VALUES = 2**20


def fit_platt(outputs: Tensor, targets: Tensor, base: Tensor) -> tuple[Tensor, Tensor]:
    """Each tag's slope and intercept. The outputs are what a network adds to the log odds `base`."""
    stride = 1 + outputs.numel() // _MOST_VALUES
    outputs, targets = outputs[::stride], targets[::stride]
    # As Platt has it, no target is quite certain, so a tag that is told perfectly keeps a finite slope.
    positives, negatives = targets.sum(0), (1 - targets).sum(0)
    targets = torch.where(targets > 0, 1 - 0.5 / (positives + 2), 0.5 / (negatives + 2))
    shared, own = torch.zeros((), requires_grad=True), torch.zeros(2, len(base), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [shared, own], max_iter=60, tolerance_change=1e-4, line_search_fn="strong_wolfe"
    )

    def line() -> tuple[Tensor, Tensor]:
        return (shared + own[0] * _TUNING.log_slope).clamp(-8, 8).exp(), base + own[1] * _TUNING.offset

    def closure() -> Tensor:
        optimizer.zero_grad()
        slope, intercept = line()
        loss = functional.binary_cross_entropy_with_logits(
            outputs * slope + intercept, targets, reduction="sum"
        )
        loss = loss + own.square().sum() / 2 + shared.square() / 8
        loss.backward()
        return loss

    optimizer.step(closure)
    slope, intercept = line()
    return slope.detach(), intercept.detach()


def f1_thresholds(probabilities: Tensor) -> Tensor:
    """Half of each tag's best expected F1, which is the threshold that gives it (Lipton and others, 2014)."""
    if not len(probabilities):
        return torch.full(probabilities.shape[1:], 0.5)
    caught = probabilities.sort(0, descending=True).values.cumsum(0)
    named = torch.arange(1, len(caught) + 1)[:, None]
    return (caught / (named + caught[-1])).amax(0).clamp(min=_TUNING.least_threshold)
