"""The one decoder, for training, prediction and the audit. It gives what a viewer shows."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from zoo.data import formats
from zoo.data.colour import FULL_WHITE, eight_bits, peak_of, to_srgb, white_for
from zoo.errors import ZooError

MAX_PIXELS = 300_000_000
# Threads wait their turn beyond this many pixels. A larger picture is decoded alone.
_PIXELS_AT_ONCE = 100_000_000
# A picture this large is shrunk as soon as it is loaded, before any copy is made of it.
_HUGE = 30_000_000

Decodable: TypeAlias = Path | Image.Image | NDArray[Any]
Size: TypeAlias = tuple[int, int]

TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unreadable(ZooError):
    """A picture can't be decoded."""

    def __init__(self, reason: str, name: str = "the picture") -> None:
        super().__init__(f"Can't read {name}: {reason}.")
        self.reason = reason


@dataclass(frozen=True)
class Picture:
    """A decoded picture, and what the audit needs to know of its file."""

    image: Image.Image
    size: Size
    """Upright, before any reduction."""
    box: tuple[float, float, float, float]
    """The part of `image` that the picture fills: a reduced one may end part of the way through a pixel."""
    peak: int | None
    """The brightest value of a picture with more than 8 bits, where it was scaled."""
    coarseness: float
    """About how many grey levels the file's compression rounds to; 0 if it loses nothing."""
    orientation: int
    exif: Image.Exif


@dataclass(frozen=True)
class _Request:
    at_least: Size | None
    white: int | None
    use_profile: bool
    upright: bool

    def orientation(self, exif: Image.Exif) -> int:
        tag = exif.get(ExifTags.Base.Orientation) if self.upright else 1
        return tag if isinstance(tag, int) and tag in TO_UPRIGHT else 1

    def stored_size(self, exif: Image.Exif) -> Size | None:
        """`at_least`, as the file lays it out."""
        return self.at_least and turned(
            (max(1, self.at_least[0]), max(1, self.at_least[1])), self.orientation(exif)
        )


def decode(source: Decodable, *, at_least: Size | None = None, white: int = FULL_WHITE) -> Image.Image:
    """The picture in 8-bit sRGB, upright, on white. Raises `Unreadable`.

    With `at_least`, the result may be reduced as far as that width and height, which is much faster for a
    JPEG. `white` is the value that means white in a picture with more than 8 bits. `source` is never changed.
    """
    return read(source, at_least=at_least, white=white).image


def read(
    source: Decodable,
    *,
    at_least: Size | None = None,
    white: int | None = FULL_WHITE,
    use_profile: bool = True,
    upright: bool = True,
) -> Picture:
    """As `decode`, with the facts. Where `white` is None, a deep picture is scaled by its own peak."""
    request = _Request(at_least, white, use_profile, upright)
    with reading(source):
        if isinstance(source, np.ndarray):
            return _read_array(source, request)
        if isinstance(source, Image.Image):
            _check_size(source.size)
            source.load()
            return _finish(source, None, request)
        with Path(source).open("rb") as file:
            return _read_file(file, request)


@contextmanager
def reading(source: Decodable) -> Iterator[None]:
    """Turn whatever reading `source` raises into `Unreadable`. Decoders raise errors of every type."""
    try:
        yield
    except Exception as error:
        name = "the picture" if isinstance(source, Image.Image | np.ndarray) else str(source)
        raise Unreadable(_reason(error), name) from error


def _reason(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory to decode it"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    text = " ".join(str(error).split()).rstrip(".")
    if "truncated" in text.lower():
        return "the file is cut off (truncated)"
    return text if type(error) is ValueError else f"the file is damaged ({text or type(error).__name__})"


def _check_size(size: Size) -> None:
    width, height = size
    if not width * height:
        raise ValueError("it has no pixels")
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"{width:,} × {height:,} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels; "
            "shrink it or cut it into tiles"
        )


def _read_array(array: NDArray[Any], request: _Request) -> Picture:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] > 4) or array.dtype.kind not in "buif":
        raise ValueError(f"expected numbers shaped [height, width, 3], not {array.dtype} {list(array.shape)}")
    _check_size((array.shape[1], array.shape[0]))
    if array.dtype in (np.uint8, np.bool_):
        return _finish(Image.fromarray(array), None, request)
    # Only 16-bit arrays come from a sensor. Other types hold ordinary pixels after arithmetic.
    return _finish(
        Image.new("1", (1, 1)),
        array,
        request if array.dtype.name == "uint16" else replace(request, white=255),
    )


