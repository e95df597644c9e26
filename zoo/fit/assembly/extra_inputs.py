"""A network's further inputs: a list's numbers, standardised by the training samples."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from zoo.data.samples import Sample
from zoo.runtime.extras import ExtraInputs, columns_of

_BEYOND = 2
"""A value is far out at so many times the distance of the farthest in training."""


class Extras(nn.Module):
    """Calling it is exported. With no further inputs it holds nothing, and gives nothing."""

    mean: Tensor
    spread: Tensor
    farthest: Tensor

    def __init__(self, inputs: ExtraInputs) -> None:
        super().__init__()
        self.inputs, self._widths = inputs, [len(columns) for columns in inputs.values()]
        if inputs:
            self.register_buffer("mean", torch.zeros(len(columns_of(inputs))))
            self.register_buffer("spread", torch.ones(len(columns_of(inputs))))
            self.register_buffer("farthest", torch.zeros(()))

    def read(self, samples: Sequence[Sample]) -> list[Tensor]:
        """A batch for each input, as the file takes it."""
        return [
            torch.from_numpy(
                np.array([[(s.extras or {})[c] for c in columns] for s in samples], np.float32)
            ).view(len(samples), len(columns))
            for columns in self.inputs.values()
        ]

    def fit(self, samples: Sequence[Sample]) -> None:
        if self.inputs:
            spread, self.mean = torch.std_mean(torch.cat(given := self.read(samples), 1), 0, correction=0)
            self.spread = torch.where(spread > 0, spread, 1)
            self.farthest = _BEYOND * torch.cat(self(given), 1).abs().max().clamp(min=2)

    def forward(self, given: Sequence[Tensor]) -> list[Tensor]:
        if not given:
            return []
        return list(((torch.cat(list(given), 1) - self.mean) / self.spread).split(self._widths, 1))

    def are_far_out(self, given: Sequence[Tensor]) -> Tensor:
        """Whether any of a sample's values is unlike those of training."""
        return torch.cat(self(given), 1).abs().amax(1) > self.farthest
