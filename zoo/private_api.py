"""Every use of a name that PyTorch or Pillow keeps private. Each has a test, which shows when a release moves it.

Running a model needs Pillow alone, so torch is imported where it is used.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL import Image, ImageFile
    from torch import Tensor, nn

_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257


def cpu_has_bfloat16() -> bool:
    """Whether the processor has the instructions for all that training does in bfloat16."""
    import torch

    # On x86, oneDNN also says yes to AVX-512 without the bfloat16 instructions, and to AVX2 with VNNI-2, as in Lunar
    # Lake and Arrow Lake, where convolutions have no backward pass.
    partly = torch.cpu._is_avx2_supported() and not torch.cpu._is_avx512_bf16_supported()
    return (
        torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported() and not partly
    )


@contextmanager
def no_onnx_log() -> Iterator[None]:
    """When it fails, the tracing exporter prints the whole graph: it turns its log on, whatever it is told."""
    import torch

    native: Any = torch._C
    switch, native._jit_set_onnx_log_enabled = native._jit_set_onnx_log_enabled, lambda _is_on: None
    switch(False)
    try:
        yield
    finally:
        native._jit_set_onnx_log_enabled = switch


def layer_bases() -> tuple[type[nn.Module], type[nn.Module]]:
    """The base of all convolutions, and that of all batch and instance norms."""
    from torch import nn

    return nn.modules.conv._ConvNd, nn.modules.batchnorm._NormBase


def members(module: nn.Module) -> dict[str, dict[str, Any]]:
    """The dictionaries that hold a module's members. Unlike attributes, they take any name."""
    return {"modules": module._modules, "parameters": module._parameters, "buffers": module._buffers}


def submodules(module: nn.Module) -> dict[str, Any]:
    return module._modules


def exclude_from_state(module: nn.Module, buffer: str) -> None:
    module._non_persistent_buffers_set.add(buffer)


def forward_hooks(module: nn.Module) -> list[list[Any]]:
    """The hooks that run before a module's forward pass, and those that run after it."""
    from torch.nn.modules import module as shared

    return [
        [*shared._global_forward_pre_hooks.values(), *module._forward_pre_hooks.values()],
        [*shared._global_forward_hooks.values(), *module._forward_hooks.values()],
    ]


def with_version_of(module: nn.Module, state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """A state that has the top module's version, without which some layers refuse it, and no version for the rest."""
    versioned: Any = OrderedDict(state)
    versioned._metadata = {"": getattr(module.state_dict(), "_metadata", {}).get("", {})}
    return versioned


_is_unlimited = ContextVar("is_unlimited", default=False)


@contextmanager
def no_pixel_limit() -> Iterator[None]:
    """Lift Pillow's limit on size for this thread alone. Its public setting would lift it for the whole program."""
    _make_limit_liftable()
    token = _is_unlimited.set(True)
    try:
        yield
    finally:
        _is_unlimited.reset(token)


@cache
def _make_limit_liftable() -> None:
    from PIL import Image

    module: Any = Image
    check = module._decompression_bomb_check
    module._decompression_bomb_check = lambda *args, **named: (
        None if _is_unlimited.get() else check(*args, **named)
    )


def load_pixels(image: Image.Image) -> None:
    """Decode a picture whatever its size, and refuse one that is cut off, whatever Pillow's global settings are."""
    from PIL import Image

    if tags := getattr(image, "tag_v2", None):
        # The TIFF reader applies Pillow's limit on size, unless it is given memory to decode into.
        image.im = Image.new(image.mode, (tags[_TIFF_WIDTH], tags[_TIFF_HEIGHT]), None).im
    image.load()
    if getattr(image, "_ended", False):
        raise OSError("image file is truncated")


def png_layout(image: ImageFile.ImageFile) -> str:
    """How a PNG file that is not yet loaded lays out a pixel, such as "RGB;16B". Empty for other files."""
    return str(image.tile[0].args) if image.format == "PNG" and image.tile else ""
