"""Other forms of a model's file: int8, float16 and fixed-size. Each is measured beside the original."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

from zoo.data.geometry import as_input
from zoo.data.samples import Sample
from zoo.deploy.comparison import Comparison
from zoo.deploy.evaluation import score
from zoo.deploy.joining import join, take_apart
from zoo.deploy.predictor import Predictor
from zoo.deploy.probing import observe
from zoo.deploy.runtime import simplified
from zoo.deploy.trial import Trial, trial_for
from zoo.errors import UsageError, ZooError
from zoo.outputs import Kind, Output
from zoo.progress import bar, shown, status
from zoo.text import counted

Candidate: TypeAlias = tuple[onnx.ModelProto, list[str]]
"""A changed network, and the layers that it leaves in float32."""
Writer: TypeAlias = Callable[[onnx.ModelProto], Predictor]
"""Writes the new file with the given network in it, and opens it."""
_BATCH = 8
_MOST_IN_FLOAT = 0.6
"""With more than this share of the work in float, int8 is no longer worth having."""


@dataclass(frozen=True)
class Export:
    path: Path
    comparison: Comparison | None = None
    """None if no number in the network was changed."""
    float_layers: Sequence[str] = ()
    """The layers that int8 left as they were."""

    def __fspath__(self) -> str:
        return str(self.path)

    def as_dict(self) -> dict[str, Any]:
        figures = self.comparison.as_dict() if self.comparison else {}
        size = self.path.stat().st_size
        return {"model": str(self.path), "bytes": size, **figures, "float_layers": list(self.float_layers)}


def export(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    int8: bool = False,
    half: bool = False,
    fixed_size: bool = False,
    data: str | os.PathLike[str] | None = None,
    max_loss: float = 0.005,
    device: str | None = None,
    force: bool = False,
    progress: bool = False,
) -> Export:
    """Write a model's file in another form, beside the original unless `output` is given.

    `int8` and `half` are measured on `data`, by default the run's own, and refused if they lose more than
    `max_loss` of accuracy. With `fixed_size`, the file takes one picture of the network's size.
    """
    if int8 and half:
        raise UsageError("Give --int8, which is for CPUs, or --half, which is for GPUs, but not both.")
    if not 0 <= max_loss < 1:
        raise UsageError(f"--max-loss is a share, as in 0.01 for one point, and not {max_loss}.")
    with shown(progress):
        device = "cpu" if int8 else device
        original = Predictor(model, device)
        if half and not original.metadata.geometry:
            raise UsageError("--half is for pictures. A table's own numbers may not fit in float16.")
        kinds = [name for name, asked in (("int8", int8), ("half", half), ("fixed", fixed_size)) if asked]
        if not kinds and output is None:
            return Export(original.path)
        path = _destination(original, output, kinds)
        # Only the usual name is known to be an earlier export's: a file that -o names may be another model.
        kind = Kind(
            "an earlier export under its usual name", lambda earlier: not output and _is_export(earlier)
        )
        with Output(path, kind, force).written([original.path, data]) as file:
            if not kinds:
                file.write_bytes(original.path.read_bytes())
                return Export(path)
            network, write = _opened(original, file, fixed_size, device)
            if int8 or half:
                trial = trial_for(original, data)
                return Export(path, *_first_to_pass(original, network, write, kinds[0], trial, max_loss))
            _check_same(original, write(network))
            return Export(path)


def _first_to_pass(
    original: Predictor, network: onnx.ModelProto, write: Writer, kind: str, trial: Trial, max_loss: float
) -> tuple[Comparison, list[str]]:
    """Write each candidate in turn, until one loses little enough."""
    status(f"Calibrating on {len(trial.calibrate)} samples, and measuring on {len(trial.measure):,}.")
    before = score(original, trial.measure, trial.split)
    candidates = _in_int8 if kind == "int8" else _in_half
    for candidate, in_float in candidates(network, _batches(original, trial.calibrate)):
        comparison = Comparison(before, score(write(candidate), trial.measure, trial.split))
        if not (problem := comparison.problem(max_loss)):
            return comparison, in_float
        status(f"With {counted(len(in_float), 'layer')} in float32, {problem}.")
    raise ZooError(
        f"This network loses too much in {kind}: {problem}. No file was written. Use {original.path}, "
        "or raise --max-loss."
    )


def _is_export(path: Path) -> bool:
    return b"zoo_format" in path.read_bytes()


def _destination(original: Predictor, output: str | os.PathLike[str] | None, kinds: Sequence[str]) -> Path:
    name = ".".join([original.path.stem, *kinds, "onnx"])
    path = Path(output).expanduser() if output else original.path.parent
    path = path / name if path.is_dir() else path
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"{path} must be a folder that exists, or end in .onnx.")
    return path


def _opened(
    original: Predictor, file: Path, fixed_size: bool, device: str | None
) -> tuple[onnx.ModelProto, Writer]:
    """The original's network, and a way to replace it."""
    whole = onnx.load(original.path)
    changed = any(node.op_type == "QuantizeLinear" for node in whole.graph.node) or any(
        tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in whole.graph.initializer
    )
    if changed or original.fixed_size:
        raise UsageError(f"{original.path} is an export already. Start from the model folder.")
    network, top = take_apart(whole)
    width = whole.graph.output[-1].type.tensor_type.shape.dim[1].dim_value

    def write(body: onnx.ModelProto) -> Predictor:
        parts = [_for_one_input(part) if fixed_size else part for part in (body, top)]
        file.write_bytes(
            join(original.metadata, parts[0], parts[1], width, fixed_size=fixed_size).SerializeToString()
        )
        return Predictor(file, device)

    return network, write


