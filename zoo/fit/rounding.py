"""Rounds weights to 8 bits in PyTorch, so that what is measured is what a packed file holds."""

import torch
from torch import Tensor, nn

from zoo.exporting.packing import FEWEST_VALUES, LEVELS
from zoo.graph.network import Network

_FEWEST_ROWS = 16
"""A head is scaled by column, since its features differ in size. With fewer rows that would save little."""


@torch.no_grad()
def round_rows(values: Tensor) -> None:
    """Each row gets a scale of its own, so it stays rounded when batch-norm is folded into it."""
    steps = values.abs().amax(tuple(range(1, values.dim())), keepdim=True).clamp(min=1e-30) / LEVELS
    values.copy_((values / steps).round() * steps)


def round_network(network: Network, *, frozen_only: bool = False) -> None:
    for weight, is_head in _roundable(network):
        if not (frozen_only and weight.requires_grad):
            round_rows(weight.T if is_head else weight)


def saved_bytes(network: Network) -> int:
    """By packing the rounded weights."""
    return sum(3 * weight.numel() - 4 * weight.shape[is_head] for weight, is_head in _roundable(network))


def _roundable(network: Network) -> list[tuple[Tensor, bool]]:
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear))
    head = {weight for weight in network.output_layer.parameters() if weight.dim() == 2}
    return [
        (weight, weight in head)
        for weight in dict.fromkeys(layer.weight for layer in layers)
        if weight.numel() >= FEWEST_VALUES and (weight not in head or len(weight) >= _FEWEST_ROWS)
    ]
