"""95% intervals, which are wider where samples are related."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Z_95 = 1.959964
_PRIOR_WEIGHT = 2
"""Until the answers show otherwise, those of one group are taken to be right or wrong together."""


def interval(right: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    if not count:
        return 0.0, 1.0
    centre = (right + _Z_95**2 / 2) / (count + _Z_95**2)
    half = _Z_95 * (right * (count - right) / count + _Z_95**2 / 4) ** 0.5 / (count + _Z_95**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def design_effect(hits: Sequence[bool], groups: Sequence[Hashable]) -> float:
    """How many answers are worth one independent one, given that those of a group tend to agree (Kish, 1965)."""
    sizes, excess = Counter(groups), defaultdict[Hashable, float](float)
    if len(sizes) == len(hits):
        return 1
    share = sum(hits) / len(hits)
    for hit, group in zip(hits, groups, strict=True):
        excess[group] += hit - share
    most = sum(size**2 for size in sizes.values()) / len(hits)
    clustered = sum(value**2 for value in excess.values()) + _PRIOR_WEIGHT * most
    return max(1, clustered / (len(hits) * share * (1 - share) + _PRIOR_WEIGHT))


def margin(influences: NDArray[Any], groups: Sequence[Hashable]) -> float:
    """Half the width of a score's interval, from what each sample adds to it (the infinitesimal jackknife)."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    sums, freedom = np.bincount([numbers[group] for group in groups], influences), max(1, len(numbers) - 1)
    student = _Z_95 + 2.4 / freedom + 8.4 / freedom**3  # close to the quantile of Student's t
    return student * float(np.sqrt(np.square(sums).sum() * len(numbers) / freedom))


def share_interval(share: float, half_width: float, most: int) -> tuple[float, float]:
    """Wilson's, for as many samples as would give that margin, and no more than `most`."""
    count = min(most, share * (1 - share) * (_Z_95 / half_width) ** 2) if half_width > 1e-9 else most
    return interval(share * count, count)
