"""What a table model has learnt: its regions in the plane of two features, and its line."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from zoo.data.samples import Sample
from zoo.figures.charts import COLOURS, Axis, Chart
from zoo.figures.thumbnails import encoded
from zoo.runtime.model_file import ModelFile

_ROWS, _COLUMNS = 80, 120
_MOST_DOTS = 1000


def region_chart(file: ModelFile, columns: Sequence[str], samples: Sequence[Sample]) -> Chart:
    """The exported file's answer everywhere around the samples, with the lines where it changes."""
    values = np.array([sample.source for sample in samples], np.float64)
    x, y = (Axis.around(name, column) for name, column in zip(columns, values.T, strict=True))
    chart = Chart("Decision regions and training rows", x, y)
    grid = np.stack(np.meshgrid(_centres(x, _COLUMNS), _centres(y, _ROWS)[::-1]), axis=-1)
    answers = [file.run(row.astype(file.metadata.input.dtype)) for row in grid]
    probabilities, unknown = (
        np.stack([row[name] for row in answers]) for name in ("probabilities", "unknown")
    )

    palette = np.resize([ImageColor.getrgb(colour) for colour in COLOURS], (len(file.labels), 3))
    tint = np.dstack([probabilities @ palette, np.where(unknown, 22, 66)])
    chart.backdrop = encoded(Image.fromarray(tint.round().astype(np.uint8)))

    shown = np.random.default_rng(0).permutation(len(samples))[:_MOST_DOTS]
    labels = np.array([samples[index].label for index in shown], object)
    named = len(file.labels) <= len(COLOURS)
    for index, label in enumerate(file.labels):
        chart.dots(values[shown][labels == label], f"c{index % len(COLOURS)} small", label if named else "")
    chart.lines(boundaries(grid, probabilities), "ink", "Decision line")
    return chart


def boundaries(grid: NDArray[Any], probabilities: NDArray[Any]) -> list[NDArray[Any]]:
    """Short lines that part the classes, by marching squares on the log odds: exact for a linear model."""
    best = probabilities.argmax(axis=-1)
    scores = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))

    def crossing(one: tuple[int, int], other: tuple[int, int]) -> NDArray[Any]:
        ahead, behind = (abs(scores[at][best[one]] - scores[at][best[other]]) for at in (one, other))
        return grid[one] + (grid[other] - grid[one]) * ahead / (ahead + behind or 1)

    corner = best[:-1, :-1]
    mixed = (corner != best[1:, :-1]) | (corner != best[:-1, 1:]) | (corner != best[1:, 1:])
    lines = []
    # A model that is all boundary would otherwise fill the page.
    for row, column in np.argwhere(mixed)[:3000].tolist():
        ring = [(row, column), (row, column + 1), (row + 1, column + 1), (row + 1, column)]
        sides = zip(ring, ring[1:] + ring[:1], strict=True)
        ends = np.array([crossing(one, other) for one, other in sides if best[one] != best[other]])
        lines += [ends] if len(ends) == 2 else [np.array([end, ends.mean(axis=0)]) for end in ends]
    return lines


def inequality(weights: Mapping[str, Mapping[str, float]], biases: Mapping[str, float]) -> str:
    """For two classes, what holds where the second one scores higher."""
    first, second = weights
    terms = [(weights[second][column] - weight, f" × {column}") for column, weight in weights[first].items()]
    terms.append((biases[second] - biases[first], ""))
    total = " ".join(f"{'-' if value < 0 else '+'} {abs(value):.4g}{name}" for value, name in terms)
    return f"{total.removeprefix('+ ')} > 0"


def _centres(axis: Axis, count: int) -> NDArray[np.float64]:
    return axis.low + (np.arange(count) + 0.5) * (axis.high - axis.low) / count
