"""Cuts boxes out of pictures, into files in the cache, so that a crop is a picture like any other."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.audit.signatures import content_digest
from zoo.data.pictures.bands import Trait
from zoo.data.pictures.decode import whole_values
from zoo.data.sources.store import added, stored
from zoo.errors import UsageError

_LONGEST = 1024
"""A larger crop of an ordinary picture is shrunk to this side, so that the cache does not outgrow the data."""
_ID = re.compile(r"(.+)#xywh=(\d+),(\d+),(\d+),(\d+)", re.DOTALL)


class Window(NamedTuple):
    """Whole pixels of the upright picture."""

    left: int
    top: int
    width: int
    height: int

    def of(self, picture: str) -> str:
        """The crop's id, as a W3C media fragment."""
        return f"{picture}#xywh={self.left},{self.top},{self.width},{self.height}"


def cut(picture: Path, digest: bytes, windows: Iterable[Window]) -> dict[Window, Path]:
    """The crops' files. `digest` is the picture's, which is decoded only if a crop is new. Raises `Unreadable`."""
    # Raise the number with any change to what a crop's file holds.
    folder = stored("crops-1", lambda _: None) / digest[:1].hex() / digest[1:12].hex()
    # The picture's name stays, for `--group` to match. Deep values go in a TIFF, whatever the suffix.
    name = picture.name.encode(errors="replace")[:150].decode(errors="ignore")
    files = {window: folder / f"{window.of(name)}.png" for window in windows}
    if new := [window for window, file in files.items() if not file.is_file()]:
        with whole_values(picture) as (values, _, traits):
            for window in new:
                left, top, width, height = window
                if left + width > values.shape[1] or top + height > values.shape[0] or not width * height:
                    size = f"{values.shape[1]} × {values.shape[0]}"
                    raise UsageError(
                        f"{window.of(str(picture))} is no box within the picture's {size} pixels."
                    )
                added(files[window], partial(_write, values[top : top + height, left : left + width], traits))
    return files


def named_crop(name: str) -> Path | None:
    """The file of the crop that has this id. None if it is not the id of a crop of a picture that exists."""
    if not (match := _ID.fullmatch(name)) or not (picture := Path(match[1])).is_file():
        return None
    window = Window(*map(int, match.groups()[1:]))
    return cut(picture, content_digest(picture), [window])[window]


def _write(values: NDArray[Any], traits: Trait, file: Path) -> None:
    if values.dtype == np.uint8 and values.shape[2] == 3 and Trait.TIFF not in traits:
        image = Image.fromarray(values)
        image.thumbnail((_LONGEST, _LONGEST), reducing_gap=None)
        image.save(file, "PNG", compress_level=1)
        return
    import tifffile

    bands, has_alpha = values.shape[2], Trait.ALPHA in traits
    is_colour = bands - has_alpha == 3
    tifffile.imwrite(
        file,
        values if bands > 1 else values[..., 0],
        photometric="rgb" if is_colour else "miniswhite" if Trait.INVERTED in traits else "minisblack",
        planarconfig="contig" if bands > 1 else None,
        extrasamples=["unassalpha"] if has_alpha else None,
        metadata=None,
    )
