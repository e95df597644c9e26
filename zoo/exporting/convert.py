"""Turns one PyTorch module into ONNX, and makes sure that the result is right at another batch size."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from zoo import private_api
from zoo.errors import ZooError
from zoo.inputs.onnx_builder import OPSET
from zoo.progress import muted
from zoo.runtime.sessions import open_session

TOLERANCE = 1e-3
"""The greatest difference from PyTorch, as a share of an output's largest value."""
_EXPORTERS = ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")
_LARGEST_FILE = 2**31 - 2**24


class Converted:
    """An ONNX model. It is parsed and opened only when needed, since each takes a while."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    @cached_property
    def model(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.content)

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        return open_session(self.content, "cpu", threads=1)

    def run(self, *inputs: Tensor) -> list[NDArray[Any]]:
        """Each run takes one core."""
        names = (given.name for given in self.model.graph.input)
        return self.session.run(None, {name: inputs[int(name.rpartition("_")[2])].numpy() for name in names})


class _PlainAttention(TorchFunctionMode):
    """Writes attention with one constant scale, which runtimes fuse into its product.

    The exporters compute the scale from a `Shape`, which on a GPU means a copy from the CPU in every block.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        if func is not functional.scaled_dot_product_attention or len(args) != 3:
            return func(*args, **options)
        (query, key, value), scale = args, options.pop("scale", None)
        scale = int(query.shape[-1]) ** -0.5 if scale is None else scale
        if any(isinstance(option, Tensor) or option for option in options.values()):
            return func(*args, **options | {"scale": scale})
        return (query @ key.transpose(-2, -1) * scale).softmax(-1) @ value


def weight_bytes(module: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in module.state_dict().values())


def check_size(module: nn.Module) -> None:
    weights = weight_bytes(module)
    if weights > _LARGEST_FILE:
        raise ZooError(
            f"The weights take {weights / 1e9:.1f} GB, and one ONNX file holds 2. Use a smaller backbone."
        )


def convert(
    module: nn.Module,
    examples: Sequence[Tensor],
    name: str,
    *,
    exact: bool = True,
    meanings: Sequence[str] = (),
) -> Converted:
    """`module` returns a tuple, and `examples` are batches of two or more. If not `exact`, it need only run.

    The model's inputs are `NAME_input_0` and so on, and its outputs `NAME_output_0` and so on. `meanings` are
    their names in the file.
    """
    single = [example[:1] for example in examples]
    with torch.no_grad():
        expected = module.eval()(*single)
    names = {
        "input_names": [f"{name}_input_{index}" for index in range(len(examples))],
        "output_names": [f"{name}_output_{index}" for index in range(len(expected))],
    }
    problem = ""
    # The tracing exporter is several times faster. The other one knows more operations.
    for export in (_by_tracing, _by_torch_export):
        try:
            # The exporters warn of much that the check settles.
            with (
                warnings.catch_warnings(action="ignore"),
                muted(*_EXPORTERS),
                torch.no_grad(),
                _PlainAttention(),
            ):
                data = export(module, tuple(examples), names)
            converted = Converted(data)
            gap = max(differences(converted.run(*single), expected, meanings))
        except Exception as error:  # exporters and runtimes raise errors of every kind
            problem = str(error.__cause__ or error).strip().partition("\n")[0]
            continue
        if gap <= TOLERANCE or not exact:
            return converted
        problem = f"its outputs differ from PyTorch's by {gap:.2g} of their size"
    raise ZooError(f"The network can't be exported to ONNX: {problem}. Use another backbone or layer.")


def differences(
    actual: Sequence[NDArray[Any]], expected: Sequence[Tensor], names: Sequence[str] = ()
) -> list[float]:
    """Each output's largest gap, as a share of its largest expected value. Infinite for a wrong shape or a NaN.

    A predicted number may well be zero. So where the outputs have `names`, it takes the size of its interval's ends.
    """
    kinds = [re.sub(r"\b(low|high)$", "value", name) for name in names] or range(len(expected))
    sizes: dict[object, float] = defaultdict(lambda: 1e-3)
    for kind, own in zip(kinds, expected, strict=True):
        sizes[kind] = max(sizes[kind], float(own.double().abs().max()))
    gaps = [
        np.abs(found - own.double().numpy()).max() / sizes[kind] if found.shape == own.shape else np.inf
        for kind, found, own in zip(kinds, actual, expected, strict=True)
    ]
    return np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).tolist()


def _by_tracing(module: nn.Module, examples: tuple[Tensor, ...], names: dict[str, Any]) -> bytes:
    axes = {name: {0: "batch"} for name in (*names["input_names"], *names["output_names"])}
    file: Any = io.BytesIO()
    with private_api.no_onnx_log():
        torch.onnx.export(
            module, examples, file, dynamo=False, opset_version=OPSET, dynamic_axes=axes, **names
        )
    return file.getvalue()


def _by_torch_export(module: nn.Module, examples: tuple[Tensor, ...], names: dict[str, Any]) -> bytes:
    shapes = torch.export.ShapesCollection()
    for example in examples:
        shapes[example] = {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(module, examples, dynamic_shapes=shapes, strict=False)
    program = torch.onnx.export(exported, dynamo=True, opset_version=OPSET, verbose=False, **names)
    assert program is not None
    return program.model_proto.SerializeToString()
