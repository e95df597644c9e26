"""The options that the built-in backbones take."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from zoo.options import Options


class WeightsOptions(Options):
    weights: str | None = None
    """A local file or folder, or "none" for random weights. By default the published ones."""
    prefix: str | None = None
    """Where the network lies in a checkpoint that holds several, as in "state_dict.teacher"."""
    classes: NonNegativeInt | None = None
    """The classifier's width, where there are no weights to tell it."""


class TimmOptions(WeightsOptions):
    config: str | None = None
    """The text of a timm `config.json`, for weights that differ from the published ones."""


class Dinov2Options(TimmOptions):
    pooling: Literal["class+mean", "class", "mean"] = "class+mean"
    """The features: the class token, the mean of the patch tokens, or both side by side."""


class TorchvisionOptions(WeightsOptions):
    tag: str = "DEFAULT"
    """Which of torchvision's weights, such as "IMAGENET1K_V1"."""


class FastOptions(Options):
    width: PositiveInt = 32
    """The first convolution's channels. Later ones have two and four times as many."""


class KerasOptions(Options):
    preprocessing: Literal["0..1", "0..255", "-1..1", "caffe", "torch"] | None = None
    """What the model was trained on. It is needed unless the model scales its pictures itself."""
    backend: Literal["tensorflow", "theano", "torch"] | None = None
    """What the model was trained with, where the file leaves that open."""
    weights: str | None = None
    """The HDF5 file that goes with a JSON architecture, or "none" for random weights."""
    architecture: str | None = None
    """Written into a model folder, so that it opens without the Keras file."""
