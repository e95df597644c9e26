"""Copies of single modules at other widths."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zoo.graph.modules import Affine, affine
from zoo.graph.structure import without_weights

_WIDTH_ATTRIBUTES = ("num_features", "num_channels", "num_parameters")
_START_AT_ONE = ("weight", "gamma", "scale", "running_var")


@dataclass(frozen=True, eq=False)
class Channels:
    """A new width along one axis."""

    count: int
    origins: Tensor | None = None
    """For each channel the old one whose weights it keeps, or -1 if it is new. None keeps nothing."""

    @classmethod
    def resized(cls, old: int, new: int, keep: bool) -> "Channels":
        """The first channels survive."""
        if not keep:
            return cls(new)
        places = torch.arange(new)
        return cls(new, places.where(places < old, -1))

    def repeated(self, times: int) -> "Channels":
        """The channels after each has become several neighbours, as in flattening a feature map."""
        if self.origins is None:
            return Channels(self.count * times)
        spread = self.origins[:, None] * times + torch.arange(times)
        return Channels(self.count * times, spread.clamp(min=-1).flatten())

    def take(self, tensor: Tensor, axis: int, filler: Tensor | float = 0.0) -> Tensor:
        """A tensor at the new width, with `filler` in the new channels."""
        shape = [*tensor.shape[:axis], self.count, *tensor.shape[axis + 1 :]]
        result = tensor.new_empty(shape)
        result[...] = filler
        if self.origins is not None:
            kept = (self.origins >= 0).nonzero()[:, 0]
            old = tensor.detach().index_select(axis, self.origins[kept].to(tensor.device))
            result.index_copy_(axis, kept.to(tensor.device), old)
        return result


def widths(layer: Affine) -> tuple[int, int]:
    """A layer's numbers of inputs and outputs."""
    return layer.weight.shape[1] * getattr(layer, "groups", 1), layer.weight.shape[0]


def weight_count(layer: Affine, inputs: int, outputs: int) -> int:
    """How many weights a layer would have at these widths, its bias aside."""
    old_inputs, old_outputs = widths(layer)
    if is_depthwise(layer):
        return layer.weight.numel() * inputs // old_inputs
    return layer.weight.numel() * inputs * outputs // (old_inputs * old_outputs)


def channel_axis(layer: Affine) -> int:
    return -1 if isinstance(layer, nn.Linear) else 1


def is_depthwise(layer: Affine) -> bool:
    return getattr(layer, "groups", 1) > 1 and layer.weight.shape[1] == 1


def resize_affine(part: nn.Module, inputs: Channels | None, outputs: Channels | None) -> nn.Module:
    """A convolution or dense vertex at new widths. New weights are zero until `build` draws them."""
    part = without_weights(part)
    layer = affine(part)
    assert layer is not None
    old_inputs, old_outputs = widths(layer)
    groups = getattr(layer, "groups", 1)
    if not isinstance(layer.weight, nn.Parameter):
        raise ValueError("its weight is computed from other parameters")
    if inputs and is_depthwise(layer):
        groups = inputs.count
    elif inputs:
        if inputs.count % groups or (groups > 1 and inputs.origins is not None):
            raise ValueError(f"it splits its {old_inputs} inputs into {groups} groups")
        layer.weight = nn.Parameter(Channels(inputs.count // groups, inputs.origins).take(layer.weight, 1))
    if outputs:
        if outputs.count % groups or (groups > 1 and outputs.origins is not None and not is_depthwise(layer)):
            raise ValueError(f"it splits its {old_outputs} outputs into {groups} groups")
        for name, parameter in list(layer.named_parameters(recurse=False)):
            # Beside the weight and the bias, a weight-standardised convolution has a gain.
            if parameter.shape[:1] == (old_outputs,):
                setattr(layer, name, nn.Parameter(outputs.take(parameter, 0, float(name == "gain"))))
    if isinstance(layer, nn.Linear):
        layer.in_features, layer.out_features = widths(layer)
    else:
        layer.groups = groups
        layer.in_channels, layer.out_channels = widths(layer)
    return part


def is_per_channel(part: object, width: int) -> bool:
    """Whether a module, like a norm or a layer scale, has settings and weights for each channel alone."""
    if not isinstance(part, nn.Module) or affine(part):
        return False
    sized = [tensor for tensor in (*part.parameters(), *part.buffers()) if tensor.numel() > 1 or width == 1]
    named = [getattr(part, name, None) for name in (*_WIDTH_ATTRIBUTES, "normalized_shape")]
    if any(tensor.numel() != width or max(tensor.shape, default=1) != width for tensor in sized):
        return False
    return bool(sized) or width in named or (width,) in named


def resize_per_channel(part: nn.Module, width: int, channels: Channels) -> nn.Module:
    """Such a module at a new width. New channels pass their values on unchanged."""
    part = without_weights(part)
    for module in part.modules():
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            if tensor.ndim and tensor.numel() == width:
                start = module.init if isinstance(module, nn.PReLU) else float(name in _START_AT_ONE)
                resized = channels.take(tensor, tensor.shape.index(width), start)
                setattr(module, name, nn.Parameter(resized) if isinstance(tensor, nn.Parameter) else resized)
        for name in _WIDTH_ATTRIBUTES:
            if getattr(module, name, None) == width:
                setattr(module, name, channels.count)
        if getattr(module, "normalized_shape", None) == (width,):
            module.normalized_shape = (channels.count,)  # type: ignore[assignment]
    return part
