"""The built-in heads' modules."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.options import Options
from zoo_plugins.heads import CosineOptions, MlpOptions


def linear(_options: Options, features: int, classes: int) -> nn.Module:
    return nn.Linear(features, classes)


def mlp(options: MlpOptions, features: int, classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (features, *[options.width] * (options.layers - 1)):
        layers += [nn.Linear(width, options.width), nn.GELU(), nn.Dropout(options.dropout)]
    return nn.Sequential(*layers, nn.Linear(options.width, classes))


class Cosine(nn.Module):
    def __init__(self, options: CosineOptions, features: int, classes: int) -> None:
        super().__init__()
        self.scale = options.scale
        # Short prototypes turn quickly, so the first steps already point them at their classes.
        self.prototypes = nn.Parameter(torch.randn(classes, features) * 1e-3)

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * functional.linear(
            functional.normalize(features), functional.normalize(self.prototypes)
        )
