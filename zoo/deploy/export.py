"""Writes a classifier as one ONNX file, and checks that file against PyTorch."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, compose, helper
from PIL import Image
from torch import Tensor, nn

from zoo.data.geometry import Geometry
from zoo.data.samples import Sample
from zoo.deploy.contract import FEATURES, IR_VERSION, OUTPUTS
from zoo.deploy.convert import TOLERANCE, convert, difference
from zoo.deploy.predictor import Predictor
from zoo.deploy.resizing import FITTED, resizing_model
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
        return self.decision(*self.scorer(*boundary))


def write_onnx(path: Path, classifier: Classifier, decision: Decision, features: Features) -> None:
    """Join resizing, the frozen body and the trained top. The body may be converted already."""
    body = features.exported
    scorer = Scorer(features.split.trainable, classifier.network.output_layer)
    top = convert(
        _Top(scorer, decision), [torch.from_numpy(part) for part in body.run(features.example)], "top"
    )
    geometry = classifier.preprocessing.geometry
    first = resizing_model(geometry).graph if geometry else _table_input(len(classifier.columns))

    graph = compose.merge_graphs(first, body.model.graph, [(FITTED, "body_input_0")])
    last = compose.add_prefix_graph(top.model.graph, "top/")
    joints = [(given.name.replace("top/top_input", "body_output"), given.name) for given in last.input]
    graph = compose.merge_graphs(graph, last, joints, name="classifier")
    del graph.output[:]
    shapes: list[list[str | int]] = [["batch", len(classifier.classes)], ["batch"], ["batch", decision.width]]
    for name, inner, shape in zip(OUTPUTS, last.output, shapes, strict=True):
        graph.node.append(helper.make_node("Identity", [inner.name], [name], name))
        kind = TensorProto.BOOL if name == "unknown" else TensorProto.FLOAT
        graph.output.append(helper.make_tensor_value_info(name, kind, shape))
    _strip_provenance(graph)

    opsets = {opset.domain: opset for part in (body, top) for opset in part.model.opset_import}
    model = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=list(opsets.values()),
        producer_name="zoograft",
        producer_version=version("zoograft"),
    )
    helper.set_model_props(model, classifier.metadata.as_properties())
    path.write_bytes(model.SerializeToString())


def _table_input(width: int) -> onnx.GraphProto:
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
        for name in (FEATURES, FITTED)
    ]
    return helper.make_graph(
        [helper.make_node("Identity", [FEATURES], [FITTED])], "table", ends[:1], ends[1:]
    )


def _strip_provenance(graph: onnx.GraphProto) -> None:
    """Exporters note the stack trace of each node, which holds local paths and the user's name."""
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("doc_string")
        item.ClearField("metadata_props")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip_provenance(attribute.g)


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
        batch = inputs = np.stack([np.asarray(sample.source, np.float32) for sample in chosen])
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
