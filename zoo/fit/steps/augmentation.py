"""Random changes to a whole batch of pictures at once, on its device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from zoo.recipe.methods import Augmentation


def augment(pictures: Tensor, settings: Augmentation) -> Tensor:
    """Pictures are `[batch, 3, height, width]`, from 0 to 1. Each gets changes of its own."""
    if settings.flip:
        pictures = torch.where(_uniform(pictures, 1) < 0, pictures.flip(3), pictures)
    if settings.flip_vertical:
        pictures = torch.where(_uniform(pictures, 1) < 0, pictures.flip(2), pictures)
    if settings.turn:
        for quarters in (1, 2) if pictures.shape[2] == pictures.shape[3] else (2,):
            pictures = torch.where(_uniform(pictures, 1) < 0, pictures.rot90(quarters, (2, 3)), pictures)
    if settings.shift or settings.zoom or settings.rotate:
        pictures = _warped(pictures, settings)
    if settings.lighting:
        mean = pictures.mean((1, 2, 3), keepdim=True)
        contrast, brightness = (1 + _uniform(pictures, settings.lighting) for _ in range(2))
        pictures = (((pictures - mean) * contrast + mean) * brightness).clamp(0, 1)
    if settings.erase:
        rows, columns = (_band(pictures, axis, settings.erase) for axis in (2, 3))
        pictures = torch.where(rows & columns, pictures.mean((2, 3), keepdim=True), pictures)
    return pictures.contiguous(memory_format=torch.channels_last)


def _uniform(pictures: Tensor, limit: float) -> Tensor:
    """A value from -limit to limit for each picture."""
    return (torch.rand(len(pictures), 1, 1, 1, device=pictures.device) * 2 - 1) * limit


def _warped(pictures: Tensor, settings: Augmentation) -> Tensor:
    height, width = pictures.shape[2:]
    angle = _uniform(pictures, math.radians(settings.rotate))
    scale = 1 + _uniform(pictures, settings.zoom)
    # Shifts are whole pixels, so that a picture that is only shifted is not blurred.
    right, down = (_uniform(pictures, settings.shift * side).round() * 2 / side for side in (width, height))
    cos, sin = scale * angle.cos(), scale * angle.sin()
    matrix = torch.cat([cos, -sin * height / width, right, sin * width / height, cos, down], 1)
    grid = functional.affine_grid(matrix.view(-1, 2, 3), list(pictures.shape), align_corners=False)
    mode = "bilinear" if settings.zoom or settings.rotate else "nearest"
    return functional.grid_sample(pictures, grid, mode, padding_mode="reflection", align_corners=False)


def _band(pictures: Tensor, axis: int, share: float) -> Tensor:
    """A mask of one random stretch along an axis."""
    side = pictures.shape[axis]
    positions = (torch.arange(side, device=pictures.device) + 0.5) / side
    centre = _uniform(pictures, 0.5) + 0.5
    return (positions.view((side, 1) if axis == 2 else (1, side)) - centre).abs() < share / 2
