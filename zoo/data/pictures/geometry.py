"""The first stage of preprocessing: how a picture of any size is brought to the network's."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.pictures.bands import Decoding
from zoo.data.pictures.decode import Picture, read

_PARTS = 10_000
"""A region's edges are rounded to this many parts, so that every runtime finds them in whole numbers."""
_LONGEST = 8
"""A size that follows a picture's shape is at most so many times as long as it is wide."""
_DRAFT_MARGIN = 1.4
"""A JPEG is decoded at no less than this many times the size needed, which keeps it close to a full decode."""


@dataclass(frozen=True)
class Geometry(Decoding):
    """Plain data, kept in the ONNX file's metadata."""

    width: int
    height: int
    fit: Literal["stretch", "pad", "crop"] = "stretch"
    region: tuple[float, float, float, float] | None = None
    """The part that is used: left, top, right and bottom, as fractions of the picture."""
    fill: int = 128
    """The grey level of padding."""
    draft: bool = field(default=True, kw_only=True)
    """Whether a large JPEG may be decoded at a reduced size. That is faster, but can turn a fine pattern into moiré."""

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
        return self.decoded(source).image

    def decoded(self, source: Any, digest: bytes | None = None) -> Picture:
        """Decode a picture, no larger than is needed."""
        left, top, right, bottom = self.edges
        needed = (self.width / (right - left), self.height / (bottom - top))
        width, height = (math.ceil(side * _DRAFT_MARGIN) for side in needed)
        return read(source, self, at_least=(width, height) if self.draft else None, digest=digest)

    def pixels(self, picture: Picture) -> NDArray[np.uint8]:
        """As `apply`. A picture that was decoded at a reduced size is cut where the whole one would be."""
        reduction = picture.size[0] / (picture.box[2] - picture.box[0])
        return self._fitted(picture.image, picture.size, picture.box[:2], reduction)

    def apply(self, picture: Image.Image) -> NDArray[np.uint8]:
        """The picture at the network's size, as `[height, width, 3]`."""
        return self._fitted(picture, picture.size, (0, 0), 1)

    def _fitted(
        self, picture: Image.Image, size: tuple[int, int], corner: tuple[float, float], reduction: float
    ) -> NDArray[np.uint8]:
        start, end, (height, width) = self.plan(np.array(size[::-1]))
        box = (np.array([start[::-1], end[::-1]]) / reduction + corner).clip(0, picture.size)
        first, last = np.floor(box[0]).astype(int), np.ceil(box[1]).astype(int)
        if (extent := tuple((last - first).tolist())) != picture.size:
            # Pillow's own `crop` refuses the largest photographs.
            picture = picture.transform(extent, Image.Transform.EXTENT, (*first, *last))
        # The width goes first, as in the file. Pillow's own choice of order would change sharp edges.
        left, top, right, bottom = (box - first).ravel().tolist()
        picture = picture.resize(
            (width, picture.height), Image.Resampling.BICUBIC, (left, 0, right, picture.height)
        )
        picture = picture.resize((width, height), Image.Resampling.BICUBIC, (0, top, width, bottom))
        if picture.size != (self.width, self.height):
            canvas = Image.new("RGB", (self.width, self.height), (self.fill,) * 3)
            canvas.paste(picture, ((self.width - width) // 2, (self.height - height) // 2))
            picture = canvas
        return np.asarray(picture)


def _proportioned(shape: Any, bounds: Any) -> Any:
    """Each side of `shape`, rounded, if the other side were scaled to its bound."""
    other = shape[::-1]
    return (shape * bounds[::-1] + other // 2) // other


def shaped(picture: tuple[int, int], sides: tuple[int, int], step: int) -> tuple[int, int]:
    """A picture's width and height, in whole steps, scaled to an area between those of two squares."""
    side = max(sides[0], min(sides[1], math.isqrt(math.prod(picture))))
    stretch = min(_LONGEST, max(1 / _LONGEST, picture[0] / picture[1] if all(picture) else 1)) ** 0.5
    return step * round(side * stretch / step), step * round(side / stretch / step)
