"""Which picture sizes a network takes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from zoo.errors import UsageError
from zoo.graph import limits
from zoo.protocols import BackboneRequest

type Size = tuple[int, int]
"""Height and width."""


def picture_size(name: str, request: BackboneRequest, default: Size) -> Size:
    match request.input_shape:
        case None:
            return default
        case (3, height, width):
            return height, width
    raise UsageError(f"{name} takes RGB pictures. For a table, use the backbone 'identity'.")


def build_at(name: str, size: Size, own: Size, build: Callable[[Size], nn.Module]) -> nn.Module:
    """Build a network for `size`, or name the nearest sizes that work. `own` is known to work."""

    def limited(size: Size) -> nn.Module:
        with limits.building(name):
            return build(size).eval()

    if size == own:
        return limited(size)
    try:
        return _tried(name, limited, size)
    except limits.TooLarge:
        raise
    except Exception as error:  # architectures object to a size in every way, from asserts to shape errors
        patch = _patch(_stem(limited(own)))  # a fault that has nothing to do with the size is raised here
        uneven = any(side % patch for side in size)
        step = patch if uneven else 32
        below = (max(size[0] // step, 1) * step, max(size[1] // step, 1) * step)
        above = (-(-size[0] // step) * step, -(-size[1] // step) * step)
        nearest = [near for near in sorted({below, above} - {size}) if _works(name, limited, near)] or [own]
        reason = f": its {patch} px patches would drop the rest at the edge" if uneven else ""
        raise UsageError(
            f"{name} can't take a size of {_spell(size)}{reason}. Use {' or '.join(map(_spell, nearest))}."
        ) from error


def _tried(name: str, build: Callable[[Size], nn.Module], size: Size) -> nn.Module:
    """The network, once a blank picture has been through it."""
    module = build(size)
    with (
        limits.running(f"{name} at a size of {_spell(size)}"),
        _stem(module).register_forward_pre_hook(_check_patches),
        torch.no_grad(),
    ):
        module(torch.zeros(1, 3, *size))
    return module


def _stem(module: nn.Module) -> nn.Module:
    return next((layer for layer in module.modules() if isinstance(layer, nn.Conv2d)), module)


def _patch(stem: nn.Module) -> int:
    """The side of the patches that a first layer cuts the picture into; 1 if its windows overlap."""
    if isinstance(stem, nn.Conv2d) and stem.kernel_size == stem.stride and stem.padding == (0, 0):
        return stem.stride[0]
    return 1


def _check_patches(stem: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    # What reaches the layer counts, since some networks pad the picture themselves.
    if any(side % _patch(stem) for side in inputs[0].shape[2:]):
        raise ValueError("The patches don't cover the picture.")


def _works(name: str, build: Callable[[Size], nn.Module], size: Size) -> bool:
    try:
        _tried(name, build, size)
    except Exception:
        return False
    return True


def _spell(size: Size) -> str:
    height, width = size
    return str(width) if width == height else f"{width}x{height}"
