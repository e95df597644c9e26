"""An exported file is three graphs: resizing, a body and a top. This joins them, and takes a file apart."""

from collections.abc import Mapping
from importlib.metadata import version

import onnx
from onnx import TensorProto, compose, helper
from onnx.utils import Extractor

from zoo.deploy.contract import IR_VERSION, OUTPUTS, Metadata
from zoo.deploy.resizing import FITTED, resizing_model


def join(
    metadata: Metadata,
    body: onnx.ModelProto,
    top: onnx.ModelProto,
    width: int,
    *,
    sources: Mapping[str, str] | None = None,
    fixed_size: bool = False,
) -> onnx.ModelProto:
    """`width` is the embedding's. `sources` names the body's output for each input of the top, if they differ."""
    batch = 1 if fixed_size else "batch"
    geometry = None if fixed_size else metadata.geometry
    first = resizing_model(geometry).graph if geometry else _entrance(metadata, batch, body)
    graph = compose.merge_graphs(first, body.graph, [(FITTED, body.graph.input[0].name)])
    last = compose.add_prefix_graph(top.graph, "top/")
    joints = [((sources or {}).get(given.name, given.name), f"top/{given.name}") for given in top.graph.input]
    graph = compose.merge_graphs(graph, last, joints, name="classifier")
    del graph.output[:]
    shapes: list[list[str | int]] = [[batch, len(metadata.labels)], [batch], [batch, width]]
    for name, inner, shape in zip(OUTPUTS, last.output, shapes, strict=True):
        graph.node.append(helper.make_node("Identity", [inner.name], [name], name))
        kind = TensorProto.BOOL if name == "unknown" else TensorProto.FLOAT
        graph.output.append(helper.make_tensor_value_info(name, kind, shape))
    _strip_provenance(graph)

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
    early, pending = {FITTED}, [makers["embedding"].input[0]]
    while pending:
        if (name := pending.pop()) not in early and name in makers:
            early.add(name)
            pending += makers[name].input
    varying = {FITTED}
    for node in model.graph.node:
        if not varying.isdisjoint(node.input):
            varying.update(node.output)
    late = (node for node in model.graph.node if early.isdisjoint(node.output))
    crossing = sorted({name for node in late for name in node.input} & early & varying)
    extractor = Extractor(onnx.shape_inference.infer_shapes(model))
    return extractor.extract_model([FITTED], crossing), extractor.extract_model(crossing, list(OUTPUTS))


def _entrance(metadata: Metadata, batch: int | str, body: onnx.ModelProto) -> onnx.GraphProto:
    """Takes the place of resizing, for inputs that come at the network's size."""
    geometry, kind = metadata.geometry, body.graph.input[0].type.tensor_type.elem_type
    shape = [batch, geometry.height, geometry.width, 3] if geometry else [batch, len(metadata.columns)]
    given, passed = (helper.make_tensor_value_info(name, kind, shape) for name in (metadata.input, FITTED))
    return helper.make_graph(
        [helper.make_node("Identity", [given.name], [FITTED])], "entrance", [given], [passed]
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
