"""Small networks that are trained from scratch."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.graph import limits
from zoo.graph.modules import Layer
from zoo.options import Options
from zoo.protocols import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneRequest
from zoo_plugins.backbones import facts, sizes
from zoo_plugins.backbones.options import FastOptions

CIFAR = (32, 32)
PHOTO = (224, 224)


def identity(options: Options, request: BackboneRequest) -> Backbone:
    module = nn.Sequential(OrderedDict(flatten=nn.Flatten()))
    shape = request.input_shape or (3, *CIFAR)
    limits.check_input(shape)
    return Backbone(module=module, input_shape=shape, pretrained=False, licence=facts.NO_WEIGHTS)


def small_cnn(options: Options, request: BackboneRequest) -> Backbone:
    return _backbone("small-cnn", request, CIFAR, _small_cnn, (0.5,) * 3, (0.25,) * 3)


def fast_cnn(options: FastOptions, request: BackboneRequest) -> Backbone:
    def build(_size: sizes.Size) -> nn.Module:
        return limits.built_within_limit("fast-cnn", partial(_fast_cnn, options.width))

    return _backbone("fast-cnn", request, CIFAR, build, (0.5,) * 3)


def cifar_model_1(options: Options, request: BackboneRequest) -> Backbone:
    return _backbone("cifar-model-1", request, CIFAR, partial(_cifar_model, [(32, 64)], 128))


def cifar_model_2(options: Options, request: BackboneRequest) -> Backbone:
    return _backbone("cifar-model-2", request, CIFAR, partial(_cifar_model, [(32, 64), (64, 64)], 512))


def cats_dogs_net(options: Options, request: BackboneRequest) -> Backbone:
    return _backbone("cats-dogs-net", request, PHOTO, _cats_dogs_net, IMAGENET_MEAN, IMAGENET_STD)


def cats_dogs_resnet(options: Options, request: BackboneRequest) -> Backbone:
    return _backbone("cats-dogs-resnet", request, PHOTO, _resnet, IMAGENET_MEAN, IMAGENET_STD)


def _backbone(
    name: str,
    request: BackboneRequest,
    own: sizes.Size,
    build: Callable[[sizes.Size], nn.Module],
    mean: tuple[float, ...] = (0.0, 0.0, 0.0),
    std: tuple[float, ...] = (1.0, 1.0, 1.0),
) -> Backbone:
    size = sizes.picture_size(name, request, own)
    module = sizes.build_at(name, size, own, build)
    return Backbone(
        module=module,
        input_shape=(3, *size),
        classifier="predictions" if hasattr(module, "predictions") else None,
        mean=mean,
        std=std,
        pretrained=False,
        licence=facts.NO_WEIGHTS,
    )


def _cifar_model(blocks: list[tuple[int, int]], hidden: int, size: sizes.Size) -> nn.Module:
    network, channels = nn.Sequential(), 3
    for block, widths in enumerate(blocks, 1):
        for index, width in enumerate(widths, 1):
            network.add_module(
                f"block{block}_conv{index}", Layer(nn.Conv2d(channels, width, 3), nn.ReLU(True))
            )
            channels = width
        network.add_module(f"block{block}_pool", nn.MaxPool2d(2))
        network.add_module(f"block{block}_dropout", nn.Dropout(0.25))
    _add_hidden_layer(network, size, hidden)
    network.add_module("dropout", nn.Dropout(0.5))
    network.add_module("predictions", Layer(nn.Linear(hidden, 10)))
    # Keras's initialisation, which the published figures for these two models rest on.
    for name, parameter in network.named_parameters():
        (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(parameter)
    return network


def _cats_dogs_net(size: sizes.Size) -> nn.Module:
    """Unlike the tutorial's, it has an activation between its dense layers and gives logits."""
    network, channels = nn.Sequential(), 3
    for index, (width, kernel) in enumerate([(16, 5), (32, 5), (16, 3), (8, 3)], 1):
        network.add_module(f"conv{index}", Layer(nn.Conv2d(channels, width, kernel), nn.ReLU(True)))
        network.add_module(f"pool{index}", nn.MaxPool2d(2))
        channels = width
    _add_hidden_layer(network, size, 512)
    network.add_module("predictions", Layer(nn.Linear(512, 2)))
    return network


