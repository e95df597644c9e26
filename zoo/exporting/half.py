"""The float16 form of a network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from zoo.errors import ZooError
from zoo.exporting.probing import observe

_LARGEST = float(np.finfo(np.float16).max)
_HEADROOM = 2


def in_half(network: onnx.ModelProto, batches: Sequence[NDArray[Any]]) -> onnx.ModelProto:
    """A CPU runs a float16 file in float32, where overflow would not show. So the values are looked at first."""
    names = [
        name for node in network.graph.node if node.op_type != "Constant" for name in node.output if name
    ]
    for seen in observe(network, names, (batch[:1] for batch in batches)):
        tensors = (values for values in seen.values() if getattr(values, "dtype", None) == np.float32)
        if (peak := max(np.abs(values).max(initial=0) for values in tensors)) > _LARGEST / _HEADROOM:
            raise ZooError(
                f"Values inside this network reach {peak:,.0f}, and float16 ends at {_LARGEST:,.0f}. No file was "
                "written. Use the float32 one."
            )
    halved = convert_float_to_float16(network, keep_io_types=True)
    OnnxModel.graph_topological_sort(halved.graph)
    return halved
