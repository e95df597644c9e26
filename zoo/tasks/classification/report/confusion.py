"""The confusion matrix in forms that can be read, whatever the number of classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.figures.thumbnails import encoded
from zoo.tasks.classification.metrics import ClassEvaluation, worst_pairs

_SHADES = 5
_MAP_CELLS = 128
_RIGHT, _WRONG = (47, 111, 222), (217, 70, 62)


class MatrixRow(NamedTuple):
    label: str
    cells: list[tuple[int, int]]
    """Each count, and its shade: from 0 for none to 5 for all of the row's samples."""
    elsewhere: int
    """How many were taken for a class that has no column."""


def rows(evaluation: ClassEvaluation, classes: Sequence[int]) -> list[MatrixRow]:
    """The matrix of some classes."""
    totals = evaluation.confusion[list(classes)].sum(axis=1)
    counts = evaluation.confusion[np.ix_(classes, classes)]
    shades = np.ceil(_SHADES * counts / np.maximum(totals, 1)[:, None]).astype(int)
    return [
        MatrixRow(evaluation.classes[index], list(zip(row, shade, strict=True)), total - sum(row))
        for index, row, shade, total in zip(
            classes, counts.tolist(), shades.tolist(), totals.tolist(), strict=True
        )
    ]


def most_confused(evaluation: ClassEvaluation, limit: int) -> list[int]:
    """The classes of the worst pairs, with each pair side by side where that can be."""
    classes: dict[int, None] = {}
    for pair in worst_pairs(evaluation.confusion)[: limit**2]:
        if len(classes.keys() | set(pair)) <= limit:
            classes |= dict.fromkeys(pair)
    return list(classes)


def overview(evaluation: ClassEvaluation) -> str:
    """The whole matrix as a picture. Of many classes, neighbours share a pixel, which keeps it visible."""
    matrix = evaluation.confusion
    starts = np.arange(0, len(matrix), -(-len(matrix) // _MAP_CELLS))
    wrong = np.add.reduceat(np.add.reduceat(_wrong(matrix), starts, axis=0), starts, axis=1)
    recall = np.add.reduceat(matrix.diagonal(), starts) / np.add.reduceat(matrix.sum(axis=1), starts).clip(1)
    # A single mistake must show, however many the worst cell has.
    faintest = 1 - 0.95 * np.count_nonzero(wrong) / wrong.size
    strength = np.where(wrong, np.interp(wrong, [0, max(wrong.max(), 1)], [0.4 * faintest, 1]), 0)
    pixels = np.dstack([np.full((*wrong.shape, 3), _WRONG), 255 * strength])
    diagonal = np.flatnonzero(recall)
    pixels[diagonal, diagonal] = np.column_stack(
        [np.tile(_RIGHT, (len(diagonal), 1)), 255 * recall[diagonal]]
    )
    return encoded(Image.fromarray(pixels.astype(np.uint8)))


def _wrong(matrix: NDArray[Any]) -> NDArray[Any]:
    return matrix - np.diag(matrix.diagonal())
