"""Whether two pictures differ by no more than resizing and saving again would explain."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.pictures.decode import Picture

LONGEST_SIDE = 1024
_BLOCK = 4


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/copies.py. Differences are in grey levels, and `loss` is what compression rounds to."""

    loss_if_stored_alike: float = 0.4
    """Pictures from one source are stored alike, and saving again in the same way changes next to nothing."""
    edge_share: float = 0.15
    resized_edge_share: float = 0.45
    """Resizing moves edges by a part of a pixel, so it explains a difference in step with the contrast nearby."""
    pixel_difference: float = 4
    block_difference: float = 0.5
    mean_share: float = 0.1
    """The share of the loss, and of the contrast, that does not cancel over a block."""
    vivid_shift: float = 1 / 25
    """Vivid colours are clipped as they are decoded, which shifts them a little with each save."""
    most_deviation: float = 0.3
    """Of the difference, as a share of the pictures' own."""
    detail_share: float = 0.6
    """In this share of the blocks, the difference must be under this share of their detail."""
    lost_detail: float = 0.2
    lost_detail_per_loss: float = 1 / 12


_TUNING = _Tuning()


def is_copy(one: Picture, other: Picture) -> bool:
    """Compare two pictures at the smaller one's size, up to `LONGEST_SIDE`."""
    size = compared_size(one.size, other.size)
    first, second = (p.image.resize(size, Image.Resampling.BICUBIC, p.box) for p in (one, other))
    same_size = one.size == other.size
    if same_size and first.tobytes() == second.tobytes():
        return True
    stored_alike = same_size and one.coarseness == other.coarseness
    loss = math.hypot(one.coarseness, other.coarseness) * (
        _TUNING.loss_if_stored_alike if stored_alike else 1
    )
    edge_share = _TUNING.edge_share if same_size else _TUNING.resized_edge_share
    planes = list(zip(first.convert("YCbCr").split(), second.convert("YCbCr").split(), strict=True))
    vividness = min(
        max(abs(end - 128) for pair in planes[1:] for end in np.ravel(pair[i].getextrema())) for i in (0, 1)
    )
    shift = 1 + _TUNING.mean_share * loss + _TUNING.vivid_shift * vividness
    for plane, pair in enumerate(planes):
        # Averaging removes most ringing. Lossy formats keep colour at half size, and coarsely.
        pooling = 8 if plane else 2
        a, b = (_blocks(np.asarray(image.reduce(pooling), np.float32)) for image in pair)
        difference = a - b
        # The lesser contrast, so that a scratch in one picture does not excuse itself.
        contrast = np.minimum(_contrast(a), _contrast(b))
        if (np.abs(difference).max(axis=0) > _TUNING.pixel_difference + loss + edge_share * contrast).any():
            return False
        # Over a whole block, ringing and moved edges all but cancel. A change of shape or shade does not.
        allowed = _TUNING.block_difference + shift + _TUNING.mean_share * (loss + contrast)
        if (np.abs(difference.mean(axis=0)) > allowed).any():
            return False
        if plane == 0 and not _share_detail(a, b, loss, stored_alike):
            return False
        if abs(difference.mean()) > shift:
            return False
    return True


def compared_size(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    width, height = min(one[0], other[0]), min(one[1], other[1])
    scale = min(1, LONGEST_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _share_detail(a: NDArray[np.float32], b: NDArray[np.float32], loss: float, stored_alike: bool) -> bool:
    """Two shots of one plain scene differ only in their noise, which a copy shares with its original."""
    difference = a - b
    if difference.std() >= _TUNING.most_deviation * max(a.std(), b.std()):
        return False
    detail = np.maximum(a.std(axis=0), b.std(axis=0))
    lost = 0 if stored_alike else _TUNING.lost_detail + _TUNING.lost_detail_per_loss * loss
    allowed = _TUNING.detail_share * detail + lost
    return bool(np.mean(difference.std(axis=0) <= allowed) >= _TUNING.detail_share)


def _blocks(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    """As `[values in a block, rows of blocks, columns of blocks]`."""
    plane = np.pad(plane, [(0, -length % _BLOCK) for length in plane.shape], mode="edge")
    return np.stack([plane[y::_BLOCK, x::_BLOCK] for y in range(_BLOCK) for x in range(_BLOCK)])


def _contrast(blocks: NDArray[np.float32]) -> NDArray[np.float32]:
    """The range of values in each block and the eight around it."""
    square = np.ones((3, 3), np.uint8)
    return np.asarray(
        cv2.dilate(blocks.max(axis=0), square) - cv2.erode(blocks.min(axis=0), square), np.float32
    )
