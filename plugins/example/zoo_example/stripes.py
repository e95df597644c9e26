"""A dataset of arrays. A sample's source could as well be a file's path."""

from pathlib import Path

import numpy as np

import zoo
from zoo_example import StripesOptions


def read(options: StripesOptions, _path: Path | None) -> zoo.Dataset:
    random = np.random.default_rng(0)
    samples = []
    for label, shape in (("across", (24, 1, 1)), ("down", (1, 24, 1))):
        for number in range(options.count):
            wave = np.sin(np.arange(24) * random.uniform(0.8, 2) + random.uniform(0, 6)).reshape(shape)
            pixels = 128 + 20 * wave + random.normal(0, 4, (24, 24, 3))
            samples.append(zoo.Sample(f"{label}-{number}", pixels.astype(np.uint8), label))
    return zoo.Dataset(train=samples)
