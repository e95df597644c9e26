"""An exported file is three graphs: resizing, a body and a top. This joins them, and takes a file apart."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import compose, helper

from zoo.exporting.packing import pack
from zoo.exporting.portability import make_portable
from zoo.inputs.onnx_builder import IR_VERSION
from zoo.inputs.protocol import Input
from zoo.inputs.resizing import FITTED
from zoo.runtime.metadata import Metadata

_FEATURES = "body_output_0"


def join(
    metadata: Metadata,
    body: onnx.ModelProto,
    top: onnx.ModelProto,
    outputs: Mapping[str, NDArray[Any]],
    *,
    sources: Mapping[str, str] | None = None,
    fixed_size: bool = False,
    packed: bool = False,
) -> onnx.ModelProto:
    """`outputs` has a name and an example batch for each of the top's outputs.

    `sources` names the body's output, or the file's further input, for each input of the top, if they differ.
    """
    batch = 1 if fixed_size else "batch"
    input_graph = None if fixed_size else metadata.input.input_graph()
    first = input_graph.graph if input_graph else _identity_graph(metadata.input, batch)
    graph = compose.merge_graphs(first, body.graph, [(FITTED, body.graph.input[0].name)])
    last = compose.add_prefix_graph(top.graph, "top/")
    joints = [((sources or {}).get(given.name, given.name), f"top/{given.name}") for given in top.graph.input]
    extras = metadata.extra_inputs
    graph = compose.merge_graphs(
        graph, last, [joint for joint in joints if joint[0] not in extras], name="model"
    )
    del graph.input[1:]
    graph.input.extend(
        _value_info(name, np.dtype("float32"), [batch, len(own)]) for name, own in extras.items()
    )
    for name, inner in joints:
        if name in extras:
            graph.node.insert(0, helper.make_node("Identity", [name], [inner]))
    del graph.output[:]
    for (name, example), inner in zip(outputs.items(), last.output, strict=True):
        graph.node.append(helper.make_node("Identity", [inner.name], [name], name))
        graph.output.append(_value_info(name, example.dtype, [batch, *example.shape[1:]]))
    _strip_provenance(graph)
    make_portable(graph)
    if packed:
        pack(graph)

    used = {node.domain for node in graph.node}
    opsets = {o.domain: o for part in (body, top) for o in part.opset_import if o.domain in used}
    model = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=list(opsets.values()),
        producer_name="zoograft",
        producer_version=version("zoograft"),
    )
    helper.set_model_props(model, metadata.as_properties())
    return model


def take_apart(model: onnx.ModelProto) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """All that lies between resizing and the embedding, and all that follows: the head and the decision."""
    makers = {name: node for node in model.graph.node for name in node.output}
    end = makers["embedding"].input[0]
    # Beside several depths, the embedding is cut from their concatenation. Their statistics can't share one scale.
    if end in makers and makers[end].op_type == "Slice":
        joined = makers.get(makers[end].input[0])
        end = joined.input[0] if joined and joined.op_type == "Concat" else end
    early, pending = {FITTED}, [end]
    while pending:
        if (name := pending.pop()) not in early and name in makers:
            early.add(name)
            pending += makers[name].input
    extras = [given.name for given in model.graph.input[1:]]
    varying, early = _reached(model, [FITTED]), early - _reached(model, extras)
    late = (node for node in model.graph.node if early.isdisjoint(node.output))
    crossing = sorted({name for node in late for name in node.input} & early & varying)
    cut = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model)).extract_model
    return cut([FITTED], crossing), cut([*crossing, *extras], [output.name for output in model.graph.output])


def cut_at_features(model: onnx.ModelProto) -> tuple[onnx.ModelProto, onnx.ModelProto] | None:
    """The frozen body and the top. None for a file that another program has rewritten."""
    inferred = onnx.shape_inference.infer_shapes(model)
    if not {FITTED, _FEATURES} <= {value.name for value in inferred.graph.value_info}:
        return None
    cut = onnx.utils.Extractor(inferred).extract_model
    return cut([FITTED], [_FEATURES]), cut([_FEATURES], [output.name for output in model.graph.output])


def _reached(model: onnx.ModelProto, starts: Iterable[str]) -> set[str]:
    """The tensors that depend on these."""
    reached = set(starts)
    for node in model.graph.node:
        if not reached.isdisjoint(node.input):
            reached.update(node.output)
    return reached


def _identity_graph(model_input: Input, batch: int | str) -> onnx.GraphProto:
    """Takes the place of resizing, for inputs that come at the network's size."""
    shape = [batch, *model_input.shape]
    given, passed = (
        _value_info(name, np.dtype(model_input.dtype), shape) for name in (model_input.name, FITTED)
    )
    return helper.make_graph(
        [helper.make_node("Identity", [given.name], [FITTED])], "input_graph", [given], [passed]
    )


def _value_info(name: str, dtype: np.dtype[Any], shape: list[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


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
