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
_STRIP, _MOST_STRIPS = 5, 48
"""So many new lines are made by one product, from only the old lines that they overlap. Large sizes take more."""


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
    rows = _scaled_width(graph.op("Reshape", image, [0, 0, -1]), old[1], new[1], geometry.width)
    rows = _scaled_height(rows, old[0], new[0], geometry.height)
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


def _scaled_width(rows: OnnxValue, old: OnnxValue, new: Any, length: int) -> OnnxValue:
    """From uint8 `[batch, height, 3 * old]` to float `[batch, height, 3 * length]`.

    The colours stay interleaved, and each strip is cut by itself. That triples the arithmetic, but transposes nothing
    and stays in the processor's cache.
    """
    graph, (sources, weights) = rows.graph, _filter(old, new, length)
    strips, strip = _strips(length)
    for_each_colour = np.einsum("ij,cd->icjd", np.eye(strip), np.eye(3)).reshape(strip, -1).astype(np.float32)
    weights = graph.op("MatMul", graph.op("Transpose", weights, perm=[0, 2, 1]), for_each_colour)
    weights = graph.op("Reshape", weights, [strips, -1, 3 * strip])
    starts, ends = graph.op("Gather", sources, 0, axis=1) * 3, graph.op("Gather", sources, -1, axis=1) * 3 + 3
    parts = (
        graph.op("MatMul", _as_float(graph.op("Slice", rows, start, end, [2])), own)
        for start, end, own in zip(
            *(graph.split(each, strips) for each in (starts, ends, weights)), strict=True
        )
    )
    products = graph.op("Concat", *parts, axis=2)
    return _rounded(graph.op("Slice", products, [0], [3 * length], [2]) if length % strip else products)


def _scaled_height(rows: OnnxValue, old: OnnxValue, new: Any, length: int) -> OnnxValue:
    """From float `[batch, old, values]` to `[batch, length, values]`."""
    graph, (sources, weights) = rows.graph, _filter(old, new, length)
    strips, strip = _strips(length)
    products = graph.op("MatMul", weights, graph.op("Gather", rows, sources, axis=1))
    products = graph.op("Reshape", products, [0, strips * strip, -1])
    return _rounded(graph.op("Slice", products, [0], [length], [1]) if length % strip else products)


def _strips(length: int) -> tuple[int, int]:
    """How many there are, and the lines of each."""
    strip = max(_STRIP, math.ceil(length / _MOST_STRIPS))
    return math.ceil(length / strip), strip


def _filter(old: OnnxValue, new: Any, length: int) -> tuple[OnnxValue, OnnxValue]:
    """For `new` lines in the middle of `length`: each strip's old lines, and `[strips, new, old]` weights."""
    graph, (strips, strip) = old.graph, _strips(length)
    places = _places(np.arange(strips * strip).reshape(strips, strip, 1), new, length)

    # These are whole numbers, so that a GPU's runtime can leave them on the CPU, where slicing needs them.
    reach = graph.op("Max", old, new) * 4
    count = graph.op("Min", (old * (strip - 1) + reach) // new + 2, old)
    first_places = _places(np.arange(strips)[:, None] * strip, new, length)
    firsts = ((old * (first_places * 2 + 1) - reach) // (new * 2)).clip(0, old - count)
    sources = firsts + graph.op("Range", 0, count, 1)

    # Keys' cubic with a = -0.5, widened when shrinking. It is zero from 2 on.
    scale = _as_float(old) / _as_float(new)
    offsets = _as_float(graph.op("Unsqueeze", sources, [1])) + 0.5 - scale * (_as_float(places) + 0.5)
    x = graph.op("Min", graph.op("Abs", offsets / graph.op("Max", scale, 1.0)), 2.0)
    near = (x * 1.5 - 2.5) * x * x + 1.0
    far = (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5
    weights = graph.op("Where", graph.op("Less", x, 1.0), near, far)
    return sources, weights / graph.op("Max", graph.op("ReduceSum", weights, [2]), 1e-3)


def _as_float(value: Any) -> Any:
    if isinstance(value, OnnxValue):
        return value.graph.op("Cast", value, to=TensorProto.FLOAT)
    return value.astype(np.float32)


def _rounded(values: OnnxValue) -> OnnxValue:
    return values.graph.op("Floor", values + 0.5).clip(0.0, 255.0)


def _ending_in(pixels: OnnxValue) -> onnx.GraphProto:
    output = helper.make_tensor_value_info(pixels.name, TensorProto.UINT8, [None, None, None, 3])
    return helper.make_graph(pixels.graph.nodes, pixels.name, [], [output])
