"""The paired sign-flip permutation test, over groups of samples."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

_EXACT_STEPS = 2e8
"""The most additions that the exact distribution may take."""
_DRAWS = 20_000
_SIGNS_AT_ONCE = 2_000_000


def sign_flip_p_value(differences: NDArray[np.float64], groups: Sequence[Hashable]) -> float:
    """The one-sided chance of so large a sum, if each group's differences were as likely to have the other sign.

    Whole numbers give the exact value: with groups of one and differences of ±1, that of McNemar's exact test.
    Other differences give a seeded estimate.
    """
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    sums = np.bincount([numbers[group] for group in groups], differences)
    # Sorted, so that the samples' order can't change an estimate.
    sizes, ahead = np.sort(np.abs(sums[sums != 0])), float(sums[sums > 0].sum())
    large = sizes[sizes != 1]
    if (sizes == sizes.round()).all() and len(large) * large.sum() <= _EXACT_STEPS:
        return _exact(len(sizes) - len(large), large.astype(int).tolist(), round(ahead))
    return _estimated(sizes, ahead)


def _exact(ones: int, others: list[int], ahead: int) -> float:
    """The chance that a random half of so many ones and these other sizes adds up to `ahead` or more."""
    from scipy.special import bdtrc  # slow to import

    chances = np.ones(1)
    for size in others:
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    needed = ahead - np.arange(len(chances))
    tails = (needed <= 0).astype(float)
    possible = (needed > 0) & (needed <= ones)
    tails[possible] = bdtrc(needed[possible] - 1, ones, 0.5)
    return min(1.0, float(chances @ tails))


def _estimated(sizes: NDArray[np.float64], ahead: float) -> float:
    """The observed signs count as one draw, so that the estimate is a valid p-value."""
    random, rows = np.random.default_rng(0), max(1, _SIGNS_AT_ONCE // len(sizes))
    reached = 0
    for start in range(0, _DRAWS, rows):
        positive = random.integers(0, 2, (min(rows, _DRAWS - start), len(sizes)), bool)
        reached += int((positive @ sizes >= ahead * (1 - 1e-9)).sum())
    return (reached + 1) / (_DRAWS + 1)
