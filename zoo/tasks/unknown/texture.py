"""Tells blank pictures and noise from pictures of something."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_GRAINY, _NOISE = 0.9, 1.05
"""Grain over contrast. It is about 1.3 in white noise, resized or not, and seldom 0.8 in a photograph."""


_BEYOND = 2


class Texture(nn.Module):
    """Flags blank pictures and noise by their pixels. A network that was trained whole can be sure of them."""

    least_contrast: Tensor
    most_grain: Tensor

    def __init__(self, batches: Iterable[Tensor]) -> None:
        """`batches` are training pictures as the network takes them. Whatever they are like is never flagged."""
        super().__init__()
        contrast, grain = map(torch.cat, zip(*map(_contrast_and_grain, batches), strict=True))
        grainy = grain[grain > _GRAINY * contrast]
        self.register_buffer("least_contrast", contrast.min() / _BEYOND**2)
        self.register_buffer("most_grain", _BEYOND * torch.cat([grainy, torch.zeros(1)]).max())

    def forward(self, pictures: Tensor) -> Tensor:
        contrast, grain = _contrast_and_grain(pictures)
        return (contrast < self.least_contrast) | ((grain > _NOISE * contrast) & (grain > self.most_grain))


def _contrast_and_grain(pictures: Tensor) -> tuple[Tensor, Tensor]:
    """The mean distance of a value from its channel's mean, and from the next value."""
    contrast = (pictures - pictures.mean((2, 3), keepdim=True)).abs().mean((1, 2, 3))
    across, down = pictures[..., 1:] - pictures[..., :-1], pictures[:, :, 1:] - pictures[:, :, :-1]
    return contrast, (across.abs().mean((1, 2, 3)) + down.abs().mean((1, 2, 3))) / 2
