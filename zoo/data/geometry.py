"""The first stage of preprocessing: how a picture of any size is brought to the network's."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.colour import FULL_WHITE
from zoo.data.decode import decode

_PARTS = 10_000
"""A region's edges are rounded to this many parts, so that every runtime finds them in whole numbers."""
_DRAFT_MARGIN = 1.4
"""A JPEG is decoded at no less than this many times the size needed, which keeps it close to a full decode."""


@dataclass(frozen=True)
class Geometry:
    """Plain data, kept in the ONNX file's metadata."""

    width: int
    height: int
    fit: Literal["stretch", "pad", "crop"] = "stretch"
    region: tuple[float, float, float, float] | None = None
    """The part that is used: left, top, right and bottom, as fractions of the picture."""
    fill: int = 128
    """The grey level of padding."""
    white: int = FULL_WHITE
    """The value that means white in a 16-bit picture."""

    @property
    def edges(self) -> tuple[float, float, float, float]:
        """`region`, or the whole picture."""
        return self.region or (0, 0, 1, 1)

    def plan(self, size: Any) -> tuple[Any, Any, Any]:
        """For a picture's `[height, width]`: the start and end of the box to cut, and the size to scale it to.

        `size` is an integer array, or a value in the ONNX graph, so both do the very same arithmetic.
        """
        target = np.array([self.height, self.width])
        start, end = size * 0, size
        if self.region:
            left, top, right, bottom = (round(edge * _PARTS) for edge in self.region)
            start = size * np.array([top, left]) // _PARTS
            end = (size * np.array([bottom, right]) + (_PARTS - 1)) // _PARTS
        extent = end - start
        if self.fit == "crop":
            kept = _proportioned(target, extent).clip(1, extent)
            start = start + (extent - kept) // 2
            end = start + kept
        return start, end, _proportioned(extent, target).clip(1, target) if self.fit == "pad" else target

    def read(self, source: Any) -> Image.Image:
        """Decode a picture, no larger than is needed."""
        left, top, right, bottom = self.edges
        needed = (self.width / (right - left), self.height / (bottom - top))
        width, height = (math.ceil(side * _DRAFT_MARGIN) for side in needed)
        return decode(source, at_least=(width, height), white=self.white)

    def apply(self, picture: Image.Image) -> NDArray[np.uint8]:
        """The picture at the network's size, as `[height, width, 3]`."""
        (top, left), (bottom, right), (height, width) = self.plan(np.array([picture.height, picture.width]))
        if (right - left, bottom - top) != picture.size:
            # Pillow's own `crop` refuses the largest photographs.
            extent = (right - left, bottom - top)
            picture = picture.transform(extent, Image.Transform.EXTENT, (left, top, right, bottom))
        picture = picture.resize((width, height), Image.Resampling.BICUBIC)
        if picture.size != (self.width, self.height):
            canvas = Image.new("RGB", (self.width, self.height), (self.fill,) * 3)
            canvas.paste(picture, ((self.width - width) // 2, (self.height - height) // 2))
            picture = canvas
        return np.asarray(picture)


def as_input(source: Any, geometry: Geometry | None) -> NDArray[Any]:
    """A picture at the network's size or, with no geometry, a table's row."""
    return geometry.apply(geometry.read(source)) if geometry else np.asarray(source, np.float32)


def _proportioned(shape: Any, bounds: Any) -> Any:
    """Each side of `shape`, rounded, if the other side were scaled to its bound."""
    other = shape[::-1]
    return (shape * bounds[::-1] + other // 2) // other
