"""TIFF files. Pillow shows the ordinary ones as a viewer does, and tifffile reads all the others."""

import math
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_BANDS = 32
"""An array saved with a last axis up to this long has bands there, and is no stack of narrow pages."""
_NO_DATA, _ORIENTATION = 42113, 274


class Tiff(NamedTuple):
    pages: int
    values: NDArray[Any] | None
    """`[height, width, bands]`. None for an ordinary picture of 8 bits or fewer."""
    has_alpha: bool = False
    """Whether the file says that its last band is opacity."""
    inverted: bool = False
    """Whether zero is white."""
    orientation: int = 1
    profile: bytes | None = None
    has_no_data: bool = False


def read_tiff(file: IO[bytes], page: int | None, *, stacked: bool, check: Callable[[int, int], None]) -> Tiff:
    """`page` counts from 0. With `stacked` and no `page`, pages of one band each are the bands of one picture.

    `check` is given the width and the height before any memory is taken.
    """
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise OSError("it has no pages")
        first, shape = tiff.pages.first, tiff.series[0].shape
        if first.samplesperpixel == 1 and len(shape) == 3 and shape[2] <= _MOST_BANDS < min(shape[:2]):
            check(shape[1], shape[0])
            return Tiff(1, tiff.series[0].asarray(maxworkers=1))
        pages = [
            each for each in tiff.pages if not getattr(each, "subfiletype", 0) & 0b101
        ]  # previews, masks
        if stacked and page is None and len(pages) > 1 and first.samplesperpixel == 1:
            check(first.imagewidth, first.imagelength * math.ceil(len(pages) / 4))
            return Tiff(1, np.dstack([each.asarray(maxworkers=1) for each in pages]))
        if (page or 0) >= len(pages or [first]):
            return Tiff(len(pages), None)
        chosen = (pages or [first])[page or 0].aspage()
        colours = {tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE, tifffile.PHOTOMETRIC.RGB}
        plain = chosen.samplesperpixel == (3 if chosen.photometric == tifffile.PHOTOMETRIC.RGB else 1)
        shallow = chosen.dtype in (np.uint8, np.bool_)
        if chosen.photometric not in colours or (shallow and plain):
            return Tiff(len(pages), None)
        check(chosen.imagewidth, chosen.imagelength * math.ceil(chosen.samplesperpixel / 4))
        # The axes are bands that lie apart, depth, height, width, and bands that lie together.
        values = np.moveaxis(chosen.asarray(squeeze=False, maxworkers=1)[:, 0], 0, -1)
        values = values.reshape(*values.shape[:2], -1)
        if has_no_data := _NO_DATA in chosen.tags and not shallow:
            values = np.where(values == chosen.nodata, np.float32("nan"), values)
        return Tiff(
            len(pages),
            values,
            has_alpha=any(chosen.extrasamples) and chosen.samplesperpixel in (2, 4),
            inverted=chosen.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
            orientation=int(chosen.tags.valueof(_ORIENTATION, 1)),
            profile=chosen.iccprofile,
            has_no_data=has_no_data,
        )
