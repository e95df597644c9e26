"""A `Geometry` as ONNX operators, which come first in the exported file.

Scaling is two matrix products that reproduce Pillow's bicubic filter. ONNX's own `Resize` can describe that
filter, but OpenVINO then gives other pixels, as do some of onnxruntime's CUDA builds, and neither says so.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper

from zoo.data.pictures.geometry import Geometry
from zoo.inputs.onnx_builder import IR_VERSION, OPSET, OnnxBuilder, OnnxValue
from zoo.inputs.pictures import Pictures

FITTED = "fitted"
"""The name of the tensor that the network's body reads."""


def resizing_model(geometry: Geometry) -> onnx.ModelProto:
    """A model from `image`, of any size, to `fitted`, of the network's size. Both are uint8."""
    main = OnnxBuilder("resizing")
    image = OnnxValue(Pictures.name, main)
    target = np.array([geometry.height, geometry.width])
    size = main.op("Slice", main.op("Shape", image), [1], [3])
    start, end, scaled = geometry.plan(size)
    if geometry.region or geometry.fit == "crop":
        image, size = main.op("Slice", image, start, end, [1, 2]), end - start

    # Pictures that come at the right size cost nothing.
    keep, scale = main.branch(), main.branch()
    scaled = main.op("Identity", scaled)
    pixels = main.op(
        "If",
        main.op("Equal", main.op("ReduceMax", main.op("Abs", size - scaled)), [0]),
        then_branch=_ending_in(keep.op("Identity", image)),
        else_branch=_ending_in(_scaled(scale, image, size, scaled)),
    )
    if geometry.fit == "pad":
        before = (target - scaled) // 2
        pads = main.op("Concat", [0], before, [0, 0], target - scaled - before, [0], axis=0)
        pixels = main.op("Pad", pixels, pads, np.uint8(geometry.fill))
    # This tells runtimes the size, which they can't see through the If.
    pixels = main.op("Reshape", pixels, [0, *target, 3])
    main.nodes[-1].output[0] = FITTED
    graph = helper.make_graph(
        main.nodes,
        "resizing",
        [helper.make_tensor_value_info(Pictures.name, TensorProto.UINT8, ["batch", "height", "width", 3])],
        [helper.make_tensor_value_info(FITTED, TensorProto.UINT8, ["batch", *target.tolist(), 3])],
    )
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])


def _scaled(graph: OnnxBuilder, image: OnnxValue, size: OnnxValue, scaled: OnnxValue) -> OnnxValue:
    """Like Pillow, scale the width first, and round to grey levels after each pass."""
    planes = graph.op("Cast", graph.op("Transpose", image, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    rows, columns = (
        _filter(
            *(
                graph.op("Cast", graph.op("Gather", sides, axis), to=TensorProto.FLOAT)
                for sides in (size, scaled)
            )
        )
        for axis in (0, 1)
    )
    planes = _rounded(graph.op("MatMul", planes, graph.op("Transpose", columns, perm=[1, 0])))
    planes = _rounded(graph.op("MatMul", rows, planes))
    return graph.op("Transpose", graph.op("Cast", planes, to=TensorProto.UINT8), perm=[0, 2, 3, 1])


def _filter(old: OnnxValue, new: OnnxValue) -> OnnxValue:
    """The `[new, old]` weights of Keys' cubic with a = -0.5, widened when shrinking."""
    graph, scale = old.graph, old / new
    sources, centres = (graph.op("Range", 0.5, length, 1.0) for length in (old, new))
    offsets = graph.op("Unsqueeze", centres * scale, [1]) - sources
    x = graph.op("Min", graph.op("Abs", offsets / graph.op("Max", scale, 1.0)), 2.0)
    near = (x * 1.5 - 2.5) * x * x + 1.0
    far = (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5
    weights = graph.op("Where", graph.op("Less", x, 1.0), near, far)
    return weights / graph.op("ReduceSum", weights, [1])


def _rounded(values: OnnxValue) -> OnnxValue:
    return values.graph.op("Floor", values + 0.5).clip(0.0, 255.0)


def _ending_in(pixels: OnnxValue) -> onnx.GraphProto:
    output = helper.make_tensor_value_info(pixels.name, TensorProto.UINT8, [None, None, None, 3])
    return helper.make_graph(pixels.graph.nodes, pixels.name, [], [output])
