"""Preprocessors of the second stage, which run on the device and are exported."""

import math
from collections.abc import Iterable
from statistics import fmean

import torch
from torch import Tensor, nn

from zoo.errors import UsageError
from zoo.options import Options
from zoo.progress import notice
from zoo.protocols import Backbone
from zoo_plugins.preprocessors.options import BgrOptions, NormaliseOptions, ZcaOptions

ZCA_LIMIT = 8192
"""The most values a sample. The matrix then takes 268 MB."""
_OUTLYING = 10
"""An outlier lies this many spans beyond the middle 80% of its column's distinct values."""
_MEASURED_VALUES = 10
"""Among fewer distinct values, a far one is a category of its own."""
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
    """Outliers would squeeze all of a column's other values to 0, so they are replaced first.

    A lone far value is a code for "missing", and becomes the mean. A long tail is clipped (winsorised).
    """

    mean: Tensor
    std: Tensor
    bounds: Tensor
    """`[2, columns]`: the lowest and the highest value that is left as it is."""
    stand_ins: Tensor
    """What takes the place of those beyond."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        ends = torch.tensor([[-_UNBOUNDED], [_UNBOUNDED]], dtype=torch.float64).repeat(1, columns)
        zeros = torch.zeros(columns, dtype=torch.float64)
        for name, value in (
            ("mean", zeros),
            ("std", zeros + 1),
            ("bounds", ends),
            ("stand_ins", ends.clone()),
        ):
            self.register_buffer(name, value)

    def fit(self, batches: Iterable[Tensor]) -> None:
        rows = torch.cat(list(batches)).double()
        for column, values in enumerate(rows.T):
            for side, sign in enumerate((-1, 1)):
                if bound := _upper_bound(sign * values):
                    self.bounds[side, column], self.stand_ins[side, column] = (sign * end for end in bound)
                    if bound[0] != bound[1]:
                        code = sign * float((sign * values).max())
                        notice(
                            f"{code:.15g} lies far from all else in feature {column + 1}, and is taken as missing."
                        )
        std, mean = torch.std_mean(self._replaced(rows), 0, correction=0)
        self.mean.copy_(mean)
        self.std.copy_(torch.where(std > 1e-14 * mean.abs(), std, 1))  # a constant column stays 0

    def forward(self, values: Tensor) -> Tensor:
        return ((self._replaced(values) - self.mean.to(values.dtype)) / self.std.to(values.dtype)).float()

    def _replaced(self, values: Tensor) -> Tensor:
        bounds, stand_ins = self.bounds.to(values.dtype), self.stand_ins.to(values.dtype)
        return torch.where(
            values < bounds[0], stand_ins[0], torch.where(values > bounds[1], stand_ins[1], values)
        )


def _upper_bound(values: Tensor) -> tuple[float, float] | None:
    """If a column has high outliers: the value from which they are replaced, and what replaces them."""
    if len(distinct := values.unique()) < 3:
        return None
    tail = math.ceil(len(distinct) / 10)
    start, end = float(distinct[tail]), float(distinct[-1 - tail])
    span = end - start or float(distinct.diff().min())
    if not (outliers := int((distinct > (fence := end + _OUTLYING * span)).sum())):
        return None
    if outliers == 1 and len(distinct) >= _MEASURED_VALUES:
        return fence, float(values[(values <= fence) & (values >= start - _OUTLYING * span)].mean())
    return (float(distinct[-1 - outliers]) + span,) * 2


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