def _add_hidden_layer(network: nn.Sequential, size: sizes.Size, width: int) -> None:
    network.add_module("flatten", nn.Flatten())
    with torch.no_grad():
        features = network.eval()(torch.zeros(0, 3, *size)).shape[1]
    network.add_module("fc", Layer(nn.Linear(features, width), nn.ReLU(True)))


def _normalised(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> OrderedDict[str, nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return OrderedDict(conv=convolution, norm=nn.BatchNorm2d(outputs), relu=nn.ReLU())


def _add_global_pooling(network: nn.Module) -> nn.Module:
    network.add_module("pool", nn.AdaptiveAvgPool2d(1))
    network.add_module("flatten", nn.Flatten())
    return network


def _small_cnn(size: sizes.Size) -> nn.Module:
    network = nn.Sequential()
    for block, (inputs, outputs) in enumerate([(3, 16), (16, 32), (32, 64)], 1):
        layers = OrderedDict(_normalised(inputs, outputs), pool=nn.MaxPool2d(2, ceil_mode=True))
        network.add_module(f"block{block}", nn.Sequential(layers))
    return _add_global_pooling(network)


class Whitening(nn.Module):
    """Splits each 2×2 patch into parts that are uncorrelated and of like size in photographs. Nothing is learnt."""

    kernels: Tensor

    def __init__(self) -> None:
        super().__init__()
        pair = torch.tensor([[1.0, 1], [1, -1]])
        patterns = torch.kron(pair, pair).view(4, 1, 1, 2, 2) / 2
        colours = functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]])).view(3, 3, 1, 1)
        # The deviations in CIFAR-10. Rows: flat, two edges, a chequer. Columns: grey, red to blue, green.
        sizes = torch.tensor(
            [[0.8, 0.24, 0.11], [0.15, 0.04, 0.03], [0.15, 0.04, 0.03], [0.06, 0.025, 0.025]]
        )
        kernels = (patterns * colours / sizes.view(4, 3, 1, 1, 1)).flatten(0, 1)
        self.register_buffer("kernels", torch.cat([kernels, -kernels]))

    def forward(self, pictures: Tensor) -> Tensor:
        return functional.conv2d(pictures, self.kernels).relu_()


def _fast_cnn(width: int) -> nn.Module:
    """It follows Keller Jordan's airbench: whitening first, identity initialisation, and pooling before each norm."""
    network, channels = nn.Sequential(OrderedDict(whitening=Whitening())), 24
    for block, (scale, pools) in enumerate([(1, True), (2, True), (4, False), (4, True), (4, False)], 1):
        convolution = nn.Conv2d(channels, scale * width, 3, padding=1, bias=False)
        nn.init.dirac_(convolution.weight.data[:channels])
        channels = scale * width
        layers: OrderedDict[str, nn.Module] = OrderedDict(conv=convolution)
        if pools:
            layers["pool"] = nn.MaxPool2d(2)
        layers.update(norm=nn.BatchNorm2d(channels, momentum=0.3), gelu=nn.GELU())
        network.add_module(f"block{block}", nn.Sequential(layers))
    return _add_global_pooling(network)


class ResidualBlock(nn.Module):
    """Halves the picture, then adds a correction to the result."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.down = nn.Sequential(_normalised(inputs, outputs, stride=2))
        self.residual = nn.Sequential(_normalised(outputs, outputs))

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return x + self.residual(x)


def _resnet(size: sizes.Size) -> nn.Module:
    network = nn.Sequential(OrderedDict(stem=nn.Sequential(_normalised(3, 16, 5, stride=2))))
    for block, (inputs, outputs) in enumerate([(16, 32), (32, 64), (64, 96), (96, 128)], 1):
        network.add_module(f"block{block}", ResidualBlock(inputs, outputs))
    return _add_global_pooling(network)
