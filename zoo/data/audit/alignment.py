"""Lays one picture over another, and measures how well their detail agrees."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from zoo.data.audit.keypoints import Keypoints, content

Transform = NDArray[np.float32]
"""Affine, `[2, 3]`, between places that are measured from the two pictures' centres."""


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/related.py. Lengths are in a grey view's pixels."""

    least_matches: int = 5
    match_distance: float = 3
    most_zoom: float = 3
    most_stretch: float = 2
    least_overlap: float = 0.3
    """As a share of the smaller picture."""
    fine: float = 0.9
    coarse: float = 2.7
    """With `fine`, the blurs whose difference is a picture's detail."""
    window: int = 13
    faint: float = 0.001
    """A window with this share of the picture's mean detail counts half."""
    unlike: float = 0.3
    """Windows that correlate less than this show different things."""
    least_to_follow: float = 0.4
    most_to_follow: float = 0.99
    """Between these correlations, the things that moved between two steady pictures are followed."""
    steady_degrees: float = 15
    steady_zoom: float = 1.3
    steady_light: float = 0.1
    """With the two above, how far a clip changes from one frame to the next."""


_TUNING = _Tuning()
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 3e-3)


class Agreement(NamedTuple):
    correlation: float
    """The mean over small windows: 1 where the detail is the same everywhere."""
    unlike: float
    """The share of those windows that show different things."""
    steady: bool
    """Whether the two have nearly the same angle, zoom and light, as neighbouring frames do."""


NONE = Agreement(0, 1, False)


def matched(one: Keypoints, other: Keypoints) -> Transform | None:
    """The turn, zoom, stretch and shift that enough mutually nearest keypoints agree on, by RANSAC."""
    if min(len(one), len(other)) < _TUNING.least_matches:
        return None
    similarity = one["descriptor"].astype(np.float32) @ other["descriptor"].T.astype(np.float32)
    nearest = similarity.argmax(1)
    mutual = np.flatnonzero(similarity.argmax(0)[nearest] == np.arange(len(one)))
    if len(mutual) < _TUNING.least_matches:
        return None
    places = one["place"][mutual].astype(np.float32), other["place"][nearest[mutual]].astype(np.float32)
    best, most = None, _TUNING.least_matches - 1
    # A stretch has two more freedoms, so it must explain two more matches.
    for estimate, handicap in ((cv2.estimateAffinePartial2D, 0), (cv2.estimateAffine2D, 1)):
        transform, inliers = estimate(*places, ransacReprojThreshold=_TUNING.match_distance, maxIters=200)
        if transform is not None and inliers.sum() - handicap > most and _is_plausible(transform):
            best, most = transform.astype(np.float32), int(inliers.sum())
    return best


def _is_plausible(transform: NDArray[Any]) -> bool:
    longer, shorter = np.linalg.svd(transform[:, :2], compute_uv=False)
    zooms = 1 / _TUNING.most_zoom < _zoom(transform) < _TUNING.most_zoom
    return bool(zooms and longer < _TUNING.most_stretch * shorter and np.linalg.det(transform[:, :2]) > 0)


def agreement(one: NDArray[np.uint8], other: NDArray[np.uint8], transform: NDArray[Any]) -> Agreement:
    """Compare two grey views, once ECC (Evangelidis and Psarakis, 2008) has refined the transform between them."""
    if _zoom(transform) < 1:  # the finer view is laid over the coarser one
        one, other, transform = other, one, cv2.invertAffineTransform(transform)
    zoom = _zoom(transform)
    warp: NDArray[Any] = transform.astype(np.float32)
    centre, other_centre = ((np.array(view.shape[::-1]) - 1) / 2 for view in (one, other))
    warp[:, 2] += other_centre - warp[:, :2] @ centre
    mask, other_mask = content(one), content(other)
    first, second = _detail(one, mask, 1), _detail(other, other_mask, zoom)
    with suppress(cv2.error):  # raised where it does not converge
        _, warp = cv2.findTransformECC(
            first, second, warp.copy(), cv2.MOTION_AFFINE, _REFINING, other_mask, 1
        )
    second, laid, covered = (
        cv2.warpAffine(plane, warp, one.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        for plane in (second, other, other_mask.astype(np.float32))
    )
    shared = (mask > 0) & (covered > 0.99)
    if shared.sum() <= _TUNING.least_overlap * min(mask.sum(), other_mask.sum() / zoom**2):
        return NONE
    light = np.array([[part.mean(), part.std()] for part in (one[shared], laid[shared])])
    steady = bool(
        abs(math.degrees(math.atan2(transform[1, 0], transform[0, 0]))) < _TUNING.steady_degrees
        and zoom < _TUNING.steady_zoom
        and (np.ptp(light, axis=0) <= _TUNING.steady_light * light.max(0) * (1, 2)).all()
    )
    agreed = _correlation(first, second, shared)
    if steady and _TUNING.least_to_follow < agreed[0] < _TUNING.most_to_follow:
        agreed = max(agreed, _correlation(first, _followed(second, one, np.where(shared, laid, one)), shared))
    return Agreement(*agreed, steady)


def _correlation(first: NDArray[Any], second: NDArray[Any], shared: NDArray[np.bool_]) -> tuple[float, float]:
    a, b = (plane * shared / (plane[shared].std() + 1e-6) for plane in (first, second))
    aa, bb, ab = (cv2.blur(product, (_TUNING.window,) * 2)[shared] for product in (a * a, b * b, a * b))
    local, weights = ab / np.sqrt((aa * bb).clip(1e-9)), (aa + bb + 1e-9) / (aa + bb + _TUNING.faint)
    return float(np.average(local, weights=weights)), float(
        np.average(local < _TUNING.unlike, weights=weights)
    )


def _followed(plane: NDArray[Any], one: NDArray[Any], other: NDArray[Any]) -> NDArray[Any]:
    """A plane of `other`, with what has moved put back where it is in `one`, by Farnebäck's optical flow."""
    start = np.zeros((*one.shape, 2), np.float32)
    flow = cv2.calcOpticalFlowFarneback(one, other, start, 0.5, 1, 9, 3, 5, 1.1, 0)
    places = flow + np.moveaxis(np.indices(one.shape, np.float32)[::-1], 0, -1)
    return cv2.remap(plane, places[..., 0], places[..., 1], cv2.INTER_LINEAR)


def _detail(view: NDArray[np.uint8], mask: NDArray[np.uint8], zoom: float) -> NDArray[Any]:
    """A difference of Gaussians inside the mask, which leaves out both lighting and the noise of compression."""
    planes = np.dstack([view * mask, mask]).astype(np.float32)
    blurs = (cv2.GaussianBlur(planes, (0, 0), sigma * zoom) for sigma in (_TUNING.fine, _TUNING.coarse))
    fine, coarse = (blur[..., 0] / blur[..., 1].clip(1e-3) for blur in blurs)
    return (fine - coarse) * mask


def _zoom(transform: NDArray[Any]) -> float:
    return float(np.sqrt(abs(np.linalg.det(transform[:, :2]))))
