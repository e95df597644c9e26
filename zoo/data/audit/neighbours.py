"""Which thumbnails are close enough to be worth a closer look, in time that grows as n log n."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/copies.py."""

    radius: float = 5
    """In grey levels, root mean square. Copies at half size and JPEG quality 70 are about 1 apart."""
    crowd: int = 16
    stands_out: float = 1.6
    """A fixed camera makes crowds of pictures that look alike. A copy is so much nearer than the last of a crowd."""
    trees: int = 4
    leaf: int = 400


_TUNING = _Tuning()
_ONE_LEAF = 2500
_TRIED_ROWS, _BLOCK = 32, 2048


def near_neighbours(thumbnails: NDArray[np.uint8]) -> dict[int, list[int]]:
    """For each row of `[count, values]` that has any, the rows that may be its copies, nearest first."""
    count = len(thumbnails)
    crowd = np.full(count, np.inf, np.float32)
    near_pairs = [np.empty((0, 3), np.float32)]
    for leaf in leaves(thumbnails, _TUNING.trees, _TUNING.leaf):
        points = thumbnails[leaf].astype(np.float32)
        points -= points.mean(axis=0).round()
        lengths = np.einsum("ij,ij->i", points, points)
        squares = points @ points.T
        squares *= -2
        squares += lengths
        np.fill_diagonal(squares, np.inf)
        rows = np.flatnonzero(squares.min(axis=1) + lengths <= _TUNING.radius**2 * points.shape[1])
        nearest = np.argsort(squares[rows], axis=1, kind="stable")[:, : _TUNING.crowd]
        squares = squares[rows[:, None], nearest] + lengths[rows, None]
        distances = np.sqrt(squares.clip(0) / points.shape[1])
        if len(leaf) > _TUNING.crowd:
            crowd[leaf[rows]] = np.minimum(crowd[leaf[rows]], distances[:, -1])
        row, place = np.nonzero(
            (distances <= _TUNING.radius) & (distances * _TUNING.stands_out <= crowd[leaf[rows], None])
        )
        near_pairs.append(
            np.column_stack([distances[row, place], leaf[rows[row]], leaf[nearest[row, place]]])
        )
    pairs = np.concatenate(near_pairs)
    pairs = pairs[pairs[:, 0] * _TUNING.stands_out <= crowd[pairs[:, 1].astype(int)]]
    neighbours: dict[int, list[int]] = {}
    for one, other in pairs[np.argsort(pairs[:, 0], kind="stable"), 1:].astype(int):
        listed = neighbours.setdefault(int(one), [])
        if other not in listed:
            listed.append(int(other))
    return neighbours


def leaves(points: NDArray[Any], trees: int, size: int) -> Iterator[NDArray[np.intp]]:
    """A random-projection forest: each tree halves the rows by random planes, and close rows seldom part."""
    everything = np.arange(len(points))
    if len(everything) <= _ONE_LEAF:
        yield from [everything] if len(everything) > 1 else []
        return
    random = np.random.default_rng(0)
    pending = [everything] * trees
    while pending:
        rows = pending.pop()
        if len(rows) <= size:
            yield rows
            continue
        # A step of power iteration turns a random direction towards one in which the rows are spread.
        some = points[rows[random.integers(len(rows), size=_TRIED_ROWS)]].astype(np.float32)
        some -= some.mean(0)
        direction = some.T @ (some @ some[0])
        blocks = (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))
        heights = np.concatenate([points[block].astype(np.float32) @ direction for block in blocks])
        order, half = np.argpartition(heights, len(rows) // 2), len(rows) // 2
        pending += [rows[order[:half]], rows[order[half:]]]
