"""The one decoder, for training, prediction and the audit. It gives what a viewer shows."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from zoo import private_api
from zoo.data.pictures import formats, tiff
from zoo.data.pictures.bands import Decoding, Trait, in_eight_bits, opaque
from zoo.data.pictures.colour import profile_transform, to_srgb
from zoo.data.pictures.formats import MissingReader
from zoo.data.pictures.levels import FULL_WHITE, Extent
from zoo.errors import ZooError
from zoo.parallel import Allowance

MAX_PIXELS = 300_000_000
# Threads wait their turn beyond this many pixels. A larger picture is decoded alone.
_PIXELS_AT_ONCE = 100_000_000
# A picture this large is shrunk as soon as it is loaded, before any copy is made of it.
_HUGE = 30_000_000

type Decodable = Path | Image.Image | NDArray[Any]
type Size = tuple[int, int]

TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
MIRRORED_ACROSS, MIRRORED_DOWN = (2, 3, 6, 7), (3, 4, 7, 8)
"""The orientations that reverse the upright picture's columns, and its rows. From 5 on, the axes swap first."""


class Unreadable(ZooError):
    """A picture can't be decoded."""

    def __init__(self, reason: str, name: str = "the picture") -> None:
        super().__init__(f"Can't read {name}: {reason}.")
        self.reason = reason


class Changed(ZooError):
    """A file's bytes are not those that the run began with."""


@dataclass(frozen=True)
class Picture:
    """A decoded picture, and what the audit needs to know of its file."""

    image: Image.Image
    size: Size
    """Upright, before any reduction."""
    box: tuple[float, float, float, float]
    """The part of `image` that the picture fills: a reduced one may end part of the way through a pixel."""
    extent: Extent | None
    """Of a deep picture's values."""
    coarseness: float
    """About how many grey levels the file's compression rounds to; 0 if it loses nothing."""
    orientation: int
    exif: Image.Exif
    traits: Trait


@dataclass(frozen=True)
class _Request:
    decoding: Decoding
    at_least: Size | None
    audit: bool
    upright: bool

    def orientation(self, exif: Image.Exif) -> int:
        tag = exif.get(ExifTags.Base.Orientation) if self.upright else 1
        return tag if isinstance(tag, int) and tag in TO_UPRIGHT else 1

    def stored_size(self, exif: Image.Exif) -> Size | None:
        """`at_least`, as the file lays it out."""
        return self.at_least and turned(
            (max(1, self.at_least[0]), max(1, self.at_least[1])), self.orientation(exif)
        )


@dataclass
class _Loaded:
    """A picture's pixels as its file holds them: a Pillow image, or else `[height, width, bands]` values."""

    pixels: Image.Image | NDArray[Any]
    exif: Image.Exif
    profile: bytes | None = None
    coarseness: float = 0
    traits: Trait = Trait(0)  # noqa: RUF009 (it is immutable)
    drafted: tuple[Size, int] | None = None
    """The stored size of a JPEG that was decoded smaller, and by what factor."""


def decode(
    source: Decodable, decoding: Decoding | None = None, *, at_least: Size | None = None
) -> Image.Image:
    """The picture in 8-bit sRGB, upright, on white. Raises `Unreadable`.

    With `at_least`, the result may be reduced as far as that width and height, which is much faster for a
    JPEG. `source` is never changed.
    """
    return read(source, decoding, at_least=at_least).image


def read(
    source: Decodable,
    decoding: Decoding | None = None,
    *,
    at_least: Size | None = None,
    audit: bool = False,
    upright: bool = True,
    digest: bytes | None = None,
) -> Picture:
    """As `decode`, with the facts. If a file's bytes don't have the SHA-256 `digest`, it raises `Changed`.

    For the `audit`, a deep picture is shown in its own range, and a profile is ignored, since programs that copy
    a picture often drop it and keep the numbers.
    """
    request = _Request(decoding or Decoding(), at_least, audit, upright)
    with reading(source):
        if isinstance(source, np.ndarray):
            return _finish(_from_array(source), request)
        if isinstance(source, Image.Image):
            _check_size(*source.size)
            source.load()
            return _finish(_from_image(source), request)
        if digest is None:
            with Path(source).open("rb") as file:
                return _read_file(file, request)
        if hashlib.sha256(data := Path(source).read_bytes()).digest() == digest:
            return _read_file(io.BytesIO(data), request)
    raise Changed(f"{source} was changed while it was in use. Run the command again.")


