"""The ways in which Keras models have their pictures' values prepared, before the model or inside it."""

import numpy as np

from zoo.protocols import IMAGENET_MEAN, IMAGENET_STD
from zoo_plugins.backbones.keras import operators, resampling
from zoo_plugins.backbones.keras.architecture import KerasGraph, Node

Triple = tuple[float, float, float]
PREPROCESSING: dict[str, tuple[Triple, Triple]] = {
    "0..1": ((0.0,) * 3, (1.0,) * 3),
    "0..255": ((0.0,) * 3, (1 / 255,) * 3),
    "-1..1": ((0.5,) * 3, (0.5,) * 3),
    "caffe": ((123.68 / 255, 116.779 / 255, 103.939 / 255), (1 / 255,) * 3),
    "torch": (IMAGENET_MEAN, IMAGENET_STD),
}
"""The mean and deviation for RGB from 0 to 1. Caffe's channels are then reversed."""
BGR = (2, 1, 0)

TRAINING_NOISE = (
    *("AlphaDropout", "GaussianDropout", "GaussianNoise", "ActivityRegularization"),
    *("AugMix", "CutMix", "MixUp", "Mosaic", "RandAugment", "Solarization"),
    *(f"Random{name}" for name in ("Flip", "Rotation", "Translation", "Zoom", "Shear", "Height", "Width")),
    *(
        f"Random{name}"
        for name in ("Perspective", "ElasticTransform", "Erasing", "GaussianBlur", "Sharpness")
    ),
    *(f"Random{name}" for name in ("Brightness", "Contrast", "Hue", "Saturation", "Grayscale", "Invert")),
    *(f"Random{name}" for name in ("ColorDegeneration", "ColorJitter", "Posterization")),
)
"""Layers that do nothing to a trained model's answers."""


def scaling_layer(graph: KerasGraph) -> str | None:
    """The model's first layer that changes values, if it is plainly made for values from 0 to 255."""
    keeping = ("Identity", operators.CHANNELS, *resampling.KINDS, *TRAINING_NOISE)
    changing = (n for n in graph.walk() if n.kind not in keeping and n.config.get("mode") != "0..255")
    first = next(changing, None)
    return first.name if first and _takes_bytes(first) else None


def _takes_bytes(node: Node) -> bool:
    if node.kind == operators.PREPROCESS:
        return True
    values = np.ravel(node.config.get("constants") or node.config.get("scale", np.nan)).astype(float)
    if node.kind in ("Add", "Subtract"):
        means = np.sort(PREPROCESSING["caffe"][0]) * 255 * (1 if node.kind == "Subtract" else -1)
        return len(values) == 3 and np.allclose(np.sort(values), np.sort(means), atol=0.5)
    ranges = {"Divide": (127, 256), "Multiply": (1 / 256, 1 / 127), "Rescaling": (1 / 256, 1 / 127)}
    low, high = ranges.get(node.kind, (np.inf, np.inf))
    return bool(((low <= values) & (values <= high)).all())


def resized_to(graph: KerasGraph) -> tuple[int, int] | None:
    """The height and width to which the model first brings its pictures, if it does."""
    first = next((node for node in graph.walk() if node.kind in resampling.KINDS), None)
    return None if first is None else (first.config["height"], first.config["width"])
