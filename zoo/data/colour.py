"""From any depth, colour space and transparency to 8-bit sRGB on white."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

FULL_WHITE = 65535
# Floating-point pictures run from 0 to 1, with some overshoot, unless they plainly hold counts.
_LARGEST_FRACTION = 2.0
_ROWS_AT_ONCE = 256


def white_for(peak: int) -> int:
    """The white of a sensor whose brightest value is `peak`: 255, 1023, 4095, 16383, 65535 and so on."""
    bits = max(8, peak.bit_length())
    return (1 << (bits + bits % 2)) - 1


def peak_of(values: NDArray[Any]) -> int | None:
    """The brightest of a deep picture's colour values. None if they are fractions, which need no scale."""
    colours = values[..., :-1] if _has_alpha(values) else values
    if colours.dtype.kind != "f":
        return max(0, int(colours.max()))
    peak = float(colours.max(initial=0, where=np.isfinite(colours)))
    return None if peak <= _LARGEST_FRACTION else round(peak)


def eight_bits(values: NDArray[Any], white: int) -> NDArray[np.uint8]:
    """Scale deep values, `[height, width]` or `[height, width, channels]`, so that `white` becomes 255."""
    scale: Any = 255 / white
    if _has_alpha(values):
        opaque = 1 if values.dtype.kind == "f" else FULL_WHITE
        scale = np.array([scale] * (values.shape[2] - 1) + [255 / opaque], np.float32)
    result = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _ROWS_AT_ONCE):
        rows = np.nan_to_num(values[top : top + _ROWS_AT_ONCE].astype(np.float32) * scale, copy=False)
        result[top : top + _ROWS_AT_ONCE] = rows.clip(0, 255).round()
    return result


def _has_alpha(values: NDArray[Any]) -> bool:
    return values.ndim == 3 and values.shape[2] in (2, 4)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An 8-bit picture of any mode as RGB, through its ICC profile, with white behind what is transparent."""
    alpha = None
    if image.has_transparency_data:
        if image.mode != "RGBA":
            image = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image.paste("white", mask=alpha.point(lambda opacity: 255 - opacity))
    return image


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None if the profile changes nothing, is damaged or is for another mode: viewers ignore those."""
    from PIL import ImageCms

    try:
        # LittleCMS's cache of the last pixel is not safe to share between threads.
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None
    # sRGB comes in many files under many names, so it is known by what it does.
    steps = np.arange(0, 256, 51, dtype=np.uint8)
    probe = Image.fromarray(np.stack(np.meshgrid(steps, steps, steps), -1).reshape(1, -1, 3)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None
