"""`zoo.export`: a model's file in another form, measured beside the original."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

from zoo.data.remote.models import is_on_the_hub
from zoo.errors import UsageError, ZooError
from zoo.exporting.joining import join, take_apart
from zoo.exporting.packing import unpack
from zoo.exporting.variants import for_one_input, half_variants, int8_variants
from zoo.inputs.pictures import Pictures
from zoo.outputs import Kind, Output
from zoo.preparation.export_samples import ExportSamples, export_samples
from zoo.progress import shown, status
from zoo.runtime.model_file import ModelFile
from zoo.tasks.catalogue import interpreter_of
from zoo.tasks.comparison import Comparison
from zoo.text import counted

type Writer = Callable[[onnx.ModelProto], ModelFile]
"""Writes the new file with the given network in it, and opens it."""
_BATCH = 8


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
    `max_loss` of the score. With `fixed_size`, the file takes one picture of the network's size.
    """
    if int8 and half:
        raise UsageError("Give --int8, which is for CPUs, or --half, which is for GPUs, but not both.")
    if not 0 <= max_loss < 1:
        raise UsageError(f"--max-loss is a share, as in 0.01 for one point, and not {max_loss}.")
    with shown(progress):
        device = "cpu" if int8 else device
        original = ModelFile(model, device)
        if half and not isinstance(original.metadata.input, Pictures):
            raise UsageError("--half is for pictures. A table's own numbers may not fit in float16.")
        kinds = [name for name, asked in (("int8", int8), ("half", half), ("fixed", fixed_size)) if asked]
        if output is None and is_on_the_hub(model):
            raise UsageError(f"{model} has no folder of yours to write in. Say where with -o, as in `-o .`")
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
                samples = export_samples(original, data)
                return Export(path, *_first_to_pass(original, network, write, kinds[0], samples, max_loss))
            _check_same(original, write(network))
            return Export(path)


def _first_to_pass(
    original: ModelFile,
    network: onnx.ModelProto,
    write: Writer,
    kind: str,
    samples: ExportSamples,
    max_loss: float,
) -> tuple[Comparison, list[str]]:
    """Write each variant in turn, until one loses little enough."""
    status(f"Calibrating on {len(samples.calibration)} samples, and measuring on {len(samples.test):,}.")
    interpreter = interpreter_of(original.metadata)
    before = interpreter.evaluate(original, samples.test, samples.split)
    inputs = np.stack([original.metadata.input.load(sample.source) for sample in samples.calibration])
    variants = int8_variants if kind == "int8" else half_variants
    for variant, in_float in variants(network, np.array_split(inputs, max(1, len(inputs) // _BATCH))):
        comparison = Comparison(before, interpreter.evaluate(write(variant), samples.test, samples.split))
        if not (problem := comparison.problem(max_loss)):
            return comparison, in_float
        status(f"With {counted(len(in_float), 'layer')} in float32, {problem}.")
    raise ZooError(
        f"This network loses too much in {kind}: {problem}. No file was written. Use {original.path}, "
        "or raise --max-loss."
    )


def _is_export(path: Path) -> bool:
    return b"zoo_format" in path.read_bytes()


def _destination(original: ModelFile, output: str | os.PathLike[str] | None, kinds: Sequence[str]) -> Path:
    name = ".".join([original.path.stem, *kinds, "onnx"])
    path = Path(output).expanduser() if output else original.path.parent
    path = path / name if path.is_dir() else path
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"{path} must be a folder that exists, or end in .onnx.")
    return path


def _opened(
    original: ModelFile, file: Path, fixed_size: bool, device: str | None
) -> tuple[onnx.ModelProto, Writer]:
    """The original's network, and a way to replace it."""
    whole = onnx.load(original.path)
    changed = any(node.op_type == "QuantizeLinear" for node in whole.graph.node) or any(
        tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in whole.graph.initializer
    )
    if changed or original.fixed_size:
        raise UsageError(
            f"{original.path} is in int8, float16 or a fixed size already. Start from a plain model."
        )
    packed = unpack(whole.graph)
    network, top = take_apart(whole)
    outputs = _on_noise(original)

    def write(body: onnx.ModelProto) -> ModelFile:
        parts = [for_one_input(part) if fixed_size else part for part in (body, top)]
        metadata = replace(original.metadata, features="")
        joined = join(metadata, parts[0], parts[1], outputs, fixed_size=fixed_size, packed=packed)
        file.write_bytes(joined.SerializeToString())
        return ModelFile(file, device)

    return network, write


def _check_same(original: ModelFile, fixed: ModelFile) -> None:
    before, after = (_on_noise(file)[file.output_names[0]] for file in (original, fixed))
    if np.abs(before - after).max() > 0.02 * max(1, np.abs(before).max()):
        raise ZooError("The fixed-size file disagrees with the original. No file was written.")


def _on_noise(file: ModelFile) -> dict[str, NDArray[Any]]:
    noise = np.random.default_rng(0).integers(0, 256, file.metadata.input.shape, np.uint8)
    if isinstance(model_input := file.metadata.input, Pictures):
        noise = model_input.for_file(Image.fromarray(noise), fixed_size=file.fixed_size)
    extras = {name: np.zeros((1, len(own)), np.float32) for name, own in file.metadata.extra_inputs.items()}
    return file.run(noise[None].astype(model_input.dtype), extras)
