"""What converting one layer needs to know."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.errors import ZooError
from zoo_plugins.backbones.keras.architecture import Architecture, Node
from zoo_plugins.backbones.keras.files import Array


class WrongShape(ZooError):
    """An array does not fit its layer."""


@dataclass
class Site:
    """A layer in its place. In PyTorch a picture is always channels-first, whatever it was in Keras."""

    node: Node
    architecture: Architecture
    shape: tuple[int, ...]
    """That of the layer's first input, in PyTorch's order, without the batch."""
    arrays: list[Array] | None
    """None if the weights are left random."""
    final: bool
    """Whether the layer gives the model's output, so that its softmax is left out."""
    feeds_dense: bool
    """Whether only dense layers see the order of the layer's outputs."""
    order: NDArray[np.intp] | None = None
    """After a folded Flatten: where Keras has each of the values. A converter leaves its output's here."""

    @property
    def config(self) -> dict[str, Any]:
        return self.node.config

    @property
    def theano(self) -> bool:
        return self.architecture.backend == "theano"

    def keras_axes(self, rank: int) -> tuple[int, ...]:
        """The permutation from PyTorch's order to Keras's. `rank` counts the batch."""
        return (0, 2, 3, 1) if rank == 4 and not self.architecture.channels_first else tuple(range(rank))

    def axis(self) -> int:
        """The layer's `axis`, in PyTorch's order."""
        (axis,) = np.atleast_1d(self.config.get("axis", -1))
        return self.keras_axes(len(self.shape) + 1)[int(axis)]

    def take(self, *shape: int) -> Tensor:
        """The layer's next array, which must have this shape."""
        if not self.arrays:
            raise WrongShape(f"the file lacks an array of shape {shape} for it.")
        if (array := self.arrays.pop(0)).shape != shape:
            raise WrongShape(f"it needs an array of shape {shape}, but the file's is {array.shape}.")
        return torch.from_numpy(array)

    def reordered(self, rows: Tensor) -> Tensor:
        """One row for each input value, moved from Keras's order to ours."""
        return rows if self.order is None else rows[torch.from_numpy(self.order)]
