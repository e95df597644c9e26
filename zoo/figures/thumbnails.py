"""Small pictures, held in the page itself."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.pictures.decode import Unreadable, decode
from zoo.data.pictures.geometry import Geometry
from zoo.data.samples import Sample
from zoo.parallel import ordered_map

_SIDE = 160
_COARSE = 64
"""A picture this small is kept without loss, and shown with its pixels sharp."""
_GRID = 8
_QUALITY = 72
_BYTES_OF_A_SIDE = 64
"""A JPEG may take so many bytes for each pixel of the side that was asked for, which bounds a page's size."""


class Thumbnail(NamedTuple):
    uri: str
    coarse: bool


class Stages(NamedTuple):
    """One sample on its way to the network."""

    sample: Sample
    original: Thumbnail
    fitted: Thumbnail
    preprocessed: Thumbnail


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def encoded(image: Image.Image, kind: str = "png", quality: int = _QUALITY) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=quality)
    return data_uri(buffer.getvalue(), kind)


def thumbnails(
    samples: Sequence[Sample], geometry: Geometry | None, side: int = _SIDE
) -> list[Thumbnail | None]:
    """None stands for a table's row, or for a file that has gone since it was scored."""
    if geometry is None:
        return [None] * len(samples)

    def load(sample: Sample) -> Thumbnail | None:
        try:
            return _thumbnail(decode(sample.source, geometry, at_least=(side, side)), side)
        except Unreadable:
            return None

    return list(ordered_map(load, samples))


def stages(
    samples: Sequence[Sample], geometry: Geometry, preprocess: Callable[[NDArray[Any]], NDArray[Any]]
) -> list[Stages]:
    """A few samples of different classes, before and after each stage of preprocessing."""
    shown = []
    for sample in _varied(samples):
        try:
            picture = geometry.read(sample.source)
        except Unreadable:
            continue
        shown.append((sample, geometry.apply(picture), _thumbnail(picture)))
    if not shown:
        return []
    seen = preprocess(np.stack([fitted for _, fitted, _ in shown]))
    return [
        Stages(sample, original, _thumbnail(Image.fromarray(fitted)), _thumbnail(_visible(values)))
        for (sample, fitted, original), values in zip(shown, seen, strict=True)
    ]


def _varied(samples: Sequence[Sample]) -> list[Sample]:
    """Samples from classes spread over the whole list. A class comes twice only when all have come once."""
    by_class: dict[str | None, list[Sample]] = {}
    for sample in samples:
        by_class.setdefault(sample.label, []).append(sample)
    classes = list(by_class.values())[:: max(1, len(by_class) // _GRID)]
    return [members[turn] for turn in range(_GRID) for members in classes if turn < len(members)][:_GRID]


def _visible(values: NDArray[Any]) -> Image.Image:
    """Stretch `[channels, height, width]` numbers over the grey levels, but for the few most extreme."""
    planes = values.transpose(1, 2, 0) if len(values) == 3 else values.mean(axis=0)
    low, high = np.percentile(planes, [0.5, 99.5])
    return Image.fromarray((255 * ((planes - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8))


def _thumbnail(image: Image.Image, side: int = _SIDE) -> Thumbnail:
    image.thumbnail((side, side))
    if max(image.size) <= _COARSE:
        return Thumbnail(encoded(image), coarse=True)
    for quality in (_QUALITY, 45, 20, 5):
        if len(uri := encoded(image, "jpeg", quality)) * 3 / 4 <= _BYTES_OF_A_SIDE * side:
            break
    return Thumbnail(uri, coarse=False)