def _for_one_input(part: onnx.ModelProto) -> onnx.ModelProto:
    """With the batch's size known, all arithmetic on shapes becomes constants."""
    part = copy.deepcopy(part)
    del part.graph.value_info[:]
    for given in part.graph.input:
        if given.type.tensor_type.elem_type != onnx.TensorProto.INT64:  # else it is a shape, not a batch
            given.type.tensor_type.shape.dim[0].dim_value = 1
    return onnx.load_from_string(simplified(part.SerializeToString()))


def _check_same(original: Predictor, fixed: Predictor) -> None:
    geometry, random = original.metadata.geometry, np.random.default_rng(0)
    if geometry:
        given: Any = random.integers(0, 256, (geometry.height, geometry.width, 3), np.uint8)
    else:
        given = random.normal(size=len(original.metadata.columns))
    batches = [
        np.asarray(each.pixels(Image.fromarray(given)) if geometry else given)[None]
        for each in (original, fixed)
    ]
    if np.abs(original.run(batches[0])[0] - fixed.run(batches[1])[0]).max() > 0.02:
        raise ZooError("The fixed-size file disagrees with the original. No file was written.")


def _in_half(network: onnx.ModelProto, batches: Sequence[NDArray[Any]]) -> Iterator[Candidate]:
    from zoo.deploy.half import in_half

    yield in_half(network, batches), []


def _in_int8(network: onnx.ModelProto, batches: Sequence[NDArray[Any]]) -> Iterator[Candidate]:
    """First with every layer in int8, then with more and more of the most sensitive ones in float."""
    from zoo.deploy.int8 import Int8

    int8 = Int8(network, batches)
    if not int8.shares:
        raise UsageError("This model has no layer before its head, so int8 has nothing to speed up.")
    yield int8.network(int8.shares), []

    def outputs(candidate: onnx.ModelProto) -> NDArray[Any]:
        (values,) = observe(candidate, [output.name for output in candidate.graph.output], batches[:1])
        return np.concatenate(list(values.values()), None)

    exact, harm = outputs(network), {}
    with bar("Finding sensitive layers", len(int8.shares), "layers") as advance:
        for layer, share in int8.shares.items():
            harm[layer] = np.square(outputs(int8.network([layer])) - exact).sum() / share
            advance(1)
    ranked = sorted(harm, key=lambda layer: -harm[layer])
    in_float = np.cumsum([int8.shares[layer] for layer in ranked])
    counts = np.searchsorted(in_float, _MOST_IN_FLOAT / np.array([16, 8, 4, 2, 1])).clip(1)
    for count in np.unique(counts[counts < len(ranked)]):
        yield int8.network(ranked[count:]), ranked[:count]


def _batches(original: Predictor, samples: Sequence[Sample]) -> list[NDArray[Any]]:
    geometry = original.metadata.geometry
    inputs = [as_input(s.source, geometry) for s in samples]
    return np.array_split(np.stack(inputs).astype(original.dtype), max(1, len(inputs) // _BATCH))
