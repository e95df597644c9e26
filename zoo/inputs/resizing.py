"""A `Geometry` as ONNX operators, which come first in the exported file.

Scaling is matrix products that reproduce Pillow's bicubic filter. ONNX's own `Resize` can describe that filter,
but OpenVINO then gives other pixels, as do some of onnxruntime's CUDA builds, and neither says so.
"""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from zoo.data.pictures.geometry import Geometry
from zoo.inputs.onnx_builder import IR_VERSION, OPSET, OnnxBuilder, OnnxValue
from zoo.inputs.pictures import Pictures

FITTED = "fitted"
"""The name of the tensor that the network's body reads."""
_STRIP = 16
"""So many new lines are made by one product, from only the old lines that they overlap."""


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
    pixels = main.op(
        "If",
        main.op("Equal", main.op("ReduceMax", main.op("Abs", size - target)), [0]),
        then_branch=_ending_in(keep.op("Identity", image)),
        else_branch=_ending_in(_scaled(scale, image, size, scaled, geometry)),
    )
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


def _scaled(
    graph: OnnxBuilder, image: OnnxValue, size: OnnxValue, scaled: Any, geometry: Geometry
) -> OnnxValue:
    """Like Pillow, scale the width first, and round to grey levels after each pass."""
    old, new = (
        [graph.op("Gather", sides, axis) if isinstance(sides, OnnxValue) else sides[axis] for axis in (0, 1)]
        for sides in (size, scaled)
    )
    columns = graph.op("Transpose", graph.op("Reshape", image, [0, 0, -1]), perm=[0, 2, 1])
    columns = graph.op(
        "Reshape", columns, graph.op("Concat", [0], graph.op("Gather", size, [1]), [-1], axis=0)
    )
    columns = _scaled_lines(columns, old[1], new[1], geometry.width)
    rows = graph.op("Transpose", graph.op("Reshape", columns, [0, geometry.width * 3, -1]), perm=[0, 2, 1])
    rows = _scaled_lines(rows, old[0], new[0], geometry.height)
    pixels = graph.op("Reshape", rows, [0, geometry.height, geometry.width, 3])
    if geometry.fit == "pad":
        down, across = (
            _is_inside(graph, own, length)
            for own, length in zip(new, (geometry.height, geometry.width), strict=True)
        )
        inside = graph.op("And", graph.op("Reshape", down, [-1, 1, 1]), graph.op("Reshape", across, [-1, 1]))
        pixels = graph.op("Where", inside, pixels, float(geometry.fill))
    return graph.op("Cast", pixels, to=TensorProto.UINT8)


def _places(lines: NDArray[Any], new: Any, length: int) -> Any:
    """Where these lines lie among `new` ones in the middle of `length`."""
    return lines - (length - new) // 2


def _is_inside(graph: OnnxBuilder, new: OnnxValue, length: int) -> OnnxValue:
    places = _places(np.arange(length), new, length)
    return graph.op("And", graph.op("Greater", places, -1), graph.op("Less", places, new))


def _scaled_lines(lines: OnnxValue, old: OnnxValue, new: Any, length: int) -> OnnxValue:
    """From `[batch, old, values]` to float `[batch, length, values]`, with `new` lines in the middle."""
    graph, strips = lines.graph, math.ceil(length / _STRIP)

    places = _places(np.arange(strips * _STRIP).reshape(strips, _STRIP, 1), new, length)
    count = _as_float(old)
    scale = count / _as_float(new)
    centres, width = (_as_float(places) + 0.5) * scale, graph.op("Max", scale, 1.0)
    firsts = graph.op("Floor", graph.op("Gather", centres, [0], axis=1) - width * 2.0)
    sources = firsts + graph.op("Range", 0.0, scale * float(_STRIP - 1) + width * 4.0 + 1.0, 1.0)
    present = sources.clip(0.0, count - 1.0)

    # Keys' cubic with a = -0.5, widened when shrinking. It is zero from 2 on, and so for lines outside the picture.
    x = graph.op("Abs", (sources + 0.5 - centres) / width) + graph.op("Abs", sources - present) * 2.0
    x = graph.op("Min", x, 2.0)
    near = (x * 1.5 - 2.5) * x * x + 1.0
    far = (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5
    weights = graph.op("Where", graph.op("Less", x, 1.0), near, far)
    weights /= graph.op("Max", graph.op("ReduceSum", weights, [2]), 1e-3)

    indices = graph.op("Cast", graph.op("Reshape", present, [strips, -1]), to=TensorProto.INT64)
    # onnxruntime repacks a product's second factor, which takes longer than the product. So the pixels go first.
    # The Reshape keeps it from folding their Transpose into the product.
    pixels = graph.op("Transpose", graph.op("Gather", lines, indices, axis=1), perm=[0, 1, 3, 2])
    pixels = graph.op("Reshape", pixels, [0, 0, -1, 0])
    products = graph.op("MatMul", _as_float(pixels), graph.op("Transpose", weights, perm=[0, 2, 1]))
    products = graph.op("Transpose", products, perm=[0, 1, 3, 2])
    products = graph.op("Reshape", products, [0, strips * _STRIP, -1])
    return _rounded(graph.op("Slice", products, [0], [length], [1]) if length % _STRIP else products)


def _as_float(value: Any) -> Any:
    if isinstance(value, OnnxValue):
        return value.graph.op("Cast", value, to=TensorProto.FLOAT)
    return value.astype(np.float32)


def _rounded(values: OnnxValue) -> OnnxValue:
    return values.graph.op("Floor", values + 0.5).clip(0.0, 255.0)


def _ending_in(pixels: OnnxValue) -> onnx.GraphProto:
    output = helper.make_tensor_value_info(pixels.name, TensorProto.UINT8, [None, None, None, 3])
    return helper.make_graph(pixels.graph.nodes, pixels.name, [], [output])
