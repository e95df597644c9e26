"""From a picture's bands, however many and however deep, to the 8-bit ones that a model sees."""

from dataclasses import dataclass
from enum import IntFlag, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.pictures import levels
from zoo.data.pictures.levels import FULL_WHITE, Extent


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How a model's pictures become 8-bit RGB. It is settled on the training pictures."""

    deep: bool | None = False
    """Whether they had more than 8 bits. None for a format 1 model, which did not record it."""
    black: float = 0
    white: float = FULL_WHITE
    """With `black`, the range of deep pictures."""
    bands: tuple[int, ...] = ()
    """The bands that are shown as red, green and blue, or the one that is shown as grey. They count from 1."""
    page: int | None = None
    """Which page or frame of a file that has several, from 1."""


class Trait(IntFlag):
    """What it took to decode a picture, beyond opening it with Pillow."""

    PROFILE = auto()
    HEIF = auto()
    TIFF = auto()
    """Its values came from tifffile."""
    DEEP_COLOUR = auto()
    """A PNG with several 16-bit channels."""
    INVERTED = auto()
    ALPHA = auto()
    NO_DATA = auto()
    """A TIFF names a value that stands for none."""
    PAGES = auto()
    """It has more pages or frames, and none was chosen."""


def in_eight_bits(
    values: Image.Image | NDArray[Any], traits: Trait, decoding: Decoding, *, own_range: bool
) -> tuple[Image.Image, Extent | None]:
    """From a Pillow image, or `[height, width, bands]` values. Raises ValueError if `decoding` does not fit them."""
    bands, alpha, extent = decoding.bands, None, None
    if isinstance(values, Image.Image):
        if not bands:
            return values, None
        values = np.atleast_3d(np.asarray(values.convert("RGB") if values.mode in ("P", "1") else values))
    if bands:
        if max(bands) > values.shape[2]:
            raise ValueError(f"band {max(bands)} was asked for, and it has {values.shape[2]}")
        values = values[..., [band - 1 for band in bands]]
    elif Trait.ALPHA in traits:
        values, alpha = values[..., :-1], levels.eight_bits(values[..., -1], 0, opaque(values))
    if values.shape[2] not in (1, 3):
        raise ValueError(
            f"it has {values.shape[2]} bands; train with `--bands` to pick three, as in `--bands 3,2,1`, or one"
        )
    if values.dtype != np.uint8:
        extent = levels.extent_of(values)
        ends = levels.fitted_range(np.array([extent])) if own_range else _range_for(values, extent, decoding)
        values = levels.eight_bits(values, *ends)
    if Trait.INVERTED in traits:
        values = 255 - values
    image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
    if alpha is not None:
        image = Image.merge(f"{image.mode}A", [*image.split(), Image.fromarray(alpha)])
    return image, extent


def opaque(values: NDArray[Any]) -> int:
    """The value of the last band that means full opacity."""
    if values.dtype.kind == "f":
        return 1 if values[..., -1].max() <= 1 else 255
    return FULL_WHITE if values.dtype.name == "uint16" else 255


def _range_for(values: NDArray[Any], extent: Extent, decoding: Decoding) -> tuple[float, float]:
    if decoding.deep:
        if problem := levels.misfit(extent, decoding.black, decoding.white):
            raise ValueError(problem)
        return decoding.black, decoding.white
    white = levels.ordinary_white(values, extent)
    if decoding.deep is None and (values.dtype.name == "uint16" or not white):
        return 0, FULL_WHITE
    if white:
        return 0, white
    raise ValueError(
        f"its {values.dtype} values run from {extent.low:g} to {extent.high:g}, and the model takes 8-bit pictures; "
        "convert it as the training pictures were converted"
    )
