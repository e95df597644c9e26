"""Preprocessors of the second stage, which run on the device and are exported."""

import math
from collections.abc import Iterable
from statistics import fmean

import torch
from torch import Tensor, nn

from zoo.errors import UsageError
from zoo.options import Options
from zoo.protocols import Backbone
from zoo_plugins.preprocessors.options import BgrOptions, NormaliseOptions, ZcaOptions

ZCA_LIMIT = 8192
"""The most values a sample. The matrix then takes 268 MB."""
_OUTLYING = 10
"""An outlier lies this many spans beyond the middle 80% of its column's distinct values."""
_UNBOUNDED = torch.finfo(torch.float32).max


class _Shift(nn.Module):
    """Subtracts a mean from each channel or column, and divides by a deviation."""

    mean: Tensor
    std: Tensor

    def __init__(self, shape: tuple[int, ...], mean: object = 0.0, std: object = 1.0) -> None:
        super().__init__()
        for name, value in (("mean", mean), ("std", std)):
            values = torch.tensor(value, dtype=torch.float32).expand(shape[0])
            self.register_buffer(name, values.reshape(-1, *[1] * (len(shape) - 1)).clone())

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std


def _moments(batches: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean and deviation of each channel or column."""
    counts, means, variances = [], [], []
    for batch in batches:
        values = batch.transpose(0, 1).flatten(1).double()
        counts.append(values.shape[1])
        means.append(values.mean(1))
        variances.append(values.var(1, correction=0))
    shares = torch.tensor(counts, dtype=torch.float64) / sum(counts)
    mean = shares @ torch.stack(means)
    return mean, (shares @ (torch.stack(variances) + (torch.stack(means) - mean).square())).sqrt()


def _pictures_only(name: str, backbone: Backbone) -> tuple[int, ...]:
    if len(backbone.input_shape) != 3:
        raise UsageError(
            f"The preprocessor {name!r} is for pictures. For a table use `standardise` or `raw`."
        )
    return backbone.input_shape


class Normalise(_Shift):
    def __init__(self, options: NormaliseOptions, backbone: Backbone) -> None:
        shape = _pictures_only("normalise", backbone)
        mean, std = options.mean or backbone.mean, options.std or backbone.std
        # A network of other than three channels gets their average.
        super().__init__(shape, *((mean, std) if shape[0] == len(mean) else (fmean(mean), fmean(std))))


def standardise(_options: Options, backbone: Backbone) -> nn.Module:
    shape = backbone.input_shape
    return StandardiseChannels(shape) if len(shape) == 3 else StandardiseColumns(shape[0])


class StandardiseChannels(_Shift):
    def fit(self, batches: Iterable[Tensor]) -> None:
        mean, std = _moments(batches)
        self.mean.view(-1).copy_(mean)
        self.std.view(-1).copy_(torch.where(std > 1e-7 * mean.abs(), std, 1))  # a constant channel stays 0


class StandardiseColumns(nn.Module):
    """A column that has outliers is first clipped (winsorised), so that they don't squeeze all other values to 0."""

    mean: Tensor
    std: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        for name, value in (("mean", 0), ("std", 1), ("low", -_UNBOUNDED), ("high", _UNBOUNDED)):
            self.register_buffer(name, torch.full((columns,), value, dtype=torch.float64))

    def fit(self, batches: Iterable[Tensor]) -> None:
        rows = torch.cat(list(batches)).double()
        for column, values in enumerate(rows.T):
            self.low[column], self.high[column] = _bounds(values.unique())
        std, mean = torch.std_mean(rows.clamp(self.low, self.high), 0, correction=0)
        self.mean.copy_(mean)
        self.std.copy_(torch.where(std > 1e-14 * mean.abs(), std, 1))  # a constant column stays 0

    def forward(self, values: Tensor) -> Tensor:
        low, high, mean, std = (part.to(values.dtype) for part in (self.low, self.high, self.mean, self.std))
        return ((values.maximum(low).minimum(high) - mean) / std).float()


def _bounds(distinct: Tensor) -> tuple[float, float]:
    """Just beyond a column's ordinary values, on each side that has outliers. A code for "missing" is one value."""
    if len(distinct) < 3:
        return -_UNBOUNDED, _UNBOUNDED
    tail = math.ceil(len(distinct) / 10)
    start, end = distinct[tail], distinct[-1 - tail]
    span = float(end - start or distinct.diff().min())
    ordinary = distinct[(distinct >= start - _OUTLYING * span) & (distinct <= end + _OUTLYING * span)]
    low = float(ordinary[0]) - span if ordinary[0] > distinct[0] else -_UNBOUNDED
    return low, float(ordinary[-1]) + span if ordinary[-1] < distinct[-1] else _UNBOUNDED


class Bgr(_Shift):
    def __init__(self, options: BgrOptions, backbone: Backbone) -> None:
        super().__init__(_pictures_only("bgr", backbone), options.mean or 0.0)
        self._given = options.mean is not None

    def fit(self, batches: Iterable[Tensor]) -> None:
        if not self._given:
            self.mean.view(-1).copy_(_moments(batches)[0].flip(0) * 255)

    def forward(self, values: Tensor) -> Tensor:
        return values.flip(1) * 255 - self.mean


class Grey(nn.Module):
    """Brightness, in as many channels as the network takes."""

    luma: Tensor

    def __init__(self, _options: Options, backbone: Backbone) -> None:
        super().__init__()
        self._channels = _pictures_only("grey", backbone)[0]
        self.register_buffer("luma", torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values * self.luma).sum(1, keepdim=True).repeat(1, self._channels, 1, 1)


class Raw(nn.Identity):
    pass


class Zca(_Shift):
    matrix: Tensor

    def __init__(self, options: ZcaOptions, backbone: Backbone) -> None:
        super().__init__(backbone.input_shape)
        self._epsilon, size = options.epsilon, math.prod(backbone.input_shape)
        if size > ZCA_LIMIT:
            raise UsageError(
                f"ZCA on {size:,} values a sample needs a matrix of {4 * size**2 / 1e9:,.1f} GB. Its limit is "
                f"{ZCA_LIMIT:,} values: use `--size 52` or less, or `--preprocess standardise`."
            )
        self.register_buffer("matrix", torch.eye(size))

    def fit(self, batches: Iterable[Tensor]) -> None:
        size = len(self.matrix)
        count, total, products = 0, torch.zeros(size).double(), torch.zeros(size, size).double()
        for batch in batches:
            rows = batch.flatten(1).double()
            count, total = count + len(rows), total + rows.sum(0)
            products.addmm_(rows.T, rows)
        mean = total / count
        channels = mean.view(len(self.mean), -1).mean(1)
        centre = channels.repeat_interleave(size // len(channels))
        # The second moments about the channel means.
        covariance = products / count - torch.outer(mean, centre) - torch.outer(centre, mean - centre)
        variances, axes = torch.linalg.eigh(covariance)
        # Directions in which the training samples never vary are dropped. Dividing them by the root of epsilon
        # would let them swamp every new sample.
        seen = variances > variances[-1] * 1e-12
        self.mean.view(-1).copy_(channels)
        self.matrix.copy_(
            (axes * (seen / (variances.clamp(min=0) + self._epsilon).sqrt())).float() @ axes.T.float()
        )

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean).flatten(1) @ self.matrix).view(values.shape)
