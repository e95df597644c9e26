"""What plugins hand to the library.

A hook returns specs: light records with a name, an options class and a factory. Listing them must not
import torch, so a factory that needs it imports it when called, or is wrapped in `lazy`.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from pydantic import PositiveFloat, PositiveInt

from zoo.options import Choice, Options

if TYPE_CHECKING:
    from torch import Tensor, nn

    from zoo.data.pictures.geometry import Geometry
    from zoo.data.samples import Dataset


IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def lazy(target: str) -> Callable[..., Any]:
    """A factory that imports `"package.module:name"` on its first call."""
    return lambda *args: pkgutil.resolve_name(target)(*args)


@dataclass(frozen=True)
class BackboneRequest:
    """What a backbone's factory is asked for."""

    input_shape: tuple[int, ...] | None = None
    """`(3, height, width)`, or `(features,)` for a table. None asks for the backbone's own."""
    weights: bool = True
    """False when a model folder is about to supply the weights: download nothing and read no file."""


@dataclass(frozen=True, kw_only=True)
class Backbone:
    """A network and the facts that belong to its weights."""

    module: nn.Module
    input_shape: tuple[int, ...]
    """One input, without the batch: `(3, height, width)`, or `(features,)` for a table."""
    classifier: str | None = None
    """The module path of the layer that a head replaces. None if the module ends in its features."""
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    """With `std`, the normalisation that the weights expect, for RGB values from 0 to 1."""
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    preprocess: tuple[Choice, ...] = ()
    """Preprocessors that the weights expect. They come first, unless the recipe names one that normalises."""
    preprocess_state: Mapping[str, Tensor] = field(default_factory=dict, repr=False)
    """What those preprocessors have been fitted to, by position and name, as in "0.mean"."""
    pretrained: bool = True
    """Pretrained backbones are frozen by default; others are trained from scratch."""
    licence: str = "unknown"
    fine_tune_rate: float | None = None
    """An AdamW learning rate that suits these weights. None leaves the choice to the library."""
    layer_decay: float = 1.0
    """The share of that rate which suits the first layer."""
    choice: Choice | None = None
    """A name and options that rebuild the architecture with no outside file. The registry fills it in
    with what was asked for, so only a backbone that is read from a file needs to set it."""
    origin: tuple[Path, Tensor] | None = field(default=None, repr=False)
    """`zoo.load` sets it: the model folder, and the weights of its output layer."""


@runtime_checkable
class OwnLoss(Protocol):
    """A head that is trained on a loss of its own, in place of cross-entropy."""

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The batch's mean loss."""


@runtime_checkable
class Reshaper(Protocol):
    """A preprocessor of the first stage, which says how a picture is brought to the network's size."""

    def adjust(self, geometry: Geometry) -> Geometry: ...


@runtime_checkable
class Fitted(Protocol):
    """A preprocessor of the second stage that learns from the training data."""

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Keep what is learnt in buffers, so that it is saved and exported."""


@dataclass(frozen=True)
class PluginSpec:
    name: str
    factory: Callable[..., Any]
    summary: str = field(default="", kw_only=True)
    options: type[Options] = field(default=Options, kw_only=True)


class Rung(Options):
    """One way to train a backbone, for the search to try. The keys are a recipe's."""

    size: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None
    depths: PositiveInt | None = None
    freeze: str | None = None
    epochs: PositiveInt | None = None
    cost: PositiveFloat = 1
    """About how many times as long it takes as a frozen DINOv2-S at 168 px. Cheaper rungs are tried first."""


@dataclass(frozen=True)
class BackboneSpec(PluginSpec):
    factory: Callable[[Any, BackboneRequest], Backbone]
    """Called with the options and the request."""
    size: int | None = None
    """The default side in pixels, for listing."""
    licence: str = "unknown"
    megabytes: float | None = field(default=None, kw_only=True)
    """Of its float32 weights, without a classifier."""
    gmacs: float | None = field(default=None, kw_only=True)
    """Billions of multiplications for one picture of `size`. With these two, a search with limits spares a download."""
    rungs: Sequence[Rung] = field(default=(), kw_only=True)
    """The ways in which it takes part in a search that has a budget."""


@dataclass(frozen=True)
class BackboneFamily:
    """Backbones that are too many to list without importing their library, or that are named by a path."""

    name: str
    find: Callable[[str], BackboneSpec | None]
    """The member of this name, or None."""
    members: Callable[[], Iterable[BackboneSpec]] = tuple
    summary: str = ""


@dataclass(frozen=True)
class HeadSpec(PluginSpec):
    factory: Callable[[Any, int, int], nn.Module]
    """Called with the options, the number of features and the number of classes. The module gives logits."""


@dataclass(frozen=True)
class DatasetSpec(PluginSpec):
    factory: Callable[[Any, Path | None], Dataset]
    """Called with the options and the user's path, if there is one."""
    accepts: Callable[[Path], bool] | None = None
    """Whether this plugin reads a path that was given with no dataset's name."""
    classes: int | None = field(default=None, kw_only=True)
    """The number of classes, if it is always the same. `zoo summary` then needs no download."""
    general: bool = field(default=False, kw_only=True)
    """Whether it accepts nearly any folder or file of its kind, and so can't tell that one is meant for it."""


@dataclass(frozen=True)
class PreprocessorSpec(PluginSpec):
    factory: Callable[[Any, Backbone], Reshaper | nn.Module]
    """Called with the options and the backbone. A module takes float32 `[batch, 3, height, width]`, RGB from
    0 to 1 if it comes first, or a table's `[batch, features]`."""
    normalises: bool = False
    """True if it takes the place of the backbone's own normalisation, which otherwise comes last."""


@dataclass(frozen=True)
class RecipeSpec:
    name: str
    path: Path
    summary: str = ""
