"""Stores weights that have been rounded to 8 bits in a quarter of the room.

A Cast and a Mul unpack them, which runtimes do once, as they load the file. So the arithmetic is still float32.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LEVELS = 127
FEWEST_VALUES = 512
_SLACK = 1e-3
_PACKED = "/packed"


def pack(graph: onnx.GraphProto) -> None:
    """A tensor that would lose anything stays as it is."""
    for tensor in list(graph.initializer):
        if (
            tensor.data_type != TensorProto.FLOAT
            or len(tensor.dims) < 2
            or np.prod(tensor.dims) < FEWEST_VALUES
        ):
            continue
        name, values = tensor.name, numpy_helper.to_array(tensor)
        for others in (range(1, values.ndim), range(values.ndim - 1)):
            steps = np.abs(values).max(tuple(others), keepdims=True).clip(1e-30) / LEVELS
            if (
                2 * steps.size < values.size
                and np.abs((whole := np.rint(values / steps)) - values / steps).max() < _SLACK
            ):
                tensor.CopyFrom(numpy_helper.from_array(whole.astype(np.int8), name + _PACKED))
                graph.initializer.append(numpy_helper.from_array(steps, f"{name}/steps"))
                graph.node.insert(0, helper.make_node("Mul", [f"{name}/whole", f"{name}/steps"], [name]))
                graph.node.insert(
                    0, helper.make_node("Cast", [tensor.name], [f"{name}/whole"], to=TensorProto.FLOAT)
                )
                break


def unpack(graph: onnx.GraphProto) -> bool:
    """Undo `pack`. Returns whether anything was packed."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    names = {name.removesuffix(_PACKED) for name in tensors if name.endswith(_PACKED)}
    for name in names:
        whole, steps = (numpy_helper.to_array(tensors[name + part]) for part in (_PACKED, "/steps"))
        tensors[name + _PACKED].CopyFrom(numpy_helper.from_array(whole * steps, name))
    for index in reversed(range(len(graph.node))):
        if graph.node[index].output[0].removesuffix("/whole") in names:
            del graph.node[index]
    return bool(names)
