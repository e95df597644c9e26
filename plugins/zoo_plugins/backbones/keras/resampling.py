"""Resizing and cropping. Each is two fixed matrices, one for each axis, so every method can be exported."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from zoo.errors import UsageError, ZooError
from zoo.graph import limits
from zoo_plugins.backbones.keras.modules import Resample
from zoo_plugins.backbones.keras.site import Site

Floats = NDArray[np.float64]
KINDS = ("Resizing", "CenterCrop", "RandomCrop")


def _cubic(b: float, c: float, x: Floats) -> Floats:
    """Mitchell and Netravali's family. Keys's kernel with the parameter `-c` is the member with `b = 0`."""
    near = (12 - 9 * b - 6 * c) * x**3 + (12 * b + 6 * c - 18) * x**2 + 6 - 2 * b
    far = -(b + 6 * c) * x**3 + (6 * b + 30 * c) * x**2 - (12 * b + 48 * c) * x + 8 * b + 24 * c
    return np.select([x < 1, x < 2], [near, far]) / 6


_KERNELS: dict[str, Callable[[Floats], Floats]] = {
    "bilinear": lambda x: np.maximum(1 - x, 0),
    "bicubic": partial(_cubic, 0, 0.5),
    "mitchellcubic": partial(_cubic, 1 / 3, 1 / 3),
    "lanczos3": lambda x: np.sinc(x) * np.sinc(x / 3) * (x < 3),
    "lanczos5": lambda x: np.sinc(x) * np.sinc(x / 5) * (x < 5),
    "gaussian": lambda x: np.exp(-2 * x**2) * (x < 1.5),
}
"""Each gives a pixel's weight from its distance."""


def resizing(site: Site) -> nn.Module:
    return _resample(site, crop=site.config.get("crop_to_aspect_ratio", False))


def center_crop(site: Site) -> nn.Module:
    rows, columns = (side - wanted for side, wanted in zip(site.shape[1:], _target(site), strict=True))
    if min(rows, columns) < 0:
        return _resample(site, crop=True)
    return nn.ZeroPad2d((-(columns // 2), columns // 2 - columns, -(rows // 2), rows // 2 - rows))


def random_crop(site: Site) -> nn.Module:
    """From Keras 3.8 on, it does nothing outside training."""
    is_idle = site.architecture.generation > 2 and (site.architecture.version or (3, 8)) >= (3, 8)
    return nn.Identity() if is_idle else _resample(site, crop=True)


def _target(site: Site) -> tuple[int, int]:
    limits.check_input((site.shape[0], site.config["height"], site.config["width"]))
    return site.config["height"], site.config["width"]


def _resample(site: Site, crop: bool) -> nn.Module:
    (_, height, width), target = site.shape, _target(site)
    if (height, width) == target and site.config.get("interpolation") not in ("gaussian", "mitchellcubic"):
        return nn.Identity()
    in_proportion = (width * target[0] // target[1], height * target[1] // target[0])
    matrices = []
    for side, wanted, fitting in zip((height, width), target, in_proportion, strict=True):
        start, length = 0, side
        if crop:
            length = max(min(side, fitting), 1)
            start = (side - length) // 2
        elif site.config.get("pad_to_aspect_ratio"):
            start = -(max(fitting - side, 0) // 2)
            length = side - 2 * start
        # Padding the matrix drops the pixels outside a crop, and cutting it drops those of a border.
        matrix = torch.from_numpy(_matrix(site, length, wanted)).float()
        matrices.append(functional.pad(matrix, (start, side - start - length)))
    is_padded = site.config.get("pad_to_aspect_ratio")
    return Resample(*matrices, fill=site.config.get("fill_value", 0.0) if is_padded else 0.0)


def _matrix(site: Site, length: int, wanted: int) -> Floats:
    """Each new pixel's weights for the old ones. Pixels' centres lie at halves, as in `tf.image.resize`."""
    method, antialias = site.config.get("interpolation", "bilinear"), site.config.get("antialias")
    limits.check_weights("Resizing", 8 * length * wanted)  # A few copies of it are made, in float64.
    # In float32, as in Keras, since the rounding decides where a centre lies on a kernel's edge.
    scale = np.float32(length / wanted) if method == "nearest" else 1 / np.float32(wanted / length)
    pixels = np.arange(length)
    centres = ((np.arange(wanted, dtype=np.float32)[:, None] + 0.5) * scale).astype(float)
    if method == "nearest":
        return (pixels == np.minimum(centres.astype(int), length - 1)).astype(float)
    if method == "area":
        weights = np.minimum(centres + scale / 2, pixels + 1) - np.maximum(centres - scale / 2, pixels)
        return np.maximum(weights, 0) / scale
    if method not in _KERNELS:
        raise ZooError(f"the interpolation {method!r} is not supported.")
    if method == "bicubic" and not antialias:
        if _runs_on_torch(site):  # It has a sharper kernel, and repeats the pixels at the edge.
            taps = np.arange(-2, length + 2)
            return _cubic(0, 0.75, np.abs(taps + 0.5 - centres)) @ (
                taps.clip(0, length - 1)[:, None] == pixels
            )
        centres = np.round(centres * 1024) / 1024  # TensorFlow reads its kernel from a table.
    weights = _KERNELS[method](np.abs(pixels + 0.5 - centres) / (max(scale, 1) if antialias else 1))
    return weights / weights.sum(1, keepdims=True)


def _runs_on_torch(site: Site) -> bool:
    architecture = site.architecture
    if architecture.backend is None and architecture.generation > 2 and site.arrays is not None:
        raise UsageError(
            "bicubic resizing differs between Keras's backends, and the file doesn't record its own. Set the "
            "option `backend` to torch, or to tensorflow, which JAX follows."
        )
    return architecture.backend == "torch"
