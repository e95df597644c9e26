"""Gradients of depthwise convolutions, as convolutions themselves.

On a CPU, oneDNN has no fast kernel for the weights' gradient past 3×3, nor for a strided layer's input gradient in
bfloat16. Those two took most of a step of MobileNetV3.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight
from torch.overrides import TorchFunctionMode


class FastDepthwiseMode(TorchFunctionMode):
    """Inside this mode, depthwise convolutions give the same values and gradients as ever, sooner."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # `nn.Conv2d` gives all seven arguments by position.
        if func is not torch.conv2d or len(args) != 7 or not _is_slow(*args):
            return func(*args, **kwargs or {})
        values, weight, bias, stride, *_ = args
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else values.dtype
        result = _Depthwise.apply(values.to(dtype), weight.to(dtype), stride[0])
        return result if bias is None else result + bias.to(dtype)[:, None, None]


def _is_slow(
    values: Tensor, weight: Tensor, _bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> bool:
    side = weight.shape[2]
    return (
        values.is_cpu
        and values.dim() == 4
        and weight.shape == (groups, 1, side, side)
        and groups > 1
        and side % 2 == 1
        and (padding, dilation) == ((side // 2,) * 2, (1, 1))
        and (stride == (2, 2) or (stride == (1, 1) and side > 3))
    )


class _Depthwise(torch.autograd.Function):
    """With a square kernel of odd size, and half of that as padding."""

    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(values, weight)
        context.stride = stride
        return functional.conv2d(values, weight, None, stride, weight.shape[2] // 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (values, weight), stride = context.saved_tensors, context.stride
        of_values, of_weight, _ = context.needs_input_grad
        return (
            _input_gradient(gradient, values, weight, stride) if of_values else None,
            _weight_gradient(gradient, values, weight, stride) if of_weight else None,
            None,
        )


def _input_gradient(gradient: Tensor, values: Tensor, weight: Tensor, stride: int) -> Tensor:
    """The gradient, with zeros where the stride skipped, under the kernel turned half round."""
    if stride > 1:
        spread = torch.zeros_like(values)
        spread[:, :, ::stride, ::stride] = gradient
        gradient = spread
    return functional.conv2d(gradient, weight.flip(2, 3), None, 1, weight.shape[2] // 2, 1, len(weight))


def _weight_gradient(gradient: Tensor, values: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Each sample's channel, with its own gradient as the kernel."""
    count, channels, height, width = values.shape
    side = weight.shape[2]
    if side <= 3:
        return conv2d_weight(values, weight.shape, gradient, stride, side // 2, 1, channels)
    planes = values.permute(2, 3, 0, 1).reshape(1, height, width, count * channels).permute(0, 3, 1, 2)
    kernels = gradient.reshape(count * channels, 1, *gradient.shape[2:])
    products = functional.conv2d(planes, kernels, None, 1, side // 2, stride, count * channels)
    return products[0, :, :side, :side].unflatten(0, (count, channels, 1)).sum(0)
