"""Makes modules from layer specs, and draws their weights."""

from collections.abc import Callable

import torch
from torch import nn

from zoo.errors import UsageError
from zoo.graph import limits
from zoo.graph.modules import Affine, GlobalPooling, Layer
from zoo.graph.shapes import Shape
from zoo.graph.specs import layers
from zoo.graph.specs.configuration import Activation, Init
from zoo.options import Choice
from zoo.registry import registry

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "identity": nn.Identity,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "elu": nn.ELU,
}


def make(name: str, spec: layers.BaseLayer, shape: Shape) -> nn.Module:
    """The module for a spec, given the shape of one sample of its input."""
    return limits.built_within_limit(f"The layer {name!r}", lambda: _make(name, spec, shape))


def _make(name: str, spec: layers.BaseLayer, shape: Shape) -> nn.Module:
    if isinstance(spec, layers.Conv | layers.Pool) and len(shape) != 3:
        raise UsageError(
            f"{name!r} needs a feature map, [batch, channels, height, width], but its input has the shape "
            f"{list(shape)} for each sample. Give it an earlier vertex."
        )
    if isinstance(spec, layers.Pool) and spec.size > limits.MAX_SIDE:
        raise limits.TooLarge(
            f"{name!r} has a window of {spec.size:,}, and the limit is {limits.MAX_SIDE:,}."
        )
    match spec:
        case layers.Dense(n=int(n)):
            return _activated(nn.Linear(shape[-1], n, spec.bias), spec.activation)
        case layers.Conv(n=int(n)):
            # PyTorch's own "same" refuses strides, and is needed only for even kernels.
            even = spec.kernel % 2 == 0 and spec.stride == 1
            padding = (spec.kernel - 1) // 2 if spec.padding == "same" and not even else spec.padding
            conv = nn.Conv2d(shape[0], n, spec.kernel, spec.stride, padding, bias=spec.bias)
            return _activated(conv, spec.activation)
        case layers.Head(classes=int(classes)):
            return registry().head(Choice.model_validate(spec.choice), shape[-1], classes)
        case layers.MaxPool():
            return nn.MaxPool2d(spec.size, spec.stride, spec.padding)
        case layers.AveragePool():
            return nn.AvgPool2d(spec.size, spec.stride, spec.padding)
        case layers.GlobalPool():
            return GlobalPooling(spec.mode)
        case layers.BatchNorm():
            return nn.BatchNorm2d(shape[0]) if len(shape) == 3 else nn.BatchNorm1d(shape[0])
        case layers.Dropout():
            return nn.Dropout(spec.p)
        case layers.Flatten():
            return nn.Flatten()
        case layers.Activation():
            return ACTIVATIONS[spec.function]()
    raise UsageError(
        f"{name!r} is a module of the caller's own, which data can't describe. Add it in Python."
    )


def _activated(layer: Affine, activation: Activation | None) -> Layer:
    return Layer(layer, ACTIVATIONS[activation]() if activation else None)


@torch.no_grad()
def initialise(layer: Affine, init: Init, rows: torch.Tensor | None = None) -> None:
    """Draw normal weights and zero the bias: all of them, or those of the marked outputs."""
    weight = layer.weight
    fan_in, fan_out = weight[0].numel(), weight[:, 0].numel() // getattr(layer, "groups", 1)
    named = {"xavier": (2 / (fan_in + fan_out)) ** 0.5, "relu": (2 / fan_in) ** 0.5, "zero": 0.0}
    chosen = slice(None) if rows is None else rows
    # Drawn on the CPU, so that a seed gives the same weights on every device.
    drawn = torch.empty(weight[chosen].shape).normal_(std=named[init] if isinstance(init, str) else init)
    weight[chosen] = drawn.to(weight)
    if layer.bias is not None:
        layer.bias[chosen] = 0
