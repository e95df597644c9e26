"""Folds, hold-outs and subsets: stratified, with groups whole.

Each depends on the samples and the seed alone, not on the samples' order or on where the data is kept.
"""

import hashlib
import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Sample

CROSS_VALIDATION = "cross-validation"
type Stratify = Callable[[Sample], Hashable]
"""Gives a sample's stratum. Every stratum is spread evenly over the parts."""
_BY_LABEL: Stratify = attrgetter("label")
# A stratum of two pictures needs both to learn from.
_SMALLEST_HELD_OUT = 3


class _Group(NamedTuple):
    members: list[int]
    strata: dict[Hashable, int]


def folds(
    samples: Sequence[Sample], count: int, seed: int, stratify: Stratify = _BY_LABEL
) -> NDArray[np.int64]:
    """Each sample's fold. No fold is empty, so there are fewer than `count` where the groups are fewer."""
    groups = sorted(_shuffled_groups(samples, seed, stratify), key=lambda group: -len(group.members))
    count = min(count, len(groups))
    totals = Counter(map(stratify, samples))
    placed = {stratum: [0] * count for stratum in totals}
    sizes = [0] * count
    result = np.zeros(len(samples), np.int64)
    for members, strata in groups:
        # The fold with the least of this group's strata evens out their shares the most.
        crowding = [0.0] * count
        for stratum, n in strata.items():
            weight = n / totals[stratum] ** 2
            crowding = [
                so_far + weight * there for so_far, there in zip(crowding, placed[stratum], strict=True)
            ]
        _, _, fold = min(zip(crowding, sizes, range(count), strict=True))
        for stratum, n in strata.items():
            placed[stratum][fold] += n
        sizes[fold] += len(members)
        for index in members:
            result[index] = fold
    return result


def hold_out(
    samples: Sequence[Sample], share: float, seed: int, stratify: Stratify = _BY_LABEL
) -> tuple[list[Sample], list[Sample]]:
    """The samples kept, and about `share` of each stratum held out. Every stratum stays among those kept.

    Nothing is held out only if `share` is 0, or if every group is the last of some stratum.
    """
    if share <= 0:
        return list(samples), []
    totals = Counter(map(stratify, samples))
    wanted = {stratum: max(round(share * n), int(n >= _SMALLEST_HELD_OUT)) for stratum, n in totals.items()}
    taken: Counter[Hashable] = Counter()
    held: set[int] = set()

    def take(group: _Group) -> None:
        spare = all(taken[stratum] + n < totals[stratum] for stratum, n in group.strata.items())
        if spare and group.members[0] not in held:
            taken.update(group.strata)
            held.update(group.members)

    def gain(stratum: Hashable, n: int) -> float:
        lacking = wanted[stratum] - taken[stratum]
        return (abs(lacking) - abs(lacking - n)) / totals[stratum]

    groups = _shuffled_groups(samples, seed, stratify)
    for group in groups:
        if sum(gain(stratum, n) for stratum, n in group.strata.items()) > 0:
            take(group)
    # A stratum whose groups are all too large for its share still needs measuring.
    groups.sort(key=lambda group: len(group.members))
    for group in groups:
        if any(wanted[stratum] and not taken[stratum] for stratum in group.strata):
            take(group)
    for group in groups:
        if not held:
            take(group)
    return [s for index, s in enumerate(samples) if index not in held], [samples[i] for i in sorted(held)]


def capped(samples: Sequence[Sample], limit: int, seed: int) -> list[Sample]:
    """At most `limit` samples, in their own order. Each label gets one, and then its share of the rest."""
    if len(samples) <= limit:
        return list(samples)
    keys = _shuffle_keys(_portable_ids(samples), seed)
    totals = Counter(sample.label for sample in samples)
    seen: Counter[str | None] = Counter()
    queue = []
    for index in sorted(range(len(samples)), key=keys.__getitem__):
        label = samples[index].label
        place = (seen[label] + 0.5) / totals[label] if seen[label] else 0
        queue.append((place, keys[index], index))
        seen[label] += 1
    return [samples[index] for index in sorted(entry[2] for entry in heapq.nsmallest(limit, queue))]


def _shuffled_groups(samples: Sequence[Sample], seed: int, stratify: Stratify) -> list[_Group]:
    """A sample with no group is a group of one."""
    members: dict[str, list[int]] = defaultdict(list)
    for index, (sample, name) in enumerate(zip(samples, _portable_ids(samples), strict=True)):
        members[f"sample {name}" if sample.group is None else f"group {sample.group}"].append(index)
    groups = []
    for _, indices in sorted(zip(_shuffle_keys(list(members), seed), members.values(), strict=True)):
        strata = Counter(sorted((stratify(samples[index]) for index in indices), key=str))
        groups.append(_Group(indices, strata))
    return groups


def _portable_ids(samples: Sequence[Sample]) -> list[str]:
    """Labels and ids, less the folder that all the ids share."""
    ids = [sample.id.replace("\\", "/") for sample in samples]
    start = os.path.commonprefix(ids).rfind("/") + 1  # noqa: RUF071
    return [f"{sample.label}/{name[start:]}" for sample, name in zip(samples, ids, strict=True)]


def _shuffle_keys(names: Sequence[str], seed: int) -> list[bytes]:
    return [hashlib.sha256(f"{seed} {name}".encode(errors="surrogatepass")).digest() for name in names]
