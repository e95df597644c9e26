"""From any colour space and transparency to sRGB on white."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An 8-bit picture of any mode as RGB, through its ICC profile, with white behind what is transparent."""
    alpha = None
    if image.has_transparency_data:
        if image.mode != "RGBA":
            image = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if transform := profile_transform(profile, image.mode):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image.paste("white", mask=alpha.point(lambda opacity: 255 - opacity))
    return image


def profile_transform(profile: object, mode: str) -> "ImageCmsTransform | None":
    return (
        _transform(profile, mode if mode in ("L", "CMYK") else "RGB") if isinstance(profile, bytes) else None
    )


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
