"""The geometry of the charts. The templates draw them as SVG, where text stays text in any script."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

COLOURS = (
    "#2f6fde", "#e07b28", "#1f9d74", "#c2439b", "#7d5ce0",
    "#b59a12", "#1ea3c4", "#d9463e", "#6f8f2a", "#7c8594",
)  # fmt: skip
"""Of the series in a chart."""
_MOST_POINTS = 600
_MOST_DOTS = 40
_FEW = 10

Points = NDArray[np.float64]
"""Shaped `[count, 2]`."""


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    unit: str = ""
    least_step: float = 0.0

    @classmethod
    def around(cls, title: str, values: NDArray[Any], unit: str = "") -> "Axis":
        low, high = float(values.min()), float(values.max())
        margin = (high - low) * 0.05 or abs(high) * 0.05 or 1.0
        return cls(title, low - margin, high + margin, unit)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Three to seven round values, with their labels."""
        rough = max((self.high - self.low) / 6, self.least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return [(index * step, f"{index * step:,.10g}{self.unit}") for index in steps]


class Series(NamedTuple):
    style: str
    """CSS classes: a colour, and `line`, `raw`, `guide` or `dots`."""
    path: str
    label: str
    """Empty to leave it out of the legend."""


class Chart:
    width: ClassVar[int] = 440
    height: ClassVar[int] = 300
    top: ClassVar[int] = 10
    right: ClassVar[int] = 422
    bottom: ClassVar[int] = 256

    def __init__(self, title: str, x: Axis, y: Axis) -> None:
        self.title, self.x, self.y = title, x, y
        self.left = 14 + 7 * max(len(label) for _, label in y.ticks) + (16 if y.title else 0)
        self.series: list[Series] = []
        self.backdrop = ""
        """A picture that fills the frame, as a data URI."""

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        """As many as have room for their labels."""
        ticks = self.x.ticks
        needed = sum(9 * len(label) + 8 for _, label in ticks)
        return ticks[:: math.ceil(needed / (self.right - self.left))]

    def across(self, value: Any) -> Any:
        return self.left + (value - self.x.low) / (self.x.high - self.x.low) * (self.right - self.left)

    def down(self, value: Any) -> Any:
        return self.bottom - (value - self.y.low) / (self.y.high - self.y.low) * (self.bottom - self.top)

    def line(self, points: ArrayLike, style: str, label: str = "") -> None:
        self.lines([points], style, label)

    def lines(self, lines: Sequence[ArrayLike], style: str, label: str = "") -> None:
        self.series.append(
            Series(style, "".join("M" + "L".join(self._placed(line)) for line in lines), label)
        )

    def dots(self, points: ArrayLike, style: str, label: str = "") -> None:
        # A stroke of no length with round caps is a dot, in a fifth of a circle's bytes.
        self.series.append(Series(f"{style} dots", "".join(f"M{at}h0" for at in self._placed(points)), label))

    def _placed(self, points: ArrayLike) -> list[str]:
        x, y = np.asarray(points, np.float64).reshape(-1, 2).T
        places = zip(self.across(x).tolist(), self.down(y).tolist(), strict=True)
        return [f"{across:.1f} {down:.1f}" for across, down in places]


def smoothed(values: NDArray[Any]) -> NDArray[np.float64]:
    """The mean of each value's neighbours. It is centred, so it does not lag behind the raw curve."""
    index = np.arange(len(values))
    # The window narrows towards the start, where the curve is steep, so that it stays centred there.
    reach = np.minimum(index, max(2, len(values) // 25))
    start, end = index - reach, np.minimum(index + reach + 1, len(values))
    sums = np.concatenate([[0.0], np.cumsum(values)])
    return (sums[end] - sums[start]) / (end - start)


def curve_chart(title: str, unit: str, steps: Points, by_epoch: dict[str, Points]) -> Chart | None:
    scale = (1, 100 if unit else 1)
    steps, by_epoch = steps * scale, {name: points * scale for name, points in by_epoch.items()}
    x, y = np.concatenate([steps, *by_epoch.values()]).T
    if not len(x):
        return None
    chart = Chart(title, Axis("Epoch", 0, max(x.max(), 1), least_step=1), _value_axis(y, unit))
    if len(steps):
        trend = np.column_stack([steps[:, 0], smoothed(steps[:, 1])])
        chart.line(_thinned(steps), "c0 raw", "Training, each step")
        chart.line(_thinned(trend), "c0", "Smoothed")
    for colour, (name, points) in enumerate(by_epoch.items()):
        if len(points) and not (len(steps) and name == "Training"):
            chart.line(_thinned(points), f"c{colour}", name)
            if len(points) <= _MOST_DOTS:
                chart.dots(points, f"c{colour} small")
    return chart


def reliability_chart(
    title: str, across: str, bins: Sequence[tuple[float, float, int, tuple[float, float]]]
) -> Chart:
    """Each bin has a stated chance, the share that came true, the number of answers, and that share's interval."""
    chart = Chart(title, Axis(across, 0, 100, "%"), Axis("", 0, 100, "%"))
    chart.line([(0, 0), (100, 100)], "guide", "Perfect calibration")
    chart.lines(
        [[(100 * chance, 100 * end) for end in ends] for chance, _, _, ends in bins],
        "c0 range",
        "95% interval",
    )
    for few, style, label in ((False, "c0", "Measured"), (True, "c0 small", f"Under {_FEW} answers")):
        if points := [
            (100 * chance, 100 * share) for chance, share, count, _ in bins if (count < _FEW) == few
        ]:
            chart.dots(points, style, label)
    return chart


def size_chart(title: str, across: str, points: Sequence[tuple[int, float]], *, is_share: bool) -> Chart:
    """A score against the number of samples that were learnt from."""
    values = np.array(points, np.float64) * (1, 100 if is_share else 1)
    low, high = values[:, 1].min(), values[:, 1].max()
    # Without a least range, noise would fill the frame and pass for a slope.
    reach = max((high - low) * 0.15, (10 if is_share else 0.2 * high or 1) / 2 - (high - low) / 2)
    up = Axis("", max(0, low - reach), min(100 if is_share else math.inf, high + reach), "%" * is_share)
    chart = Chart(title, Axis(across, 0, values[-1, 0] * 1.05, least_step=1), up)
    chart.line(values, "c0")
    chart.dots(values, "c0")
    return chart


def learning_curves(epochs: Sequence[Any], kept: int | None, *others: Chart | None) -> list[Chart]:
    """The losses, then `others` or else the validation score, each with the kept epoch marked."""
    losses = {
        "Training": by_epoch_points(epochs, "train_loss"),
        "Validation": by_epoch_points(epochs, "loss"),
    }
    if not others and (score := epochs[-1].score):
        points = finite_points([(epoch.number, epoch.score.value) for epoch in epochs])
        others = (curve_chart(score.title, "%" * score.is_share, finite_points([]), {"Validation": points}),)
    drawn = list(
        filter(None, [curve_chart("Loss", "", by_step_points(epochs, "step_losses"), losses), *others])
    )
    for chart in drawn:
        if kept is not None:
            chart.line([(kept, chart.y.low), (kept, chart.y.high)], "guide", "Kept epoch")
    return drawn


def _value_axis(values: NDArray[Any], unit: str) -> Axis:
    axis = Axis.around("", values, unit)
    low = max(axis.low, 0) if values.min() >= 0 else axis.low
    return Axis("", low, min(axis.high, 100) if unit else axis.high, unit)


def by_epoch_points(epochs: Sequence[Any], name: str) -> Points:
    return finite_points([(epoch.number, getattr(epoch, name)) for epoch in epochs])


def by_step_points(epochs: Sequence[Any], name: str) -> Points:
    parts = [finite_points([])]
    for epoch in epochs:
        values = getattr(epoch, name)
        ends = np.linspace(epoch.number - 1, epoch.number, len(values) + 1)[1:]
        parts.append(finite_points(np.column_stack([ends, values])))
    return np.concatenate(parts)


def finite_points(points: Any) -> Points:
    """Leave out the figures that are missing, and those of a loss that overflowed."""
    array = np.array(points, np.float64).reshape(-1, 2)
    return array[np.isfinite(array[:, 1])]


def _thinned(points: Points) -> Points:
    """The lowest and highest point of each stretch, so that no spike is lost."""
    if len(points) <= _MOST_POINTS:
        return points
    stretches = np.array_split(points, _MOST_POINTS // 2)
    return np.concatenate([part[sorted([part[:, 1].argmin(), part[:, 1].argmax()])] for part in stretches])
