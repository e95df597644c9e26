"""Brings deep pictures, which have more than 8 bits a value, to 8 bits.

A model has one range for all of them, so that a dark or cold picture stays darker than a bright or hot one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

FULL_WHITE = 65535
_USUAL_WHITES = (1, 255, 1023, 4095, 16383, FULL_WHITE)
_OVERSHOOT = 0.25
"""The share of its range by which resizing and sharpening can carry a picture past either end."""
_DIMMEST_LEVELS = 32
"""Floats that stay under this are not taken for grey levels."""
_TAIL = 0.001
_UNUSUAL_SHARE, _FAR = 0.1, 4
"""A picture that reaches `_FAR` spans beyond what all but this share of its class cover does not widen the range."""
_FILL_SHARE, _RIM = 0.01, 3
_SAMPLED_SIDE = 512
_ROWS_AT_ONCE = 256


class Extent(NamedTuple):
    """Where a picture's values lie."""

    low: float
    middle: float
    high: float


def extent_of(values: NDArray[Any]) -> Extent:
    """The ends leave out stuck pixels and fill values, which lie far from all the rest."""
    step = max(1, math.isqrt(values.shape[0] * values.shape[1]) // _SAMPLED_SIDE)
    grid = np.atleast_3d(values[::step, ::step]).astype(np.float64)
    usable = np.isfinite(grid)
    if not usable.any():
        raise ValueError("none of its values is a number")
    # Turning and resizing blend a fill into its neighbours, so those are left out with it.
    fill = grid == grid[usable].min()
    if fill.mean() > _FILL_SHARE and (far := usable & ~_widened(fill)).mean() > 1 / 4:
        usable = far | fill
    some = grid[usable]
    low, high = some.min(), some.max()
    inner = some[(some > low) & (some < high)]
    if len(inner) and np.ptp(inner):
        start, middle, end = np.quantile(inner, [_TAIL, 0.5, 1 - _TAIL])
        reach = (end - start) or np.inf
        ends = low if low >= start - reach else start, high if high <= end + reach else end
        return Extent(float(ends[0]), float(middle), float(ends[1]))
    return Extent(float(low), float(np.median(some)), float(high))


def _widened(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = np.pad(mask, ((_RIM, _RIM), (_RIM, _RIM), (0, 0)))
    for axis in (0, 1):
        padded = np.asarray(sliding_window_view(padded, 2 * _RIM + 1, axis).any(-1))
    return padded


def _ends(extents: NDArray[np.float64]) -> tuple[float, float]:
    lows, highs = np.sort(extents[:, 0]), np.sort(extents[:, 2])
    unusual = int(_UNUSUAL_SHARE * len(extents) + 0.5)
    start, end = lows[unusual], highs[-1 - unusual]
    reach = _FAR * (end - start) or np.inf
    return float(lows[lows >= start - reach].min()), float(highs[highs <= end + reach].max())


def fitted_range(*classes: NDArray[np.float64]) -> tuple[float, float]:
    """Black and white that cover each class's extents, `[pictures, 3]`, however rare the class.

    Where they fill half of a usual range, such as 0 to 4095, it is that one. More pictures then seldom move it.
    """
    blacks, whites = zip(*map(_ends, classes), strict=True)
    black, white = min(blacks), max(whites)
    for usual in _USUAL_WHITES:
        if black >= 0 and white <= usual and (white - black >= usual / 2 or white == black):
            return 0, usual
    return (black, white) if white > black else (black - 1, white + 1)


def misfit(extent: Extent, black: float, white: float) -> str | None:
    """Why a picture can't be shown in a model's range, if it can't."""
    span = white - black
    is_fractions = 0 < extent.high - extent.low <= 1 + _OVERSHOOT and extent.high <= 1 + _OVERSHOOT
    reach = max(
        span, abs(black) / 2, abs(white) / 2
    )  # a hot part is far outside a narrow range, in the same units
    if black - reach <= extent.middle <= white + reach and not (is_fractions and span >= 255):
        return None
    return (
        f"its values run from {extent.low:g} to {extent.high:g}, and the model's from {black:g} to {white:g}; "
        "give it in the units of the training pictures"
    )


def ordinary_white(values: NDArray[Any], extent: Extent) -> int | None:
    """The white of an 8-bit picture that is merely held in a wider type. None if it may be anything else."""

    def within(white: int) -> bool:
        return extent.low >= -_OVERSHOOT * white and extent.high <= (1 + _OVERSHOOT) * white

    if values.dtype.kind == "f":
        return 1 if within(1) else 255 if within(255) and extent.high >= _DIMMEST_LEVELS else None
    if within(255):
        return 255
    # A sensor of 10 to 14 bits stays under this. A dark picture that was widened has the same high and low byte.
    widened = extent.high > _USUAL_WHITES[-2] or not (values % 257).any()
    fills = extent.high - extent.low > FULL_WHITE / 16 or not (values % 257).any()
    return FULL_WHITE if within(FULL_WHITE) and widened and fills else None


def eight_bits(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """What is not a number becomes black."""
    result = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _ROWS_AT_ONCE):
        rows = (values[top : top + _ROWS_AT_ONCE].astype(np.float64) - black) / (white - black) * 255
        result[top : top + _ROWS_AT_ONCE] = np.nan_to_num(rows, copy=False).clip(0, 255).round()
    return result
