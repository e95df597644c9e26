"""Writes a classifier as one ONNX file, and checks that file against PyTorch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from zoo.data.geometry import Geometry
from zoo.data.samples import Sample
from zoo.deploy.convert import TOLERANCE, check_size, convert, difference
from zoo.deploy.joining import join
from zoo.deploy.predictor import Predictor
from zoo.deploy.resizing import resizing_model
from zoo.deploy.runtime import open_session
from zoo.errors import ZooError
from zoo.training.classifier import Classifier, Scorer
from zoo.training.decision import Decision
from zoo.training.features import Features

CHECKED_SAMPLES = 3
_GREY_LEVELS = 2
"""How far the file's resizing may be from Pillow's: a level of rounding in each of the two passes."""


class _Top(nn.Module):
    """From the frozen boundary to the file's outputs."""

    def __init__(self, scorer: Scorer, decision: Decision) -> None:
        super().__init__()
        self.scorer, self.decision = scorer, decision

    def forward(self, *boundary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.decision(*self.scorer(*boundary), boundary[0])


def check_exportable(classifier: Classifier, features: Features) -> None:
    """Convert the untrained network, so that a layer that ONNX lacks is found before the training and not after."""
    check_size(classifier.network)
    boundary = _boundary(features)
    if features.split.linear is None:
        convert(
            Scorer(features.split.trainable, classifier.network.output_layer), boundary, "top", exact=False
        )


def _boundary(features: Features) -> list[Tensor]:
    return [torch.from_numpy(part) for part in features.exported.run(features.example)]


def write_onnx(path: Path, classifier: Classifier, decision: Decision, features: Features) -> None:
    """Join resizing, the frozen body and the trained top. The body may be converted already."""
    body = features.exported
    scorer = Scorer(features.split.trainable, classifier.network.output_layer)
    top = convert(_Top(scorer, decision), _boundary(features), "top")
    sources = {given.name: given.name.replace("top_input", "body_output") for given in top.model.graph.input}
    model = join(classifier.metadata, body.model, top.model, decision.width, sources=sources)
    path.write_bytes(model.SerializeToString())


def check_parity(
    predictor: Predictor, classifier: Classifier, decision: Decision, samples: Sequence[Sample]
) -> float:
    """Give real samples to the file, alone and in one batch, and to PyTorch.

    Returns the largest difference between probabilities, and raises an error if any output disagrees.
    """
    chosen = [samples[index] for index in np.linspace(0, len(samples) - 1, CHECKED_SAMPLES, dtype=int)]
    if geometry := classifier.preprocessing.geometry:
        batch, inputs = _pictures(chosen, geometry)
    else:
        batch = inputs = next(classifier.preprocessing.read(chosen, len(chosen))).numpy()
    expected = classifier.answer(torch.from_numpy(inputs), decision)
    worst = 0.0
    for count in (len(batch), 1):
        probabilities, unknown, embedding = predictor.run(batch[:count])
        wanted = [output[:count] for output in expected]
        gaps = {
            "probabilities": difference(probabilities, wanted[0]),
            "embedding": difference(embedding, wanted[2]),
        }
        gaps["unknown"] = difference(unknown, wanted[1])
        for name, gap in gaps.items():
            if gap > TOLERANCE:
                raise ZooError(
                    f"The exported file disagrees with PyTorch: in a batch of {count}, `{name}` is off by "
                    f"{gap:.2g} of its size. No model was written. Use another backbone or layer."
                )
        worst = max(worst, gaps["probabilities"])
    return worst


def _pictures(samples: Sequence[Sample], geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Pictures at one size that is not the network's, and what the file's resizing makes of them."""
    size = (geometry.width * 2 + 1, geometry.height * 3 // 2)
    pictures = [geometry.read(sample.source).resize(size, Image.Resampling.BICUBIC) for sample in samples]
    batch = np.stack([np.asarray(picture) for picture in pictures])
    session = open_session(resizing_model(geometry).SerializeToString(), "cpu")
    fitted = session.run(None, {session.get_inputs()[0].name: batch})[0]
    gap = np.abs(fitted.astype(int) - np.stack([geometry.apply(picture) for picture in pictures])).max()
    if gap > _GREY_LEVELS:
        raise ZooError(
            f"The exported file's resizing is {gap} grey levels from Pillow's. No model was written."
        )
    return batch, fitted
