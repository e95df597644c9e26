"""Whether two pictures differ by no more than resizing and saving again would explain."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.decode import Picture

LONGEST_SIDE = 1024
_BLOCK = 4


def is_copy(one: Picture, other: Picture) -> bool:
    """Compare two pictures at the smaller one's size, up to `LONGEST_SIDE`."""
    size = compared_size(one.size, other.size)
    first, second = (p.image.resize(size, Image.Resampling.BICUBIC, p.box) for p in (one, other))
    same_size = one.size == other.size
    if same_size and first.tobytes() == second.tobytes():
        return True
    # Pictures from one source are stored alike, and saving again in the same way changes next to nothing.
    stored_alike = same_size and one.coarseness == other.coarseness
    loss = math.hypot(one.coarseness, other.coarseness) * (0.4 if stored_alike else 1)
    # Resizing moves edges by a part of a pixel, so it explains a difference in step with the contrast nearby.
    edge_share = 0.15 if same_size else 0.45
    planes = list(zip(first.convert("YCbCr").split(), second.convert("YCbCr").split(), strict=True))
    # Vivid colours are clipped as they are decoded, which shifts them a little with each save.
    vividness = min(
        max(abs(end - 128) for pair in planes[1:] for end in np.ravel(pair[i].getextrema())) for i in (0, 1)
    )
    shift = 1 + loss / 10 + vividness / 25
    for plane, pair in enumerate(planes):
        # Averaging removes most ringing. Lossy formats keep colour at half size, and coarsely.
        pooling = 8 if plane else 2
        a, b = (_blocks(np.asarray(image.reduce(pooling), np.float32)) for image in pair)
        difference = a - b
        # The lesser contrast, so that a scratch in one picture does not excuse itself.
        contrast = np.minimum(_contrast(a), _contrast(b))
        if (np.abs(difference).max(axis=0) > 4 + loss + edge_share * contrast).any():
            return False
        # Over a whole block, ringing and moved edges all but cancel. A change of shape or shade does not.
        if (np.abs(difference.mean(axis=0)) > 0.5 + shift + loss / 10 + 0.1 * contrast).any():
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
    if difference.std() >= 0.3 * max(a.std(), b.std()):
        return False
    detail = np.maximum(a.std(axis=0), b.std(axis=0))
    allowed = 0.6 * detail + (0 if stored_alike else 0.2 + loss / 12)
    return bool(np.mean(difference.std(axis=0) <= allowed) >= 0.6)


def _blocks(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    """As `[values in a block, rows of blocks, columns of blocks]`."""
    plane = np.pad(plane, [(0, -length % _BLOCK) for length in plane.shape], mode="edge")
    return np.stack([plane[y::_BLOCK, x::_BLOCK] for y in range(_BLOCK) for x in range(_BLOCK)])


def _contrast(blocks: NDArray[np.float32]) -> NDArray[np.float32]:
    """The range of values in each block and the eight around it."""
    _, rows, columns = blocks.shape
    ends = np.pad(np.stack([blocks.max(axis=0), -blocks.min(axis=0)]), [(0, 0), (1, 1), (1, 1)], mode="edge")
    around = [ends[:, y : y + rows, x : x + columns] for y in range(3) for x in range(3)]
    return np.max(around, axis=0).sum(axis=0)
