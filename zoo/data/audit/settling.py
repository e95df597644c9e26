"""Settles, on the training pictures, how all of a model's pictures are decoded."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from zoo.data.audit.groups import sharing
from zoo.data.audit.signatures import Signatures
from zoo.data.pictures.bands import Decoding, Trait
from zoo.data.pictures.decode import Unreadable
from zoo.data.pictures.geometry import Geometry
from zoo.data.pictures.levels import fitted_range
from zoo.data.samples import Sample
from zoo.data.splits import capped
from zoo.errors import UsageError
from zoo.parallel import ordered_map
from zoo.text import counted

_COMMON = 0.1
"""The share of the training pictures from which a kind is what the model is for, and no stray file."""
_TRIED_PICTURES = 24
_MOIRE_LEVELS, _MOIRE_SHARE = 0.25, 0.01
"""A reduced decode of a photograph is off by less than so many grey levels, plus this share of its contrast."""


def settled_decoding(asked: Decoding, train: Sequence[Sample], signatures: Signatures) -> Decoding:
    """`asked` has the user's bands and page."""
    paged = np.flatnonzero(signatures["traits"] & Trait.PAGES)
    if len(paged) > _COMMON * len(signatures):
        raise UsageError(
            f"{counted(len(paged), 'picture has', 'pictures have')} several pages or frames, such as "
            f"{train[paged[0]].id}. Choose one, as in `--page 1`. If a TIFF's pages are bands, pick three, as in "
            "`--bands 1,2,3`."
        )
    deep = ~np.isnan(signatures["extent"][:, 0])
    if deep.sum() <= _COMMON * len(signatures):
        return asked
    classes = sharing((sample.class_name,) if own else None for sample, own in zip(train, deep, strict=True))
    black, white = fitted_range(*(signatures["extent"][members] for members in classes))
    return replace(asked, deep=True, black=black, white=white)


def without_moire(geometry: Geometry, train: Sequence[Sample]) -> Geometry:
    """Turn reduced JPEG decoding off if it draws patterns that the file, given whole pictures, would not see."""
    whole = replace(geometry, draft=False)

    def has_moire(sample: Sample) -> bool:
        with suppress(Unreadable):
            if (reduced := geometry.decoded(sample.source)).image.size != reduced.size:
                exact = whole.pixels(whole.decoded(sample.source)).mean(2)
                # The blur leaves out mere differences of sharpness.
                error = cv2.GaussianBlur(geometry.pixels(reduced).mean(2) - exact, (0, 0), 1)
                return bool(error.std() > _MOIRE_LEVELS + _MOIRE_SHARE * exact.std())
        return False

    tried = capped(train, _TRIED_PICTURES, 0)
    return whole if sum(ordered_map(has_moire, tried)) > len(tried) // _TRIED_PICTURES else geometry
