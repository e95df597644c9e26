"""Each kind of Keras layer as a PyTorch module, with its weights."""

import math
from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.graph.modules import Merge
from zoo_plugins.backbones.keras import activations, operators, resampling, windows
from zoo_plugins.backbones.keras.modules import Affine, ChannelAffine, PickChannels, Reshape
from zoo_plugins.backbones.keras.preparation import BGR, PREPROCESSING, TRAINING_NOISE
from zoo_plugins.backbones.keras.site import Site

_MERGES = {
    "Concatenate": "merge",
    "Add": "add",
    "Subtract": "subtract",
    "Multiply": "product",
    "Average": "average",
    "Maximum": "max",
}
_DIVIDING = "dividing is supported only by fixed numbers."


def _dense(site: Site) -> nn.Module:
    if len(site.shape) != 1:
        raise ZooError("a Dense layer on a whole picture is not supported. Use a 1x1 Conv2D in its place.")
    layer = nn.Linear(site.shape[0], site.config["units"], bias=site.config.get("use_bias", True))
    if site.arrays is not None:
        layer.weight.copy_(site.reordered(site.take(layer.in_features, layer.out_features)).T)
    site.order = None
    return windows.biased(site, layer)


def _batch_norm(site: Site) -> nn.Module:
    if site.axis() != 1 or site.config.get("mode", 0) != 0 or site.config.get("renorm"):
        raise ZooError("batch-norm is supported only over channels, with running statistics.")
    kind = nn.BatchNorm2d if len(site.shape) == 3 else nn.BatchNorm1d
    norm = kind(site.shape[0], eps=site.config["epsilon"], momentum=1 - site.config["momentum"])
    if site.arrays is not None:
        # Keras 1 calls the last `running_std`, but it is the variance too.
        stored = {"weight": "scale", "bias": "center", "running_mean": None, "running_var": None}
        for name, switch in stored.items():
            if switch is None or site.config.get(switch, True):
                getattr(norm, name).copy_(site.reordered(site.take(site.shape[0])))
    return norm


def _reshape(site: Site) -> nn.Module:
    count, rank = math.prod(site.shape), len(site.shape) + 1
    before = site.keras_axes(rank)
    if site.config.get("data_format") == "channels_first" and rank == 4:
        before = (before[0], *before[2:], before[1])
    target = torch.empty(count).reshape(site.config.get("target_shape", [-1])).shape
    if len(target) not in (1, 3):
        raise ZooError(f"the shape {tuple(target)} is neither a picture nor a row of numbers.")
    after = np.argsort(site.keras_axes(len(target) + 1)).tolist()
    order = np.arange(count).reshape(1, *(((1, *site.shape)[axis]) for axis in before[1:]))
    order = order.transpose(np.argsort(before)).ravel()
    in_order = bool((order == np.arange(count)).all())
    # Plain PyTorch modules wherever they will do, since width edits know how to pass through them.
    if len(target) == 1 and (in_order or site.feeds_dense):
        site.order = None if in_order else order
        return nn.Flatten()
    if rank == 2 and target[after[1] - 1] == count:
        return nn.Unflatten(1, (-1, 1, 1))
    return Reshape(before, target, after)


def _merge(site: Site) -> nn.Module:
    kind, constants = site.node.kind, site.config.get("constants")
    if kind == "Concatenate" and site.axis() != 1:
        raise ZooError("joining is supported only along the channels.")
    if constants:
        return _arithmetic(site, *constants)
    if kind == "Divide":
        raise ZooError(_DIVIDING)
    if len(site.node.inputs) < 2:
        raise ZooError("merging with branches inside the layer is not supported.")
    return Merge(_MERGES[kind])


def _arithmetic(site: Site, constant: operators.Constant) -> nn.Module:
    """A sum, difference, product or quotient with one fixed number, or one for each channel."""
    rank = len(site.shape) + 1
    value = np.array(constant, dtype=float, ndmin=rank)
    if value.shape[site.keras_axes(rank).index(1)] != value.size:
        raise ZooError("a fixed array is supported only if it has one value for each channel.")
    match site.node.kind, site.config.get("constant_first", False):
        case "Add", _:
            return _affine(site, 1.0, value)
        case "Multiply", _:
            return _affine(site, value, 0.0)
        case "Subtract", first:
            return _affine(site, -1.0, value) if first else _affine(site, 1.0, -value)
        case "Divide", False:
            return _affine(site, 1 / value, 0.0)
    raise ZooError(_DIVIDING)


