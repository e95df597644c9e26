"""Turns a trained network and its decision into one ONNX file, and checks that file against PyTorch."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.exporting.convert import TOLERANCE, Converted, convert, differences
from zoo.exporting.joining import join
from zoo.fit.assembly.extra_inputs import Extras
from zoo.fit.assembly.networks import facts_of
from zoo.fit.extractors import OnnxExtractor
from zoo.fit.methods.working_copy import Trained
from zoo.fit.rounding import round_rows
from zoo.fit.scorer import Scorer
from zoo.inputs.protocol import Input
from zoo.progress import status
from zoo.runtime.metadata import Metadata
from zoo.runtime.model_file import ModelFile
from zoo.runtime.sessions import open_session, run_session
from zoo.tasks.task import Decision
from zoo.tasks.unknown.novelty import Distance

_CHECKED_SAMPLES = 3
_GREY_LEVELS = 2
"""How far the file's resizing may be from Pillow's: a level of rounding in each of the two passes."""


class Exported(NamedTuple):
    content: bytes
    file: ModelFile
    """Open on the CPU."""
    top: Converted
    """The part after the frozen boundary."""
    parity: float
    """The largest difference between the file's first output and PyTorch's, as a share of its largest value."""


class _Top(nn.Module):
    """From the frozen boundary, and any further inputs after it, to the file's outputs."""

    def __init__(self, scorer: Scorer, extras: Extras, decision: Decision) -> None:
        super().__init__()
        self.scorer, self.extras, self.decision = scorer, extras, decision

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        first, extras = inputs[: (count := len(inputs) - len(self.extras.inputs))], inputs[count:]
        outputs, embedding, *midway = self.scorer(*(each.clone() for each in first), *self.extras(extras))
        decided = self.decision(outputs, embedding, first[0], *midway)
        answers = dict(zip(self.decision.output_names, decided, strict=True))
        if extras and self.decision.flags_unknown:
            answers["unknown"] = answers["unknown"] | self.extras.are_far_out(extras)
        return *answers.values(), embedding


def export_onnx(trained: Trained, decision: Decision) -> Exported:
    """Join the input graph, the frozen body and the trained top. A file that disagrees with PyTorch is an error."""
    status("Exporting to ONNX, and checking the file against PyTorch.")
    body, candidate = trained.body, trained.candidate
    if packed := candidate.recipe.weight_bits == 8:
        for distance in (module for module in decision.modules() if isinstance(module, Distance)):
            round_rows(distance.means)
    extra_inputs, boundary = body.preprocessing.extras.inputs, body.boundary_example()
    examples = [*boundary, *body.extras_example()]
    output_names = (*decision.output_names, "embedding")
    top = convert(_top(trained, decision, body.cut.trainable), examples, "top", meanings=output_names)
    interpreter, licence = candidate.task.interpreter, facts_of(trained.network).licence
    metadata = Metadata(
        interpreter.name,
        interpreter.labels,
        body.preprocessing.input,
        candidate.backbone,
        licence,
        interpreter.details,
        extra_inputs,
        OnnxExtractor(body, 1).key.hex()
        if body.gives_vectors and body.cut.linear and not extra_inputs
        else "",
    )
    outputs = dict(zip(output_names, top.run(*examples), strict=True))
    names = [*(f"body_output_{index}" for index in range(len(boundary))), *extra_inputs]
    sources = {f"top_input_{index}": name for index, name in enumerate(names)}
    content = join(
        metadata, body.onnx.model, top.model, outputs, sources=sources, packed=packed
    ).SerializeToString()
    file = ModelFile(content, "cpu")
    return Exported(content, file, top, _parity(file, trained, decision))


def _top(trained: Trained, decision: Decision, part: nn.Module | None = None) -> _Top:
    """Without `part`, it runs the whole network."""
    scorer = Scorer(trained.network, part, midway=trained.evidence.atypical is not None)
    return _Top(scorer, trained.body.preprocessing.extras, decision).eval()


@torch.no_grad()
def _parity(file: ModelFile, trained: Trained, decision: Decision) -> float:
    """Give real samples to the file, alone and in one batch, and to the whole network in PyTorch."""
    samples, model_input = trained.candidate.splits.train, file.metadata.input
    samples = [samples[i] for i in np.linspace(0, len(samples) - 1, _CHECKED_SAMPLES, dtype=int)]
    (batch, loaded), preprocessing = model_input.parity_batch(samples), trained.body.preprocessing
    resized, body = torch.from_numpy(_resized(model_input, batch, loaded)), trained.body
    extras = dict(zip(preprocessing.extras.inputs, preprocessing.extras.read(samples), strict=True))
    if body.int8:  # PyTorch has no such body. The head was fitted to this one, and is measured with it.
        expected = _top(trained, decision, body.cut.trainable)(*map(torch.from_numpy, body.onnx.run(resized)))
    else:
        expected = _top(trained, decision)(preprocessing(resized), *extras.values())
    worst = 0.0
    for count in (len(batch), 1):
        actual = file.run(batch[:count], {name: values[:count].numpy() for name, values in extras.items()})
        found = differences(list(actual.values()), [own[:count] for own in expected], list(actual))
        gaps = dict(zip(actual, found, strict=True))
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