def _read_file(file: IO[bytes], request: _Request) -> Picture:
    image = formats.open_picture(file)
    _check_size(image.size)
    stored = image.size
    reduction = 1
    # libjpeg holds all of a progressive file's coefficients, however small the result.
    held = stored[0] * stored[1] if image.info.get("progressive") else 0
    if image.format in ("JPEG", "MPO") and (drafted := image.draft(None, request.stored_size(_exif(image)))):
        reduction = round(stored[0] / drafted[1][2])
    with _room.taken(max(held, image.width * image.height)):
        layout = formats.raw_mode(image)
        formats.load(image)
        key = image.info.get("transparency")
        # Pillow stretches 2-bit and 4-bit greys to 8 bits, but not the one that is marked transparent.
        if layout in ("L;2", "L;4") and key is not None and key <= (top := 2 ** int(layout[2]) - 1):
            image.info["transparency"] = key * 255 // top
        deep = _deep_colours(image, file, layout)
        return _finish(image, deep, request, (stored, reduction) if reduction > 1 else None)


def _deep_colours(image: Image.Image, file: IO[bytes], layout: str) -> NDArray[np.uint16] | None:
    """All 16 bits of several channels. Pillow keeps the high 8, which leaves 12-bit data dark."""
    if layout == "LA;16B":
        return np.asarray(formats.load_as(file, "RGBA")).view(">u2").astype(np.uint16)
    channels, _, depth = layout.partition(";")
    if channels not in ("RGB", "RGBA", "RGBX") or depth not in ("16B", "16L", "16N"):
        return None
    big_endian = depth == "16B" or (depth == "16N" and sys.byteorder == "big")
    values = np.asarray(image).astype(np.uint16)
    values <<= 8
    values |= np.asarray(formats.load_as(file, f"{channels};16{'L' if big_endian else 'B'}"))
    return values


def _finish(
    image: Image.Image, deep: NDArray[Any] | None, request: _Request, drafted: tuple[Size, int] | None = None
) -> Picture:
    """Bring a loaded picture to 8 bits, to sRGB and upright. `deep`, if given, replaces its pixels."""
    exif, coarseness, peak = _exif(image), formats.coarseness(image), None
    profile = image.info.get("icc_profile") if request.use_profile else None
    orientation, wanted = request.orientation(exif), request.stored_size(exif)
    if deep is None and image.mode.startswith(("I", "F")):
        deep = np.asarray(image)
    if deep is not None:
        peak = peak_of(deep)
        image = _shallow(image, deep, 1 if peak is None else request.white or white_for(peak))
    (width, height), reduction = drafted or (image.size, 1)
    if wanted and image.width * image.height > _HUGE:
        if image.mode not in ("L", "RGB", "CMYK") or image.has_transparency_data:
            image, profile = to_srgb(image, profile), None
        # The margin leaves the filtering that matters to the resize that follows.
        if (factor := min(image.width // wanted[0], image.height // wanted[1]) // 4) > 1:
            image, reduction = image.reduce(factor), reduction * factor
    image = to_srgb(image, profile)
    # A new object, so that the result holds no file and no tag that would turn it a second time.
    image = image.transpose(TO_UPRIGHT[orientation]) if orientation in TO_UPRIGHT else image.copy()
    image.info = {}
    size = turned((width, height), orientation)
    filled = size[0] / reduction, size[1] / reduction
    left = image.width - filled[0] if orientation in (2, 3, 6, 7) else 0
    top = image.height - filled[1] if orientation in (3, 4, 7, 8) else 0
    return Picture(
        image, size, (left, top, left + filled[0], top + filled[1]), peak, coarseness, orientation, exif
    )


def _shallow(image: Image.Image, deep: NDArray[Any], white: int) -> Image.Image:
    pixels = eight_bits(deep, white)
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:  # Zero is white.
        pixels = 255 - pixels
    if (key := image.info.get("transparency")) is not None:
        pixels[(np.atleast_3d(deep) == key).all(axis=2)] = 255
    return Image.fromarray(pixels)


def _exif(image: Image.Image) -> Image.Exif:
    """The picture's tags. Damaged ones don't stop a viewer from showing it."""
    try:
        exif = image.getexif()
        exif.get(ExifTags.Base.Orientation)
    except Exception:
        return Image.Exif()
    return exif


def turned(size: Size, orientation: int) -> Size:
    """The size after the turn that an EXIF orientation asks for."""
    return (size[1], size[0]) if orientation >= 5 else size


class _Room:
    """Bounds the pixels that all threads decode at once."""

    def __init__(self, pixels: int) -> None:
        self._capacity = self._free = pixels
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, pixels: int) -> Iterator[None]:
        pixels = min(pixels, self._capacity)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify_all()


_room = _Room(_PIXELS_AT_ONCE)