def _affine(site: Site, scale: ArrayLike, offset: ArrayLike) -> nn.Module:
    scale, offset = np.asarray(scale), np.asarray(offset)
    if scale.size == offset.size == 1:
        return Affine(scale.item(), offset.item())
    return _per_channel(site, torch.tensor(scale), torch.tensor(offset))


def _rescaling(site: Site) -> nn.Module:
    scale, offset = (site.config.get(key, 0.0) for key in ("scale", "offset"))
    # An array, unlike a list, is written as a record.
    scale, offset = (x["config"]["value"] if isinstance(x, dict) else x for x in (scale, offset))
    if np.ndim(scale) == np.ndim(offset) == 0:
        return _affine(site, scale, offset)
    return _per_channel(site, torch.tensor(scale), torch.tensor(offset))


def _channels(site: Site) -> nn.Module:
    if site.axis() != 1:
        raise ZooError("indexing is supported only along the channels.")
    channels = range(site.shape[0])
    if "slice" in site.config:
        return PickChannels(channels[slice(*site.config["slice"])])
    return PickChannels([channels[index] for index in site.config["channels"]])


def _preprocess_input(site: Site) -> nn.Module:
    mean, std = (255 * np.array(values) for values in PREPROCESSING[site.config["mode"]])
    is_uniform = site.config["mode"] in ("-1..1", "0..255")
    scaling = _affine(site, *(x[:1] if is_uniform else x for x in (1 / std, -mean / std)))
    return (
        nn.Sequential(OrderedDict(scaling=scaling, to_bgr=PickChannels(BGR)))
        if site.config["mode"] == "caffe"
        else scaling
    )


def _normalization(site: Site) -> nn.Module:
    axes = np.atleast_1d(site.config.get("axis") or [])
    if len(axes) > 1 or (len(axes) and site.axis() != 1):
        raise ZooError("Normalization is supported only for each channel, or for all values alike.")
    shape = site.shape[: len(axes)]
    if site.config.get("mean") is not None:
        mean, variance = torch.tensor(site.config["mean"]), torch.tensor(site.config["variance"])
    elif site.arrays is not None:
        mean, variance, _count = site.take(*shape), site.take(*shape), site.take()
    else:
        mean, variance = torch.tensor(0.0), torch.tensor(1.0)
    deviation = variance.sqrt().clamp(min=1e-7)
    if site.config.get("invert"):
        return _per_channel(site, deviation, mean)
    scale = 1 / deviation
    return _per_channel(site, scale, -mean * scale)


def _per_channel(site: Site, scale: Tensor, offset: Tensor) -> nn.Module:
    shape = (site.shape[0], *(1,) * (len(site.shape) - 1))
    scale, offset = (x.float().flatten().expand(shape[0]).reshape(shape).clone() for x in (scale, offset))
    return ChannelAffine(scale, offset)


CONVERTERS: dict[str, Callable[[Site], nn.Module]] = {
    "Conv2D": windows.convolution,
    "DepthwiseConv2D": windows.depthwise,
    "SeparableConv2D": windows.separable,
    "MaxPooling2D": windows.pooling,
    "AveragePooling2D": windows.pooling,
    "GlobalMaxPooling2D": windows.global_pooling,
    "GlobalAveragePooling2D": windows.global_pooling,
    "ZeroPadding2D": windows.border,
    "Cropping2D": windows.border,
    "Resizing": resampling.resizing,
    "CenterCrop": resampling.center_crop,
    "RandomCrop": resampling.random_crop,
    operators.CHANNELS: _channels,
    operators.PREPROCESS: _preprocess_input,
    "Dense": _dense,
    "BatchNormalization": _batch_norm,
    "Flatten": _reshape,
    "Reshape": _reshape,
    "Rescaling": _rescaling,
    "Normalization": _normalization,
    "Activation": lambda site: activations.activation(site) or nn.Identity(),
    "Softmax": lambda site: activations.softmax(site) or nn.Identity(),
    "ReLU": activations.relu,
    "LeakyReLU": activations.leaky_relu,
    "ELU": lambda site: nn.ELU(site.config["alpha"]),
    "Dropout": lambda site: nn.Dropout(site.config["rate"]),
    "SpatialDropout2D": lambda site: nn.Dropout2d(site.config["rate"]),
    **dict.fromkeys([*_MERGES, "Divide"], _merge),
    **dict.fromkeys(["Identity", *TRAINING_NOISE], lambda site: nn.Identity()),
}
