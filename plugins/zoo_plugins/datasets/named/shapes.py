"""A small set of drawn shapes, for trying the product with no data at hand."""

import colorsys
import math
import random
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw

from zoo.data.samples import Dataset
from zoo.data.sources.store import stored
from zoo.data.sources.walking import Folder
from zoo.options import Options
from zoo_plugins.datasets.folders.folder import read_known

Outline = list[complex]
"""A shape's corners, within about 1 of the origin."""


def _turn(share: float) -> complex:
    return complex(math.sin(math.tau * share), -math.cos(math.tau * share))


def _heart(t: float) -> complex:
    height = 13 * math.cos(t) - 5 * math.cos(2 * t) - 2 * math.cos(3 * t) - math.cos(4 * t)
    return complex(16 * math.sin(t) ** 3, -height - 2) / 16


OUTLINES: dict[str, Callable[[], Outline]] = {
    "circle": lambda: [0.9 * _turn(step / 90) for step in range(90)],
    "heart": lambda: [_heart(math.tau * step / 90) for step in range(90)],
    "square": lambda: [_turn((step + 0.5) / 4) for step in range(4)],
    "star": lambda: [(0.42 if step % 2 else 1) * _turn(step / 10) for step in range(10)],
    "triangle": lambda: [_turn(step / 3) for step in range(3)],
}


def read(_options: Options, path: Path | None) -> Dataset:
    return read_known(Folder.at(path or stored("shapes-1", write_shapes)))


def write_shapes(folder: Path | str, train: int = 24, test: int = 8) -> Path:
    """Write `train/CLASS/*.png` and `test/CLASS/*.png`, with so many pictures of each class."""
    for split, count in {"train": train, "test": test}.items():
        for name, outline in OUTLINES.items():
            for number in range(1, count + 1):
                target = Path(folder, split, name, f"{name}_{number}.png")
                target.parent.mkdir(parents=True, exist_ok=True)
                _draw(outline(), random.Random(f"0 {split} {name} {number}")).save(target)
    return Path(folder)


def _colour(hue: float, lightness: float, saturation: float) -> tuple[int, ...]:
    return tuple(round(255 * value) for value in colorsys.hls_to_rgb(hue % 1, lightness, saturation))


def _draw(outline: Outline, rng: random.Random) -> Image.Image:
    side = 3 * 128  # Drawn large and then shrunk, for smooth edges.
    hue = rng.random()
    paper, ink = (0.88, 0.45) if rng.random() < 0.7 else (0.2, 0.68)
    ends = [Image.new("RGB", (side, side), _colour(hue + shift, paper, 0.55)) for shift in (0, 0.15)]
    fade = Image.linear_gradient("L").rotate(90 * rng.randrange(4)).resize((side, side))
    picture = Image.composite(ends[0], ends[1], fade)
    pen = ImageDraw.Draw(picture)
    for _ in range(rng.randint(10, 24)):
        speck = _colour(hue + rng.uniform(-0.2, 0.2), paper + rng.uniform(-0.12, 0.08), 0.6)
        pen.circle((rng.uniform(0, side), rng.uniform(0, side)), side * rng.uniform(0.005, 0.02), speck)

    radius = side * rng.uniform(0.26, 0.42)
    centre = complex(rng.uniform(radius, side - radius), rng.uniform(radius, side - radius))
    tilt = 1j * _turn(rng.uniform(-0.09, 0.09))
    corners = [(point.real, point.imag) for point in (centre + radius * tilt * p for p in outline)]
    hue += rng.uniform(0.3, 0.7)
    pen.polygon(corners, fill=_colour(hue, ink + rng.uniform(-0.06, 0.1), rng.uniform(0.6, 0.9)))
    if rng.random() < 0.6:
        pen.line(corners + corners[:2], _colour(hue, ink - 0.2, 0.7), max(1, side // 60), joint="curve")
    return picture.reduce(3)
