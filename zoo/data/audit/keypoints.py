"""SIFT keypoints (Lowe, 2004), which a picture keeps when it is turned, cropped or relit."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.pictures.decode import Picture

SIDE = 88
"""Pictures are looked at with about as many pixels as a square of this side."""
COUNT = 40


def _basis() -> tuple[NDArray[np.float32], int]:
    """The low frequencies of a descriptor's 4 × 4 cells and 8 directions, and how many a mirror leaves alone.

    Those come first. A mirror negates the others.
    """
    cells = np.cos(np.pi / 4 * np.outer(np.arange(3), np.arange(4) + 0.5))
    turns = np.pi / 4 * np.outer(np.arange(3), np.arange(8))
    waves = np.kron(np.kron(cells, cells), np.concatenate([np.cos(turns), np.sin(turns[1:])]))[1:]
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    in_mirror = waves.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)].reshape(waves.shape)
    even = (waves * in_mirror).sum(1) > 0
    return np.concatenate([waves[even], waves[~even]]).astype(np.float32), int(even.sum())


_BASIS, EVEN = _basis()
UNIT = 127
"""The length of a descriptor."""
KEYPOINT = np.dtype([("place", "<f2", 2), ("descriptor", "i1", len(_BASIS))])
"""`place` is measured from the picture's centre."""
Keypoints = NDArray[np.void]

_CONTRASTS = (0.02, 0.002)
"""The least that a keypoint must have. The second is slower, and is for pictures that are smooth."""
_MOST_ENLARGED = 2
_NARROWEST = 16
_FILL = 8
"""How near to black or white the fill of an empty corner or a border is."""


def grey_view(picture: Picture) -> NDArray[np.uint8]:
    """The picture, small and grey, in its own shape."""
    scale = min(SIDE / math.sqrt(math.prod(picture.size)), _MOST_ENLARGED)
    width, height = (min(max(round(length * scale), _NARROWEST), 4 * SIDE) for length in picture.size)
    return np.asarray(
        picture.image.convert("L").resize((width, height), Image.Resampling.BICUBIC, picture.box)
    )


def content(view: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A mask of all but the black or white fill that turning and padding leave, and its rim."""
    square = np.ones((3, 3), np.uint8)
    fill = (cv2.dilate(view, square) < _FILL) | (cv2.erode(view, square) > 255 - _FILL)
    return np.asarray(cv2.erode((~fill).view(np.uint8), square, iterations=3), np.uint8)


def keypoints(view: NDArray[np.uint8]) -> Keypoints:
    """The strongest `COUNT`, or as many as there are."""
    mask = content(view)
    low, high, *_ = cv2.minMaxLoc(view, mask)
    stretched = ((view - np.float32(low)) * (255 / max(high - low, 1))).clip(0, 255).astype(np.uint8)
    for contrast in _CONTRASTS:
        points, descriptors = cv2.SIFT.create(COUNT, 3, contrast, 10, 1.6, cv2.CV_8U).detectAndCompute(
            stretched, mask
        )
        if len(points) > COUNT // 2:
            break
    described = np.zeros(len(points), KEYPOINT)
    if points:
        described["place"] = cv2.KeyPoint.convert(points) - (np.array(view.shape[::-1]) - 1) / 2
        # Square roots make descriptors compare better: RootSIFT (Arandjelović and Zisserman, 2012).
        short = np.sqrt(descriptors, dtype=np.float32) @ _BASIS.T
        described["descriptor"] = (
            short * (UNIT / np.linalg.norm(short, axis=1, keepdims=True).clip(1e-6))
        ).round()
    return described[:COUNT]


def mirrored(points: Keypoints) -> Keypoints:
    """Those of the picture's mirror image."""
    other = points.copy()
    other["place"][:, 0] *= -1
    other["descriptor"][:, EVEN:] *= -1
    return other
