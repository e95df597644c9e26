"""Gives a network's output together with its embedding."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from zoo.graph.modules import StatisticsPooling, affine
from zoo.graph.network import Network


class Scorer(nn.Module):
    """Runs a network, or its trainable `part`, and also gives the features that its output layer was given.

    Several outputs are put side by side. A network that ends in patches has their mean as its features.
    With `midway`, a third tensor has the statistics of what the network's `midway_layer` was given, if it has one.
    """

    def __init__(self, network: Network, part: nn.Module | None = None, *, midway: bool = False) -> None:
        super().__init__()
        self.part, self._width = network if part is None else part, network.own_features
        self._gives_patches = len(network.output_shapes[0]) == 3
        layer = network.midway_layer if midway else None
        # In a tuple, so that they are not registered a second time.
        self._watched = (network.output_layer, *([] if layer is None else [layer]))
        self.pooling = StatisticsPooling(channels_last=isinstance(affine(layer), nn.Linear))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if self._gives_patches:
            return (patches := self.part(*inputs)), patches.mean((2, 3))
        seen: dict[nn.Module, Tensor] = {}

        def watch(layer: nn.Module, given: tuple[Tensor, ...]) -> None:
            seen[layer] = given[0] if layer is self._watched[0] else self.pooling(given[0])

        with ExitStack() as hooks:
            for layer in self._watched:
                hooks.enter_context(layer.register_forward_pre_hook(watch))
            outputs = self.part(*inputs)
        features, *midway = (seen[layer] for layer in self._watched)
        embedding = features.flatten(2).mean(2) if features.dim() > 2 else features
        if self._width:
            embedding = embedding[:, : self._width]
        return outputs if isinstance(outputs, Tensor) else torch.cat(outputs, 1), embedding, *midway
