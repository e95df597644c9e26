"""VGG16 with the layer names that Keras gives it."""

import re
from functools import partial

from torch import Tensor, nn

from zoo.graph.modules import Layer
from zoo.protocols import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneRequest
from zoo_plugins.backbones import facts, sizes
from zoo_plugins.backbones.loading import downloads, weights
from zoo_plugins.backbones.loading.checkpoints import State
from zoo_plugins.backbones.options import WeightsOptions

BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
"""Each block's width, and its number of convolutions."""
GRID = 7
TENSORS = 30
"""The weights and biases before the classifier."""
SIZE = (224, 224)


def build(options: WeightsOptions, request: BackboneRequest) -> Backbone:
    size = sizes.picture_size("vgg16", request, SIZE)
    path = weights.requested(options, request, partial(downloads.from_hub, "timm/vgg16.tv_in1k"))
    tensors = (
        _in_layer_order(weights.read(path, options, _published_layout, lambda _: ["classifier.6", "head.fc"]))
        if path
        else []
    )
    classes = 1000 if options.classes is None else options.classes
    if tensors:
        classes = len(tensors[-1]) if len(tensors) > TENSORS else 0

    def create(size: sizes.Size) -> nn.Module:
        network = _network(size, classes)
        if tensors:
            # timm holds fc1 and fc2 as convolutions.
            state = {
                name: tensor.flatten(1) if parameter.ndim == 2 else tensor
                for (name, parameter), tensor in zip(network.named_parameters(), tensors, strict=True)
            }
            network.load_state_dict(state)
        return network

    with weights.fitting(path, "vgg16"):
        network = sizes.build_at("vgg16", size, SIZE, weights.quickly(create) if tensors else create)
    return Backbone(
        module=network,
        input_shape=(3, *size),
        classifier="predictions" if classes else None,
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
        pretrained=options.weights != facts.RANDOM,
        licence=weights.licence(options, facts.on_imagenet("bsd-3-clause")),
        fine_tune_rate=facts.fine_tune_rate("vgg16", batch_norm=False),
        layer_decay=facts.layer_decay(batch_norm=False),
        choice=weights.portable("vgg16", options, classes=classes),
    )


def _network(size: sizes.Size, classes: int) -> nn.Module:
    network, channels = nn.Sequential(), 3
    for block, (width, count) in enumerate(BLOCKS, 1):
        for index in range(1, count + 1):
            convolution = nn.Conv2d(channels, width, 3, padding=1)
            # With PyTorch's default the signal fades over sixteen layers, and random weights never learn.
            nn.init.kaiming_uniform_(convolution.weight)
            network.add_module(f"block{block}_conv{index}", Layer(convolution, nn.ReLU()))
            channels = width
        network.add_module(f"block{block}_pool", nn.MaxPool2d(2))
    if any(side // 2 ** len(BLOCKS) != GRID for side in size):
        network.add_module("grid", nn.AdaptiveAvgPool2d(GRID))
    network.add_module("flatten", nn.Flatten())
    network.add_module("fc1", Layer(nn.Linear(channels * GRID * GRID, 4096), nn.ReLU()))
    network.add_module("fc2", Layer(nn.Linear(4096, 4096), nn.ReLU()))
    if classes:
        network.add_module("predictions", Layer(nn.Linear(4096, classes)))
    return network


def _published_layout() -> nn.Module:
    """The convolutions under the names that timm and torchvision give them."""
    layers: list[nn.Module] = []
    for _, count in BLOCKS:
        layers += [layer for _ in range(count) for layer in (nn.Conv2d(1, 1, 1), nn.ReLU())] + [
            nn.MaxPool2d(2)
        ]
    return nn.ModuleDict({"features": nn.Sequential(*layers)})


def _in_layer_order(state: State) -> list[Tensor]:
    """The tensors of a timm or torchvision file, each layer's weight before its bias."""

    def position(key: str) -> tuple[bool, bool, list[int], bool]:
        numbers = [int(digits) for digits in re.findall(r"\d+", key)]
        return not key.startswith("features."), key.startswith("head."), numbers, key.endswith("bias")

    return [state[key] for key in sorted(state, key=position)]
