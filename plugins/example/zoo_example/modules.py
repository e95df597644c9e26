"""The plugins that need torch."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

import zoo
from zoo_example import FocalOptions, NetOptions


def stripe_net(options: NetOptions, request: zoo.BackboneRequest) -> zoo.Backbone:
    module = nn.Sequential(
        nn.Conv2d(3, options.width, 3),
        nn.ReLU(),
        nn.Conv2d(options.width, 2 * options.width, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    shape = request.input_shape or (3, 24, 24)
    return zoo.Backbone(module=module, input_shape=shape, pretrained=False, licence="apache-2.0")


class FocalHead(nn.Linear):
    def __init__(self, options: FocalOptions, features: int, classes: int) -> None:
        super().__init__(features, classes)
        self.gamma = options.gamma

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """A head with this method is trained on it, in place of cross-entropy."""
        losses = functional.cross_entropy(logits, targets, reduction="none")
        return ((1 - (-losses).exp()) ** self.gamma * losses).mean()


class Levels(nn.Module):
    ends: Tensor

    def __init__(self, _options: zoo.Options, _backbone: zoo.Backbone) -> None:
        super().__init__()
        self.register_buffer("ends", torch.tensor([0.0, 1.0]))

    def fit(self, batches: Iterable[Tensor]) -> None:
        """A preprocessor with this method sees the training pictures first. Buffers are saved and exported."""
        ends = torch.stack([torch.stack(batch.aminmax()) for batch in batches])
        self.ends.copy_(torch.stack(ends.aminmax()))

    def forward(self, pictures: Tensor) -> Tensor:
        return 2 * (pictures - self.ends[0]) / (self.ends[1] - self.ends[0]).clamp(min=1e-3) - 1
