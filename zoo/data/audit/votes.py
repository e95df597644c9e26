"""Which pictures share enough keypoints to be worth laying over each other, by a random-projection forest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zoo.data.audit.keypoints import EVEN, UNIT, Keypoints
from zoo.data.audit.neighbours import leaves


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/related.py."""

    trees: int = 3
    leaf: int = 128
    alike: float = 0.85
    """The cosine from which two descriptors' vote begins to count."""
    least_votes: float = 2
    most_proposals: int = 6


_TUNING = _Tuning()
_GRADES = 16


def proposals(points: Sequence[Keypoints], sets: Sequence[int]) -> dict[int, list[tuple[int, bool]]]:
    """For each picture, the likeliest others first, each with whether it is a mirror image.

    Every keypoint votes for its nearest outside its picture's set. A mirror only negates a descriptor's odd part, so
    one search finds both.
    """
    count = len(points)
    descriptors = np.concatenate([own["descriptor"] for own in points])
    owners = np.repeat(np.arange(count, dtype=np.int32), [len(own) for own in points])
    set_of = np.array(sets, np.int32)

    def ballots(leaf: NDArray[np.intp]) -> NDArray[np.int64]:
        """Each packs the voter's picture, the other one, whether it is mirrored, and the vote's weight."""
        values, pictures = descriptors[leaf] / np.float32(UNIT), owners[leaf]
        even, odd = (part @ part.T.copy() for part in (values[:, :EVEN], values[:, EVEN:]))
        even += np.abs(odd)
        np.putmask(even, set_of[pictures, None] == set_of[pictures], 0)
        nearest, rows = even.argmax(1), np.arange(len(leaf))
        weight = (
            ((even[rows, nearest] - _TUNING.alike) / (1 - _TUNING.alike) * _GRADES)
            .clip(0, _GRADES - 1)
            .astype(np.int64)
        )
        pair = (pictures.astype(np.int64) * count + pictures[nearest]) * 2 + (odd[rows, nearest] < 0)
        return (pair * _GRADES + weight)[weight > 0]

    cast = np.concatenate(
        [np.empty(0, np.int64), *map(ballots, leaves(descriptors[:, :EVEN], _TUNING.trees, _TUNING.leaf))]
    )
    cast.sort()
    weights = (cast % _GRADES).astype(np.float32)
    cast //= _GRADES
    starts = np.flatnonzero(np.concatenate([cast[:1] >= 0, cast[1:] != cast[:-1]]))
    votes = np.add.reduceat(weights, starts) / _GRADES
    pairs, votes = cast[starts[votes >= _TUNING.least_votes]], votes[votes >= _TUNING.least_votes]
    proposed: dict[int, list[tuple[int, bool]]] = {}
    for pair in pairs[np.argsort(-votes, kind="stable")].tolist():
        one, other = divmod(pair // 2, count)
        if len(own := proposed.setdefault(one, [])) < _TUNING.most_proposals:
            own.append((other, bool(pair % 2)))
    return proposed
