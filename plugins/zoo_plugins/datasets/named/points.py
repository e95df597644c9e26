"""Two overlapping clouds of points, for logistic regression. No line gets more than about 92.5% right."""

from pathlib import Path

import numpy as np

from zoo.data.samples import Dataset, Sample
from zoo.errors import UsageError
from zoo_plugins.datasets.options import PointsOptions

CLASSES = ("benign", "malignant")


def read(options: PointsOptions, path: Path | None) -> Dataset:
    if path is not None:
        raise UsageError(f"The dataset `points` is generated, so it can't read {path}. Use `table` for that.")
    return Dataset(
        _draw("train", options.train, [options.seed, 0]),
        test=_draw("test", options.test, [options.seed, 1]),
        columns=("age", "tumour_size"),
        labelled_by="the cloud that each point was drawn from",
    )


def _draw(split: str, count: int, seed: list[int]) -> list[Sample]:
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    points = (rng.standard_normal((count, 2)) + 3) * (labels[:, None] + 1)
    return [Sample(f"points/{split}:{i + 1}", points[i], CLASSES[labels[i]]) for i in range(count)]
