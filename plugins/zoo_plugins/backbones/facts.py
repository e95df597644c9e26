"""What is known of published weights without loading their library."""

import re

RANDOM = "none"
SAVED = "saved"
"""Stands in a model folder for the local file that the weights first came from."""
NO_WEIGHTS = "no pretrained weights"
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5", ".json")
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".pth.tar")


def on_imagenet(licence: str) -> str:
    """The licence of weights that ImageNet's own terms may reach."""
    return f"{licence}, with ImageNet's non-commercial terms"


def dinov2_size(name: str) -> int:
    """A practical side in pixels. The weights were published at 518, which costs ten times as much."""
    return 168 if "small" in name else 224


def fine_tune_rate(name: str, *, batch_norm: bool) -> float:
    """An AdamW rate that moves pretrained weights without wiping out what they know."""
    if "dinov" in name:
        return 5e-5
    # Batch-norm makes a layer's output blind to the scale of its weights, so it takes larger steps.
    if batch_norm:
        return 1.5e-3 if re.search("mobilenet|efficientnet", name) else 5e-4
    return 1e-4


def layer_decay(*, batch_norm: bool) -> float:
    """The first layer's share of that rate."""
    return 1.0 if batch_norm else 0.1
