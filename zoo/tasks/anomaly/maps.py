"""A file's `map`: how far each patch is from the good ones, where 1 is the threshold. It spans the network's input."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.pictures.geometry import Geometry
from zoo.figures.heat import painted, scaled_by, spread

_BESIDE = 1
"""A peak may be so many patches from the defect."""


def _levels(heat: NDArray[Any]) -> NDArray[Any]:
    """The colours are fixed, so that a good part stays grey."""
    return np.interp(heat, [0.8, 1.1, 1.6], [0, 0.55, 1])


def drawn(
    values: NDArray[Any], geometry: Geometry, picture: Image.Image, side: int
) -> tuple[Image.Image, NDArray[np.float32]]:
    """The picture under its map, with `side` as its longer side, and the map's value for each of its pixels."""
    _, _, (height, width) = geometry.plan(np.array(picture.size[::-1]))
    whole = Image.fromarray(values.astype(np.float32)).resize(
        (geometry.width, geometry.height), Image.Resampling.BICUBIC
    )
    top, left = (geometry.height - height) // 2, (geometry.width - width) // 2
    view = scaled_by(picture, side / max(picture.size))
    heat, seen = spread(np.asarray(whole)[top : top + height, left : left + width], geometry, view)
    return painted(view, _levels(heat), seen), heat


def peak_is_on(values: NDArray[Any], mask: Path, geometry: Geometry) -> bool | None:
    """Whether the map's highest patch is on or beside what a mask marks. None if it marks nothing that is seen."""
    try:
        with Image.open(mask) as image:
            marks = Image.fromarray((np.atleast_3d(np.asarray(image))[..., :3].any(2) * 255).astype(np.uint8))
    except OSError:
        return None
    if not (marked := replace(geometry, fill=0).apply(marks.convert("RGB"))[..., 0] > 0).any():
        return None
    patches = np.argwhere(marked) * values.shape // marked.shape
    return bool(np.abs(patches - np.unravel_index(values.argmax(), values.shape)).max(1).min() <= _BESIDE)
