"""Small changes to a finished graph, which keep its meaning and make other runtimes take it rightly."""

from itertools import pairwise

import onnx
from onnx import defs

from zoo.inputs.onnx_builder import OPSET


def make_portable(graph: onnx.GraphProto) -> None:
    _cast_first(graph)
    _drop_default_attributes(graph)
    _drop_unused(graph)


def _cast_first(graph: onnx.GraphProto) -> None:
    """TensorRT takes a uint8 input only if a Cast reads it."""
    start = graph.node[:3]
    if [node.op_type for node in start] != ["Identity", "Transpose", "Cast"]:
        return
    identity, _, cast = start
    if all(_readers(graph, earlier.output[0]) == [later] for earlier, later in pairwise(start)):
        # The first node takes the Cast's work, and the third is left with none.
        identity.op_type, cast.op_type = "Cast", "Identity"
        identity.attribute.extend(cast.attribute)
        del cast.attribute[:]


def _readers(graph: onnx.GraphProto, name: str) -> list[onnx.NodeProto]:
    return [node for node in graph.node if name in node.input]


def _drop_default_attributes(graph: onnx.GraphProto) -> None:
    """OpenCV misreads HardSigmoid's `beta` if it is given. Integers stay, since opsets differ in their defaults."""
    for node in graph.node:
        if node.domain:
            continue
        known = defs.get_schema(node.op_type, OPSET).attributes
        for attribute in list(node.attribute):
            default = known[attribute.name].default_value if attribute.name in known else None
            if (
                default is not None
                and attribute.type == default.type == onnx.AttributeProto.FLOAT
                and attribute.f == default.f
            ):
                node.attribute.remove(attribute)


def _drop_unused(graph: onnx.GraphProto) -> set[str]:
    """Older onnxruntimes warn of each. Returns the names that the graph reads."""
    used = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if used.isdisjoint((node := graph.node[index]).output):
            del graph.node[index]
            continue
        used.update(node.input, *(_drop_unused(own.g) for own in node.attribute if own.HasField("g")))
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
    return used
