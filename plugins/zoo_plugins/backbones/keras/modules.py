"""What Keras has and `torch.nn` lacks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class KerasModel(nn.Module):
    """Layers under their own names, and what each of them reads."""

    def __init__(self) -> None:
        super().__init__()
        self._reads: dict[str, tuple[str, ...]] = {}
        """The empty name is the model's input."""
        self._result = ""

    def add_layer(self, name: str, layer: nn.Module, inputs: Sequence[str]) -> None:
        self.add_module(name, layer)
        self._reads[name] = tuple(inputs)

    def end_at(self, name: str) -> None:
        self._result = name

    def forward(self, x: Tensor) -> Tensor:
        values = {"": x}
        for name, inputs in self._reads.items():
            tensors = [values[source] for source in inputs]
            values[name] = getattr(self, name)(argument(tensors))
        return values[self._result]


def argument(inputs: list[Tensor]) -> Tensor | list[Tensor]:
    """A merge takes a list, and any other layer its one input."""
    return inputs if len(inputs) > 1 else inputs[0]


class Affine(nn.Module):
    """`x * scale + offset`, with one number for all channels."""

    def __init__(self, scale: float, offset: float) -> None:
        super().__init__()
        self.scale, self.offset = scale, offset

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.offset


class ChannelAffine(nn.Module):
    """`x * scale + offset`, with fixed numbers for each channel."""

    scale: Tensor
    offset: Tensor

    def __init__(self, scale: Tensor, offset: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale)
        self.register_buffer("offset", offset)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.offset


class Reshape(nn.Module):
    """A reshape that sees the axes in Keras's order. `before` and `after` are permutations."""

    def __init__(self, before: Sequence[int], shape: Sequence[int], after: Sequence[int]) -> None:
        super().__init__()
        self.before, self.shape, self.after = tuple(before), tuple(shape), tuple(after)

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.before).flatten(1).unflatten(1, self.shape).permute(self.after)


class ToGrey(nn.Module):
    """RGB to one channel, with the weights that Pillow and OpenCV use."""

    def forward(self, x: Tensor) -> Tensor:
        return 0.299 * x[:, 0:1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:3]


class PickChannels(nn.Module):
    """These channels, in this order."""

    def __init__(self, order: Sequence[int]) -> None:
        super().__init__()
        self.order = tuple(order)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x[:, channel : channel + 1] for channel in self.order], dim=1)


class Resample(nn.Module):
    """Resizes by a matrix for the rows and one for the columns. `fill` makes up what their weights leave."""

    rows: Tensor
    columns: Tensor

    def __init__(self, rows: Tensor, columns: Tensor, *, fill: float) -> None:
        super().__init__()
        self.register_buffer("rows", rows, persistent=False)
        self.register_buffer("columns", columns.T.contiguous(), persistent=False)
        self.fill = fill

    def forward(self, x: Tensor) -> Tensor:
        return self.rows @ (x - self.fill) @ self.columns + self.fill