@contextmanager
def whole_values(path: Path) -> Iterator[tuple[NDArray[Any], int, Trait]]:
    """A file's upright `[height, width, bands]` values, its EXIF orientation and its traits.

    An ordinary picture's are as `decode` gives them. Deep values and further bands are as they are stored.
    """
    request = _Request(Decoding(), None, audit=False, upright=True)
    with ExitStack() as stack:
        with reading(path):
            loaded = stack.enter_context(_load_file(stack.enter_context(path.open("rb")), request))
            orientation = request.orientation(loaded.exif)
            if isinstance(loaded.pixels, Image.Image):
                values, traits = np.asarray(_finish(loaded, request).image), Trait(0)
            else:
                values = loaded.pixels.swapaxes(0, 1) if orientation >= 5 else loaded.pixels
                values = values[:, ::-1] if orientation in MIRRORED_ACROSS else values
                values, traits = values[::-1] if orientation in MIRRORED_DOWN else values, loaded.traits
        yield values, orientation, traits


@contextmanager
def reading(source: Decodable) -> Iterator[None]:
    """Turn whatever reading `source` raises into `Unreadable`. Decoders raise errors of every type."""
    try:
        yield
    except MissingReader:
        raise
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


def _check_size(width: int, height: int) -> None:
    if not width * height:
        raise ValueError("it has no pixels")
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"{width:,} × {height:,} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels; "
            "shrink it or cut it into tiles"
        )


def _from_array(array: NDArray[Any]) -> _Loaded:
    if (
        array.ndim not in (2, 3)
        or array.dtype.kind not in "buif"
        or len(array) <= 4 < np.atleast_3d(array).shape[2]
    ):
        raise ValueError(f"expected numbers shaped [height, width, 3], not {array.dtype} {list(array.shape)}")
    _check_size(array.shape[1], array.shape[0])
    values = np.atleast_3d(array.astype(np.uint8) * 255 if array.dtype == np.bool_ else array)
    return _Loaded(values, Image.Exif(), traits=Trait.ALPHA if values.shape[2] in (2, 4) else Trait(0))


def _from_image(image: Image.Image, deep: NDArray[Any] | None = None) -> _Loaded:
    """`deep`, if given, replaces a loaded image's pixels."""
    loaded = _Loaded(image, _exif(image), image.info.get("icc_profile"), formats.coarseness(image))
    if deep is not None or image.mode.startswith(("I", "F")):
        values = np.atleast_3d(np.asarray(image) if deep is None else deep)
        if (key := image.info.get("transparency")) is not None:
            values = np.dstack([values, (values != key).any(axis=2) * np.uint16(FULL_WHITE)])
        loaded.pixels = values
        loaded.traits = Trait.ALPHA if values.shape[2] in (2, 4) else Trait(0)
    return loaded


def _from_tiff(stored_tiff: tiff.Tiff, values: NDArray[Any], decoding: Decoding) -> _Loaded:
    exif, traits = (
        Image.Exif(),
        Trait.TIFF | Trait.INVERTED * stored_tiff.inverted | Trait.NO_DATA * stored_tiff.has_no_data,
    )
    exif[ExifTags.Base.Orientation] = stored_tiff.orientation
    # Most programs mark any fourth band as opacity. True opacity is mostly all or nothing.
    if (
        stored_tiff.has_alpha
        and not decoding.bands
        and np.isin(values[..., -1], (0, opaque(values))).mean() > 0.5
    ):
        traits |= Trait.ALPHA
    return _Loaded(values, exif, stored_tiff.profile, traits=traits)


def _read_file(file: IO[bytes], request: _Request) -> Picture:
    with _load_file(file, request) as loaded:
        return _finish(loaded, request)


