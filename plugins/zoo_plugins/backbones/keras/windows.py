"""Convolution, pooling and padding."""

from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from zoo.errors import ZooError
from zoo.graph.modules import GlobalPooling, Layer
from zoo_plugins.backbones.keras.activations import activation
from zoo_plugins.backbones.keras.site import Site

Pair = tuple[int, int]


def convolution(site: Site) -> nn.Module:
    filters, groups = site.config["filters"], site.config.get("groups", 1)
    padding, layer = _convolution(site, filters, groups, site.config.get("use_bias", True))
    if site.arrays is not None:
        inputs = site.shape[0] // groups
        if site.architecture.generation == 1 and site.architecture.channels_first:
            kernel = site.take(filters, inputs, *layer.kernel_size)
        else:
            kernel = site.take(*layer.kernel_size, inputs, filters).permute(3, 2, 0, 1)
        # Theano convolves where the others correlate.
        layer.weight.copy_(kernel.flip(2, 3) if site.theano else kernel)
    return _chain(padding=padding, conv=biased(site, layer))


def depthwise(site: Site) -> nn.Module:
    padding, layer = _depthwise(site, site.config.get("use_bias", True))
    return _chain(padding=padding, conv=biased(site, layer))


def separable(site: Site) -> nn.Module:
    padding, first = _depthwise(site, bias=False)
    second = nn.Conv2d(first.out_channels, site.config["filters"], 1, bias=site.config.get("use_bias", True))
    if site.arrays is not None:
        second.weight.copy_(site.take(1, 1, second.in_channels, second.out_channels).permute(3, 2, 0, 1))
    return _chain(padding=padding, depthwise=first, pointwise=biased(site, second))


def biased(site: Site, layer: nn.Conv2d | nn.Linear) -> Layer:
    """`layer` with its bias loaded and its activation attached."""
    if site.arrays is not None and layer.bias is not None:
        layer.bias.copy_(site.take(len(layer.bias)))
    return Layer(layer, activation(site))


def _depthwise(site: Site, bias: bool) -> tuple[nn.Module | None, nn.Conv2d]:
    channels, multiplier = site.shape[0], site.config.get("depth_multiplier", 1)
    padding, layer = _convolution(site, channels * multiplier, channels, bias)
    if site.arrays is not None:
        # No flip for Theano: Keras itself flipped these kernels before each use.
        kernel = site.take(*layer.kernel_size, channels, multiplier)
        layer.weight.copy_(kernel.flatten(2).permute(2, 0, 1).unsqueeze(1))
    return padding, layer


def _convolution(site: Site, filters: int, groups: int, bias: bool) -> tuple[nn.Module | None, nn.Conv2d]:
    """The padding that the convolution can't do itself, if any, and the convolution."""
    kernel, stride = _pair(site.config["kernel_size"]), _pair(site.config.get("strides", 1))
    dilation = _pair(site.config.get("dilation_rate", 1))
    padding, uneven = (0, 0), None
    if _pads(site):
        spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
        (top, bottom), (left, right) = sides = [
            _same(n, span, step, span // 2 if site.theano else None)
            for n, span, step in zip(site.shape[1:], spans, stride, strict=True)
        ]
        # Spare padding at the far end is harmless as long as it makes room for no further window.
        if all(
            after <= before and (n + 2 * before - span) // step < -(-n // step)
            for (before, after), n, span, step in zip(sides, site.shape[1:], spans, stride, strict=True)
        ):
            padding = (top, left)
        else:
            uneven = nn.ZeroPad2d((left, right, top, bottom))
    return uneven, nn.Conv2d(site.shape[0], filters, kernel, stride, padding, dilation, groups, bias)


def pooling(site: Site) -> nn.Module:
    kernel = _pair(site.config["pool_size"])
    stride = _pair(site.config.get("strides") or kernel)
    padding, skipped, overhang = [0, 0], [0, 0], False
    for axis, (n, k, step) in enumerate(
        zip(site.shape[1:], kernel, stride, strict=True) if _pads(site) else ()
    ):
        before, after = _same(n, k, step, (k - 2 if k > 2 and k % 2 else k - 1) if site.theano else None)
        # PyTorch pads both sides alike. A longer stride lets the last window hang over the edge instead;
        # with a stride of 1, the first window is one too many.
        skipped[axis] = int(step == 1 and after > before)
        padding[axis] = before + skipped[axis]
        overhang |= after > padding[axis]
    settings: dict[str, Any] = {"stride": stride, "padding": tuple(padding), "ceil_mode": overhang}
    pool: nn.Module = (
        nn.MaxPool2d(kernel, **settings)
        if site.node.kind == "MaxPooling2D"
        else nn.AvgPool2d(kernel, count_include_pad=False, **settings)
    )
    if not _pads(site):
        return pool
    made = pool(torch.zeros(1, *site.shape[1:])).shape[1:]
    extra = [
        m - s - -(-n // step) for m, s, n, step in zip(made, skipped, site.shape[1:], stride, strict=True)
    ]
    crop = (-skipped[1], -extra[1], -skipped[0], -extra[0])
    return _chain(pool=pool, crop=nn.ZeroPad2d(crop) if any(crop) else None)


def global_pooling(site: Site) -> nn.Module:
    pool = GlobalPooling("max" if site.node.kind == "GlobalMaxPooling2D" else "average")
    return _chain(pool=pool, unflatten=nn.Unflatten(1, (-1, 1, 1)) if site.config.get("keepdims") else None)


def border(site: Site) -> nn.Module:
    """Zero padding, or cropping, which is padding by a negative amount."""
    sign = -1 if site.node.kind == "Cropping2D" else 1
    amounts = site.config["cropping" if sign < 0 else "padding"]
    if isinstance(amounts, dict):
        amounts = [amounts.get(f"{side}_pad", 0) for side in ("top", "bottom", "left", "right")]
    top, bottom, left, right = amounts if len(amounts) == 4 else (*_pair(amounts[0]), *_pair(amounts[1]))
    return nn.ZeroPad2d((sign * left, sign * right, sign * top, sign * bottom))


def _chain(**steps: nn.Module | None) -> nn.Module:
    """The steps that are needed, under their names if there are several."""
    needed = OrderedDict((name, step) for name, step in steps.items() if step is not None)
    return nn.Sequential(needed) if len(needed) > 1 else needed.popitem()[1]


def _pads(site: Site) -> bool:
    if (mode := site.config.get("padding", "valid")) not in ("valid", "same"):
        raise ZooError(f"the padding {mode!r} is not supported.")
    return mode == "same"


def _same(side: int, span: int, stride: int, before: int | None) -> Pair:
    """The padding at each end that gives ceil(side / stride) windows. TensorFlow puts an odd one last."""
    total = (-(-side // stride) - 1) * stride + span - side
    if before is None:
        before = max(total, 0) // 2
    return before, max(total - before, 0)


def _pair(value: Any) -> Pair:
    first, second = (value, value) if isinstance(value, int) else value
    return first, second
