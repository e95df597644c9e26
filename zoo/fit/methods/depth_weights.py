"""Solves a head that reads several depths, with their weight against the last layer chosen on held-out scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

from zoo.data.samples import Sample
from zoo.fit.features import Features
from zoo.progress import bar
from zoo.tasks.evidence import Solution


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/field.py."""

    shares: tuple[float, ...] = (0.0, 0.3, 0.7, 0.95)
    """Of the variance, for the earlier depths. With none, the last layer wins alone."""
    components: int = 1024
    """The earlier depths are held as so many principal components, which loses nothing for fewer samples."""
    pilot: int = 2048
    """The components and the share are found on so many samples."""


_TUNING = _Tuning()
Solver = Callable[[Tensor, Tensor], tuple[Solution, float]]
"""From features and their samples' positions to a solution and its held-out loss."""


class _Try(NamedTuple):
    solution: Solution
    loss: float
    solver: Solver
    share: float


def solve_at_depths(
    features: Features, samples: Sequence[Sample], own_width: int, solvers: Sequence[Solver], seed: int
) -> tuple[Solution, Tensor, float]:
    """A solution for the whole width, the network's own features of each sample, and the share that won.

    The first solver tries every share. The others try its best, and the last layer alone.
    """
    everyone = torch.arange(len(samples))
    order = torch.randperm(len(samples), generator=torch.Generator().manual_seed(seed))
    pilot, *blocks = (block.sort().values for block in order.split(_TUNING.pilot))

    (first,) = features.of([samples[index] for index in pilot.tolist()], quiet=bool(blocks))
    mean, axes = _principal_axes(first[:, own_width:])
    own_size = float(first[:, :own_width].var(0, correction=0).sum().sqrt()) or 1.0
    values = torch.empty(len(samples), own_width + axes.shape[1])
    with bar("Computing features", len(samples) if blocks else 0) as advance:
        for block in (pilot, *blocks):
            whole = (
                first if block is pilot else features.of([samples[i] for i in block.tolist()], quiet=True)[0]
            )
            values[block] = torch.cat([whole[:, :own_width], (whole[:, own_width:] - mean) @ axes], 1)
            advance(len(block))

    def gain(share: float) -> float:
        return own_size * (share / (1 - share)) ** 0.5

    def weighted(rows: Tensor, share: float) -> Tensor:
        rows[:, own_width:] *= gain(share)
        return rows

    def tried(solver: Solver, share: float) -> _Try:
        return _Try(*solver(weighted(values[pilot], share), pilot), solver, share)

    best = min((tried(solvers[0], share) for share in _TUNING.shares), key=attrgetter("loss"))
    rivals = [tried(solver, share) for solver in solvers[1:] for share in sorted({0.0, best.share})]
    solution, _, solver, share = min([*rivals, best], key=attrgetter("loss"))
    if blocks:
        solution, _ = solver(weighted(values, share), everyone)
    earlier = solution.weight[:, own_width:] * gain(share) @ axes.T
    weight = torch.cat([solution.weight[:, :own_width], earlier], 1)
    return replace(solution, weight=weight, bias=solution.bias - earlier @ mean), values[:, :own_width], share


def _principal_axes(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and the matrix that takes a row's offset from it to principal components of unit total variance."""
    mean, spread = values.mean(0), values.std(0, correction=0)
    # A channel that hardly varies is not blown up, or rounding would pass for a signal.
    scale = 1 / (spread + 0.02 * mean.abs() + 1e-3 * spread.mean() + 1e-12)
    standard = (values - mean) * scale
    variances, vectors = torch.linalg.eigh((standard @ standard.T).double())
    kept = torch.where(variances > 1e-6 * variances[-1])[0][-_TUNING.components :]
    axes = standard.T @ (vectors[:, kept] / variances[kept].sqrt()).float()
    return mean, scale[:, None] * axes * float(len(values) / variances[kept].sum().clamp(min=1e-12)) ** 0.5