@contextmanager
def _load_file(file: IO[bytes], request: _Request) -> Iterator[_Loaded]:
    """The pixels count against the memory that all threads share until the block ends."""
    decoding = request.decoding
    page, stored_tiff = decoding.page and decoding.page - 1, None
    if file.read(4) in tiff.SIGNATURES:
        with ExitStack() as held_room:

            def make_room(width: int, height: int) -> None:
                _check_size(width, height)
                held_room.enter_context(_room.taken(width * height))

            stored_tiff = tiff.read_tiff(file, page, stacked=bool(decoding.bands), check=make_room)
            if stored_tiff.values is not None:
                loaded = _from_tiff(stored_tiff, stored_tiff.values, decoding)
                loaded.traits |= _page_trait(stored_tiff.pages, decoding)
                yield loaded
                return
    image = formats.open_picture(file)
    traits = _page_trait(stored_tiff.pages if stored_tiff else formats.frames(image), decoding)
    if page:
        with private_api.no_pixel_limit() if stored_tiff else nullcontext():
            image.seek(page)
    _check_size(*image.size)
    stored, reduction = image.size, 1
    # libjpeg holds all of a progressive file's coefficients, however small the result.
    held = stored[0] * stored[1] if image.info.get("progressive") else 0
    if image.format in ("JPEG", "MPO") and (drafted := image.draft(None, request.stored_size(_exif(image)))):
        reduction = round(stored[0] / drafted[1][2])
    with _room.taken(max(held, image.width * image.height)):
        layout = private_api.png_layout(image)
        private_api.load_pixels(image)
        key = image.info.get("transparency")
        # Pillow stretches 2-bit and 4-bit greys to 8 bits, but not the one that is marked transparent.
        if layout in ("L;2", "L;4") and key is not None and key <= (top := 2 ** int(layout[2]) - 1):
            image.info["transparency"] = key * 255 // top
        loaded = _from_image(image, deep := _deep_colours(file, layout))
        loaded.traits |= (
            traits | Trait.DEEP_COLOUR * (deep is not None) | Trait.HEIF * (image.format == "HEIF")
        )
        loaded.drafted = (stored, reduction) if reduction > 1 else None
        yield loaded


def _page_trait(pages: int, decoding: Decoding) -> Trait:
    if (decoding.page or 1) > max(pages, 1):
        raise ValueError(f"page {decoding.page} was asked for, and it has {max(pages, 1)}")
    return Trait.PAGES if pages > 1 and not decoding.page else Trait(0)


def _deep_colours(file: IO[bytes], layout: str) -> NDArray[np.uint16] | None:
    """All 16 bits of a PNG's several channels. Pillow keeps the high 8, which leaves 12-bit data dark."""
    if layout not in ("LA;16B", "RGB;16B", "RGBA;16B"):
        return None
    import imagecodecs

    file.seek(0)
    # libpng adds a channel for a transparent colour, which `_from_image` does for every format.
    return imagecodecs.png_decode(file.read())[..., : len(layout.partition(";")[0])]


def _finish(loaded: _Loaded, request: _Request) -> Picture:
    """Bring a loaded picture to 8 bits, to sRGB and upright."""
    image, extent = in_eight_bits(loaded.pixels, loaded.traits, request.decoding, own_range=request.audit)
    traits = loaded.traits | Trait.PROFILE * bool(profile_transform(loaded.profile, image.mode))
    profile = None if request.audit else loaded.profile
    orientation, wanted = request.orientation(loaded.exif), request.stored_size(loaded.exif)
    (width, height), reduction = loaded.drafted or (image.size, 1)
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
    left = image.width - filled[0] if orientation in MIRRORED_ACROSS else 0
    top = image.height - filled[1] if orientation in MIRRORED_DOWN else 0
    box = (left, top, left + filled[0], top + filled[1])
    return Picture(image, size, box, extent, loaded.coarseness, orientation, loaded.exif, traits)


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


_room = Allowance(_PIXELS_AT_ONCE)
