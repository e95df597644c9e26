"""Heat maps, drawn over pictures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.pictures.geometry import Geometry

_WARM = np.array([(200, 20, 40), (240, 70, 20), (255, 160, 0), (255, 235, 80)])
_COOL = np.array([40, 120, 255])


def spread(
    cells: NDArray[Any], geometry: Geometry, view: Image.Image
) -> tuple[NDArray[np.float32], tuple[slice, slice]]:
    """A value for each pixel of `view`, and the part of it that the model sees."""
    (top, left), (bottom, right), _ = geometry.plan(np.array(view.size[::-1]))
    seen = np.s_[top:bottom, left:right]
    heat = np.zeros(view.size[::-1], np.float32)
    smooth = Image.fromarray(cells.astype(np.float32)).resize(
        (right - left, bottom - top), Image.Resampling.BICUBIC
    )
    heat[seen] = np.asarray(smooth)
    return heat, seen


def painted(view: Image.Image, level: NDArray[Any], seen: tuple[slice, slice]) -> Image.Image:
    """The picture in grey, so that all colour is evidence, and dark where the model does not look.

    `level` runs from -1, which is blue, through clear, to 1, which is yellow.
    """
    grey = np.asarray(view.convert("L"), np.float32)[..., None]
    ground = grey * 0.25
    ground[seen] = 24 + grey[seen] * 0.75
    warm = np.dstack([np.interp(level, np.linspace(0.2, 1, len(_WARM)), channel) for channel in _WARM.T])
    colour = np.where(level[..., None] > 0, warm, _COOL)
    opacity = np.interp(np.abs(level), [0.1, 0.6, 1], [0, 0.55, 0.68])[..., None]
    return Image.fromarray((ground * (1 - opacity) + colour * opacity).astype(np.uint8))


def scaled_by(picture: Image.Image, factor: float) -> Image.Image:
    width, height = (max(1, round(side * factor)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)
