"""Finds which flips and turns keep the labels of a set of pictures.

A change is safe if it leaves each class looking as it did. Then what it does to one picture says nothing about what
it does to another of that class. So the changes to the pictures' histograms of oriented gradients (Dalal and Triggs,
2005) are tested for agreement within classes. A pretrained network is a worse judge, since it was taught to
ignore flips.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from zoo.data.audit.groups import sharing
from zoo.data.samples import Sample
from zoo.data.splits import Stratify, capped
from zoo.fit.assembly.preprocessing import Preprocessing
from zoo.tasks.task import Habits


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/symmetries.py."""

    most_samples: int = 400
    significance: float = 0.01
    most_agreement: float = 0.05
    """The mean cosine between two changes must be surely under this, so that few pictures permit nothing."""
    lighting_share: float = 0.3
    """Lighting is left alone if the labels explain more than this share of the variance in brightness or contrast."""
    alike: float = 0.6
    reach: float = 3
    """A tilt is unsafe if its cosine with the way to another class is `alike`, and that is within so many tilts."""


_TUNING = _Tuning()
TILT = 10
"""In degrees."""
_SIDE, _DIRECTIONS, _GRIDS = 48, 8, (1, 2, 4)
_DRAWS = 500
_CHANGES: dict[str, Callable[[Tensor], Tensor]] = {
    "flip": lambda pictures: pictures.flip(3),
    "flip_vertical": lambda pictures: pictures.flip(2),
    "turn": lambda pictures: pictures.rot90(1, (2, 3)),
}
"""By their keys in `Augmentation`."""


def safe_changes(
    samples: Sequence[Sample],
    preprocessing: Preprocessing,
    partings: Sequence[Stratify],
    habits: Habits,
) -> set[str]:
    """The tested changes that are safe however the samples are parted. The tests take one sample of each group."""
    firsts = {sample.group or sample: sample for sample in samples}
    chosen = capped(list(firsts.values()), _TUNING.most_samples, 0)
    grey = (batch.float().mean(3)[:, None] for batch in preprocessing.read(chosen, 32))
    pictures = torch.cat([functional.adaptive_avg_pool2d(batch, _SIDE) for batch in grey])
    parted = [sharing((parting(sample),) for sample in chosen) for parting in partings]
    before = _oriented_gradients(pictures)

    def is_safe(name: str) -> bool:
        if name in _CHANGES:
            differences = before - _oriented_gradients(_CHANGES[name](pictures))
            differences -= differences.mean(0) * habits.bears_odd_flips
            return all(_is_aimless(differences, strata) for strata in parted)
        confuses = _tilt_confuses if name == "rotate" else _lighting_tells
        return not any(confuses(pictures, strata) for strata in parted)

    return set(filter(is_safe, habits.tested))


def _lighting_tells(pictures: Tensor, strata: Sequence[Sequence[int]]) -> bool:
    values = torch.stack(torch.std_mean(pictures, (1, 2, 3)), 1)
    within = torch.stack([values[list(own)].var(0, correction=0) * len(own) for own in strata]).sum(0)
    unexplained = within / max(1, len(values) - len(strata)) / (values.var(0) + 1e-12)
    return bool((unexplained < 1 - _TUNING.lighting_share).any())


def _tilt_confuses(pictures: Tensor, strata: Sequence[Sequence[int]]) -> bool:
    """Upright things look different when tilted, and keep their labels. What matters is whether classes differ so."""
    left, right = (_oriented_gradients(_tilted(pictures, angle)) for angle in (-TILT / 2, TILT / 2))
    means, tilts = (
        torch.stack([values[list(own)].mean(0) for own in strata])
        for values in ((left + right) / 2, right - left)
    )
    gaps, sizes = torch.cdist(means, means).fill_diagonal_(math.inf), tilts.norm(dim=1, keepdim=True)
    along = (tilts @ means.T - (tilts * means).sum(1, keepdim=True)).abs()
    return bool(((along > _TUNING.alike * gaps * sizes) & (gaps < _TUNING.reach * sizes)).any())


def _tilted(pictures: Tensor, degrees: float) -> Tensor:
    """Enlarged a little, so that no corner is empty."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    matrix = 0.9 * torch.tensor([[cos, -sin, 0], [sin, cos, 0]]).expand(len(pictures), 2, 3)
    grid = functional.affine_grid(matrix, list(pictures.shape), align_corners=False)
    return functional.grid_sample(pictures, grid, align_corners=False)


def _oriented_gradients(pictures: Tensor) -> Tensor:
    down, across = torch.gradient(pictures, dim=(2, 3))
    angles = torch.arange(_DIRECTIONS).view(-1, 1, 1) * 2 * math.pi / _DIRECTIONS
    along = (across * angles.cos() + down * angles.sin()).clamp(min=0)
    strengths = along**3 / (across**2 + down**2 + 1)
    strengths /= strengths.mean((1, 2, 3), keepdim=True) + 1e-6
    return torch.cat([functional.adaptive_avg_pool2d(strengths, n).sqrt().flatten(1) / n for n in _GRIDS], 1)


def _is_aimless(changes: Tensor, strata: Sequence[Sequence[int]]) -> bool:
    """A sign-flip permutation test, of all strata together and of the one that agrees most."""
    changes = functional.normalize(changes / (changes.square().mean(0).sqrt() + 1e-4), eps=1e-2)
    signs = torch.randint(2, (_DRAWS, len(changes)), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
    signs[0] = 1  # what was seen
    sums, variances, pairs = [], [], 0
    for members in map(list, strata):
        cosines = (changes[members] @ changes[members].T).fill_diagonal_(0)
        sums.append(((signs[:, members] @ cosines) * signs[:, members]).sum(1))
        variances.append(2 * cosines.square().sum())
        pairs += len(members) * (len(members) - 1)
    agreement, variance = torch.stack(sums), torch.stack(variances)
    together, worst = agreement.sum(0), (agreement / (variance[:, None] + 1e-12).sqrt()).amax(0)
    chance = min(float((statistic >= statistic[0]).float().mean()) for statistic in (together, worst))
    most = float(together[0] + 2 * variance.sum().sqrt())
    return chance > _TUNING.significance and most < _TUNING.most_agreement * pairs
