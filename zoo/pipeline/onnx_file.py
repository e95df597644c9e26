"""Turns a trained network and its decision into one ONNX file, and checks that file against PyTorch."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.exporting.convert import TOLERANCE, convert, difference
from zoo.exporting.joining import join
from zoo.fit.fitting import Trained
from zoo.fit.networks import facts_of
from zoo.fit.scorer import Scorer
from zoo.inputs.protocol import Input
from zoo.progress import status
from zoo.runtime.metadata import Metadata
from zoo.runtime.model_file import ModelFile
from zoo.runtime.sessions import open_session, run_session
from zoo.tasks.task import Decision

_CHECKED_SAMPLES = 3
_GREY_LEVELS = 2
"""How far the file's resizing may be from Pillow's: a level of rounding in each of the two passes."""


class Exported(NamedTuple):
    content: bytes
    file: ModelFile
    """Open on the CPU."""
    parity: float
    """The largest difference between the file's first output and PyTorch's, as a share of its largest value."""


class _Top(nn.Module):
    """From the frozen boundary to the file's outputs."""

    def __init__(self, scorer: Scorer, decision: Decision) -> None:
        super().__init__()
        self.scorer, self.decision = scorer, decision

    def forward(self, *boundary: Tensor) -> tuple[Tensor, ...]:
        outputs, embedding, *midway = self.scorer(*boundary)
        return *self.decision(outputs, embedding, boundary[0], *midway), embedding


def export_onnx(trained: Trained, decision: Decision) -> Exported:
    """Join the input graph, the frozen body and the trained top. A file that disagrees with PyTorch is an error."""
    status("Exporting to ONNX, and checking the file against PyTorch.")
    body, candidate, boundary = trained.body, trained.candidate, trained.body.boundary_example()
    top = convert(_Top(_scorer(trained, body.cut.trainable), decision), boundary, "top")
    interpreter, licence = candidate.task.interpreter, facts_of(trained.network).licence
    metadata = Metadata(
        interpreter.name, interpreter.labels, body.preprocessing.input, candidate.backbone, licence
    )
    outputs = dict(zip((*decision.output_names, "embedding"), top.run(*boundary), strict=True))
    sources = {given.name: given.name.replace("top_input", "body_output") for given in top.model.graph.input}
    content = join(metadata, body.onnx.model, top.model, outputs, sources=sources).SerializeToString()
    file = ModelFile(content, "cpu")
    return Exported(content, file, _parity(file, trained, decision))


def _scorer(trained: Trained, part: nn.Module | None = None) -> Scorer:
    return Scorer(trained.network, part, midway=trained.evidence.atypical is not None)


@torch.no_grad()
def _parity(file: ModelFile, trained: Trained, decision: Decision) -> float:
    """Give real samples to the file, alone and in one batch, and to the whole network in PyTorch."""
    samples, model_input = trained.candidate.splits.train, file.metadata.input
    batch, loaded = model_input.parity_batch(
        [samples[i] for i in np.linspace(0, len(samples) - 1, _CHECKED_SAMPLES, dtype=int)]
    )
    inputs = trained.body.preprocessing(torch.from_numpy(_resized(model_input, batch, loaded)))
    outputs, embedding, *midway = _scorer(trained).eval()(inputs.clone())
    expected = (*decision(outputs, embedding, inputs, *midway), embedding)
    worst = 0.0
    for count in (len(batch), 1):
        actual = file.run(batch[:count])
        gaps = {
            name: difference(actual[name], own[:count]) for name, own in zip(actual, expected, strict=True)
        }
        for name, gap in gaps.items():
            if gap > TOLERANCE:
                raise ZooError(
                    f"The exported file disagrees with PyTorch: in a batch of {count}, `{name}` is off by "
                    f"{gap:.2g} of its size. No model was written. Use another backbone or layer."
                )
        worst = max(worst, gaps[decision.output_names[0]])
    return worst


def _resized(model_input: Input, batch: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """What the file's input graph makes of a batch. It must be what training made of the same samples."""
    if (input_graph := model_input.input_graph()) is None:
        return batch
    (resized,) = run_session(open_session(input_graph.SerializeToString(), "cpu"), model_input.name, batch)
    gap = np.abs(resized.astype(int) - expected).max()
    if gap > _GREY_LEVELS:
        raise ZooError(
            f"The exported file's resizing is {gap} grey levels from Pillow's. No model was written."
        )
    return resized
