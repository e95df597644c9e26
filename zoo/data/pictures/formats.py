"""Opening a picture file by its content, whatever its name says."""

import importlib
from contextlib import nullcontext
from typing import IO

from PIL import Image, ImageFile

from zoo import private_api
from zoo.errors import ZooError

# Pillow's names, commonest first, with their modules. No format here runs another program, as EPS would.
_PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "WEBP": "WebP",
    "BMP": "Bmp",
    "GIF": "Gif",
    "TIFF": "Tiff",
    "PPM": "Ppm",
    "JPEG2000": "Jpeg2K",
    "AVIF": "Avif",
}
_LOSSY = {"WEBP", "AVIF", "HEIF", "JPEG2000", "GIF"}
_USUAL_COARSENESS = 16.0


class MissingReader(ZooError):
    """A sound picture needs an extra. That stops the run, which would otherwise skip every such picture."""


def open_picture(file: IO[bytes]) -> ImageFile.ImageFile:
    """Read a file's header. Raises ValueError if it is no picture.

    `Image.open` refuses a 200-megapixel photograph unless a global is changed for the whole program, so
    this calls the formats' own readers, and the caller sets the limit.
    """
    file.seek(0)
    prefix = file.read(16)
    if not prefix:
        raise ValueError("the file is empty")
    file.seek(0)
    for name, module in _PLUGINS.items():
        importlib.import_module(f"PIL.{module}ImagePlugin")
        reader, accepts = Image.OPEN[name]
        if accepts and accepts(prefix) is True:
            try:
                # The GIF reader claims memory as it opens a file, so Pillow's limit stays for that.
                with nullcontext() if name == "GIF" else private_api.no_pixel_limit():
                    return reader(file, "")
            except SyntaxError:
                # AVIF and HEIC can begin with the same bytes.
                if name != "AVIF":
                    raise
                file.seek(0)
    if prefix[4:8] == b"ftyp":
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            raise MissingReader(
                "There are HEIC pictures. To read them, run `pip install 'zoograft[heic]'`."
            ) from None
        return HeifImageFile(file)
    raise ValueError("not a picture in a known format")


def frames(image: Image.Image) -> int:
    """An animation's. The further pictures of an MPO or HEIC file are previews and depth maps."""
    return 1 if image.format in ("MPO", "HEIF") else getattr(image, "n_frames", 1)


def coarseness(image: Image.Image) -> float:
    """A JPEG's mean quantisation step at low frequencies, which is 10 at quality 70. A guess for the rest."""
    if tables := getattr(image, "quantization", None):
        table = tables[min(tables)]
        return sum(table[8 * row + column] for row in range(4) for column in range(4)) / 16
    lossy = image.format in _LOSSY or image.mode == "P" or image.info.get("compression") == "jpeg"
    return _USUAL_COARSENESS if lossy else 0
