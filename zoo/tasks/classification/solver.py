"""Softmax regression by L-BFGS, with its L2 strength chosen by cross-validation."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from zoo.progress import bar
from zoo.tasks.classification.calibration import class_weights, fit_temperature
from zoo.tasks.evidence import Solution


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/answers.py."""

    strengths: tuple[float, ...] = tuple(0.2 * 10.0**-step for step in range(7))
    """For features of unit size, and divided by the number of classes. Each solution starts the next."""
    untuned: int = 2
    """The position of the strength that is used where no sample can be held out."""
    enough_to_compare: int = 5000
    """Strengths are compared on no more folds than hold this many samples."""
    bias_scale: float = 0.2
    """Brings the bias's curvature near that of the weights."""


_TUNING = _Tuning()
_CHUNK = 4096


class _Chunk(NamedTuple):
    fold: int
    indices: Tensor
    features: Tensor
    targets: Tensor


def solve(
    features: Tensor,
    targets: Tensor,
    classes: int,
    folds: Tensor,
    *,
    balanced: bool,
    l2: float | None = None,
    device: torch.device | str = "cpu",
) -> Solution:
    """Fit a head on all samples. `folds` numbers each sample's fold, and `l2` overrides the choice.

    The work is done on `device`, and the solution comes back to the CPU.
    """
    centre = features.mean(0)
    scale = float(features.var(0, correction=0).sum().sqrt()) or 1.0
    chunks = [
        _Chunk(
            fold, *(t.to(device) for t in (indices, (features[indices] - centre) / scale, targets[indices]))
        )
        for fold in folds.unique().tolist()
        for indices in (folds == fold).nonzero().squeeze(1).split(_CHUNK)
    ]
    problems = [_Problem(chunks, classes, balanced, without=fold) for fold in folds.unique().tolist()]
    problems = [problem for problem in problems if len(problem.held_out)]
    with bar("Solving the head", None, "fits") as advance:
        path = [strength / classes for strength in _TUNING.strengths]
        if l2 is not None:
            strength = l2 / scale**2
        elif problems:
            strength = _best_strength(problems, path, targets.to(device), balanced)
        else:
            strength = path[_TUNING.untuned]
        logits = []
        for problem in problems:
            logits.append(problem.held_out_logits(strength).cpu())
            advance(1)
        whole = _Problem(chunks, classes, balanced, without=None)
        solution = whole.fit(strength, start=problems[0].fit(strength) if problems else None).cpu()
    weight = solution[:-1].T / scale
    return Solution(
        weight=weight,
        bias=solution[-1] * _TUNING.bias_scale - weight @ centre,
        penalty=strength * scale**2,
        held_out=torch.cat([problem.held_out.cpu() for problem in problems] or [targets[:0]]),
        outputs=torch.cat(logits or [features.new_zeros(0, classes)]),
    )


def _best_strength(
    problems: Sequence["_Problem"], path: Sequence[float], targets: Tensor, balanced: bool
) -> float:
    """The strength with the lowest held-out loss after calibration, which is steadier than accuracy."""
    sizes = itertools.accumulate((len(problem.held_out) for problem in problems), initial=0)
    used = [
        problem
        for problem, before in zip(problems, sizes, strict=False)
        if before < _TUNING.enough_to_compare
    ]
    truth = targets[torch.cat([problem.held_out for problem in used])]
    best, lowest = 0, math.inf
    for position, strength in enumerate(path):
        logits = torch.cat([problem.held_out_logits(strength) for problem in used])
        # A weaker penalty must be clearly better.
        if (loss := fit_temperature(logits, truth, balanced).loss) < 0.99 * lowest:
            best, lowest = position, loss
        elif best or position == 2:  # the strongest penalties can be alike, so those get a second chance
            break
    return path[best]


class _Problem:
    """Softmax regression on all folds but one. The last row of a solution is the bias."""

    def __init__(self, chunks: Sequence[_Chunk], classes: int, balanced: bool, without: int | None) -> None:
        self._fitted = [chunk for chunk in chunks if chunk.fold != without]
        self._left_out = [chunk for chunk in chunks if chunk.fold == without]
        none = chunks[0].targets[:0]
        targets = torch.cat([none, *(chunk.targets for chunk in self._fitted)])
        self._weights = class_weights(targets, classes, balanced) / max(len(targets), 1)
        self._absent = torch.bincount(targets, minlength=classes) == 0
        # With one class left there is nothing to tell apart.
        usable = ~self._absent & ((~self._absent).sum() > 1)
        self._scorable = usable[torch.cat([none, *(chunk.targets for chunk in self._left_out)])]
        self.held_out = torch.cat([none, *(chunk.indices for chunk in self._left_out)])[self._scorable]
        self._solutions: dict[float, Tensor] = {}
        self._latest = chunks[0].features.new_zeros(chunks[0].features.shape[1] + 1, classes)

    def held_out_logits(self, strength: float) -> Tensor:
        solution = self.fit(strength)
        logits = torch.cat([self._logits(chunk, solution) for chunk in self._left_out])[self._scorable]
        # A class that this fold took away entirely comes last, but on the same scale as the others.
        return torch.maximum(logits, logits[:, ~self._absent].amin(1, keepdim=True) - 1e-3)

    def fit(self, strength: float, start: Tensor | None = None) -> Tensor:
        if strength in self._solutions:
            return self._solutions[strength]
        start = self._latest if start is None else start
        # L-BFGS sees a loss that starts at 1 and a penalty of curvature 1, so one tolerance suits all strengths.
        unit = max(float(self._loss_and_gradient(start, strength)[0]), 1e-6)
        step = math.sqrt(unit / max(strength, 1e-8))
        point = (start / step).requires_grad_()

        def closure() -> Tensor:
            loss, gradient = self._loss_and_gradient(point.detach() * step, strength)
            point.grad = gradient * (step / unit)
            return loss / unit

        torch.optim.LBFGS(
            [point], max_iter=200, history_size=10, tolerance_change=1e-4, line_search_fn="strong_wolfe"
        ).step(closure)
        self._latest = self._solutions[strength] = point.detach() * step
        return self._latest

    def _logits(self, chunk: _Chunk, solution: Tensor) -> Tensor:
        bias = (solution[-1] * _TUNING.bias_scale).masked_fill(self._absent, -1e4)
        return torch.addmm(bias, chunk.features, solution[:-1])

    def _loss_and_gradient(self, solution: Tensor, strength: float) -> tuple[Tensor, Tensor]:
        """Worked out a chunk at a time, so that no tensor has a row for every sample."""
        loss = strength / 2 * solution[:-1].square().sum()
        gradient = strength * solution
        gradient[-1] = 0
        for chunk in self._fitted:
            weights, own = self._weights[chunk.targets, None], chunk.targets[:, None]
            log_probabilities = self._logits(chunk, solution).log_softmax(1)
            loss -= (log_probabilities.gather(1, own) * weights).sum()
            errors = log_probabilities.exp_().mul_(weights).scatter_add_(1, own, -weights)
            gradient[:-1].addmm_(chunk.features.T, errors)
            gradient[-1] += errors.sum(0) * _TUNING.bias_scale
        return loss, gradient
