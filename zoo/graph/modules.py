"""The modules that vertices are made of.

A module whose class has `is_vertex = True` is never traced inside.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

Affine = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d
DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout)
_COMBINE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "subtract": torch.sub,
    "product": torch.mul,
    "max": torch.maximum,
}


class Layer(nn.Module):
    """A convolution or `nn.Linear` with its activation, as one vertex that the width edits understand.

    `dropout` is the probability to drop a value of the layer's input.
    """

    is_vertex = True

    def __init__(self, layer: nn.Module, activation: nn.Module | None = None, dropout: float = 0.0) -> None:
        super().__init__()
        self.layer = layer
        self.activation = activation
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        if self.dropout and self.training:
            x = functional.dropout(x, self.dropout)
        x = self.layer(x)
        return x if self.activation is None else self.activation(x)

    def extra_repr(self) -> str:
        return f"dropout={self.dropout}" if self.dropout else ""


class GlobalPooling(nn.Module):
    """Reduces a feature map, or a row of tokens, to `[batch, features]`."""

    def __init__(self, mode: str = "average", channels_last: bool | None = None) -> None:
        super().__init__()
        self.mode = mode
        self.channels_last = channels_last

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return x
        last = x.ndim == 3 if self.channels_last is None else self.channels_last
        axes = tuple(range(1, x.ndim - 1) if last else range(2, x.ndim))
        return x.mean(axes) if self.mode == "average" else x.amax(axes)


class StatisticsPooling(nn.Module):
    """Each channel's mean, maximum and mean absolute deviation. Tokens also give their first, the class token."""

    is_vertex = True

    def __init__(self, channels_last: bool) -> None:
        super().__init__()
        self.channels_last = channels_last

    def forward(self, x: Tensor) -> Tensor:
        first, x = ([x[:, 0].float()], x[:, 1:].float()) if x.ndim == 3 else ([], x.float())
        axes = tuple(range(1, x.ndim - 1) if self.channels_last else range(2, x.ndim))
        mean = x.mean(axes, keepdim=True)
        return torch.cat([*first, mean.flatten(1), x.amax(axes), (x - mean).abs().mean(axes)], 1)


class Merge(nn.Module):
    """Joins a list of tensors on axis 1, or combines them value by value."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, inputs: list[Tensor]) -> Tensor:
        if self.kind == "merge":
            return torch.cat(inputs, 1)
        if self.kind == "average":
            return reduce(torch.add, inputs) / len(inputs)
        return reduce(_COMBINE[self.kind], inputs)


class DepthMerge(Merge):
    """Joins a network's own features, which come first, to the statistics of its earlier layers."""

    def __init__(self, own_width: int) -> None:
        super().__init__("merge")
        self.own_width = own_width


class Patches(nn.Module):
    """One feature map from several, or from rows of tokens, on the grid of the middle one.

    Each is normalised over its channels. Those of one width are averaged, and others put side by side.
    """

    is_vertex = True

    def __init__(self, grids: Sequence[tuple[int, int]], channels_last: Sequence[bool]) -> None:
        super().__init__()
        self.grids, self.channels_last = tuple(grids), tuple(channels_last)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        maps, wanted = [], self.grids[len(self.grids) // 2]
        for x, (rows, columns), last in zip(inputs, self.grids, self.channels_last, strict=True):
            x = x[:, -rows * columns :].reshape(-1, rows, columns, int(x.shape[2])) if x.ndim == 3 else x
            x = x.float().permute(0, 3, 1, 2) if last else x.float()
            x = x - x.mean(1, keepdim=True)
            x = x / ((x * x).mean(1, keepdim=True) + 1e-5).sqrt()
            maps.append(
                x if (rows, columns) == wanted else functional.interpolate(x, wanted, mode="bilinear")
            )
        if len({int(x.shape[1]) for x in maps}) > 1:
            return torch.cat(maps, 1)
        return reduce(torch.add, maps) / len(maps)


def affine(part: object) -> Affine | None:
    """The convolution or dense layer that a vertex's module is, or that it wraps with an activation."""
    layer = part.layer if isinstance(part, Layer) else part
    return layer if isinstance(layer, Affine) else None


def is_activated(part: object) -> bool:
    return isinstance(part, Layer) and not isinstance(part.activation, nn.Identity | None)


def pooling_before(part: object) -> GlobalPooling:
    """The pooling that turns a layer's input into `[batch, features]`."""
    layer = affine(part)
    return GlobalPooling(channels_last=None if layer is None else isinstance(layer, nn.Linear))
