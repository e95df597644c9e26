"""Giving a network one final layer, so that a head has one thing to replace."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zoo_plugins.backbones.sizes import Size

MERGED = "merged_head"


def merge_heads(model: nn.Module, paths: Sequence[str], size: Size) -> None:
    """Turn linear heads whose logits are averaged, as in distilled networks, into one with the same logits.

    Each head gives way to padding that puts its input in a slot of its own. The model's averaging then yields
    all those inputs side by side, and the new last layer holds all the heads' weights side by side.
    """
    weights: list[Tensor] = [model.get_parameter(f"{path}.weight") for path in paths]
    widths = [weight.shape[1] for weight in weights]
    merged = nn.Linear(sum(widths), len(weights[0]))
    blank = torch.zeros(1, 3, *size)
    with torch.no_grad():
        logits = model.eval()(blank)
        for index, path in enumerate(paths):
            model.set_submodule(path, nn.ZeroPad1d((sum(widths[:index]), sum(widths[index + 1 :]))))
        merged.weight.copy_(torch.cat(weights, dim=1))
        merged.bias.copy_((logits - model(blank) @ merged.weight.T)[0])
    model.add_module(MERGED, merged)
    original = type(model)

    def forward(self: nn.Module, x: Tensor) -> Tensor:
        return self.get_submodule(MERGED)(original.forward(self, x))

    # A subclass, unlike a wrapper, leaves every layer's path as it was.
    model.__class__ = type(original.__name__, (original,), {"forward": forward})


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())
