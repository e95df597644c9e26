"""Which unlabelled pictures to label first: those that the model doubts, and that are unlike each other.

This is uncertainty herding (Bae, Oliveira and Sutherland, 2025). A labelled picture covers those near it, and each pick
is the one that covers the most doubt that is still uncovered. benchmarks/labelling.py sets it beside other methods.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_CANDIDATES = 4000
"""The work and the memory grow with the square of this."""


def labelling_order(
    doubts: NDArray[Any], embeddings: NDArray[Any], labelled: NDArray[Any], count: int
) -> list[int]:
    """The positions of the `count` pictures to label, best first. Any start of the list is a good choice too.

    `doubts` and `embeddings` have a row for each unlabelled picture, and `labelled` holds the others' embeddings.
    """
    candidates = np.argsort(-doubts, kind="stable")[: max(_MOST_CANDIDATES, count)]
    if len(candidates) < 2:
        return candidates.tolist()[:count]
    points, weights = _directions(embeddings[candidates]), doubts[candidates].astype(np.float32) + 1e-6
    distances = _squared_distances(points, points)
    # A Gaussian kernel. Widths from this median down to a tenth of it do equally well.
    width = float(np.median(distances)) or 1.0
    likeness = np.exp(distances / -width, out=distances)
    covered = np.zeros(len(points), np.float32)
    if len(labelled):
        covered = np.exp(_squared_distances(points, _directions(labelled)).min(1) / -width)

    gains, order = np.maximum(likeness - covered, 0) @ weights, []
    for _ in range(min(count, len(points))):
        order.append(best := int(gains.argmax()))
        nearer = np.flatnonzero(likeness[best] > covered)
        # Each picture loses the part of its gain that the pick has now covered.
        old, new = covered[nearer, None], likeness[best, nearer, None]
        gains -= weights[nearer] @ (likeness[nearer].clip(old, new) - old)
        covered[nearer], gains[best] = new[:, 0], -np.inf
    return candidates[order].tolist()


def margin_doubt(probabilities: NDArray[Any]) -> NDArray[Any]:
    """1 where the two likeliest classes tie, and 0 where one is certain."""
    second, first = np.moveaxis(np.sort(probabilities)[..., -2:], -1, 0)
    return 1 - (first - second)


def _directions(embeddings: NDArray[Any]) -> NDArray[np.float32]:
    values = embeddings.astype(np.float32)
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(min=1e-12)


def _squared_distances(directions: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.float32]:
    return (2 - 2 * directions @ others.T).clip(min=0)
