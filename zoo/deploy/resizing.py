"""A `Geometry` as ONNX operators, which come first in the exported file.

Scaling is two matrix products that reproduce Pillow's bicubic filter. ONNX's own `Resize` can describe that
filter, but OpenVINO then gives other pixels, as do some of onnxruntime's CUDA builds, and neither says so.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from zoo.data.geometry import Geometry
from zoo.deploy.contract import IMAGE, IR_VERSION, OPSET

FITTED = "fitted"


def resizing_model(geometry: Geometry) -> onnx.ModelProto:
    """A model from `image`, of any size, to `fitted`, of the network's size. Both are uint8."""
    numbers = itertools.count()
    main = _Graph(numbers)
    image = _Value(IMAGE, main)
    target = np.array([geometry.height, geometry.width])
    size = main.op("Slice", main.op("Shape", image), [1], [3])
    start, end, scaled = geometry.plan(size)
    if geometry.region or geometry.fit == "crop":
        image, size = main.op("Slice", image, start, end, [1, 2]), end - start

    # Pictures that come at the right size cost nothing.
    keep, scale = _Graph(numbers), _Graph(numbers)
    scaled = main.op("Identity", scaled)
    pixels = main.op(
        "If",
        main.op("Equal", main.op("ReduceMax", main.op("Abs", size - scaled)), [0]),
        then_branch=keep.ending_in(keep.op("Identity", image)),
        else_branch=scale.ending_in(_scaled(scale, image, size, scaled)),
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
        [helper.make_tensor_value_info(IMAGE, TensorProto.UINT8, ["batch", "height", "width", 3])],
        [helper.make_tensor_value_info(FITTED, TensorProto.UINT8, ["batch", *target.tolist(), 3])],
    )
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])


def _scaled(graph: "_Graph", image: "_Value", size: "_Value", scaled: "_Value") -> "_Value":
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


def _filter(old: "_Value", new: "_Value") -> "_Value":
    """The `[new, old]` weights of Keys' cubic with a = -0.5, widened when shrinking."""
    graph, scale = old.graph, old / new
    sources, centres = (graph.op("Range", 0.5, length, 1.0) for length in (old, new))
    offsets = graph.op("Unsqueeze", centres * scale, [1]) - sources
    x = graph.op("Min", graph.op("Abs", offsets / graph.op("Max", scale, 1.0)), 2.0)
    near = (x * 1.5 - 2.5) * x * x + 1.0
    far = (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5
    weights = graph.op("Where", graph.op("Less", x, 1.0), near, far)
    return weights / graph.op("ReduceSum", weights, [1])


def _rounded(values: "_Value") -> "_Value":
    return values.graph.op("Floor", values + 0.5).clip(0.0, 255.0)


class _Graph:
    """A list of nodes. A branch shares its parent's numbers, so that every name is unique."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._numbers = numbers

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> "_Value":
        names = [self._value(given).name for given in inputs]
        name = f"resizing/{kind}_{next(self._numbers)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return _Value(name, self)

    def ending_in(self, pixels: "_Value") -> onnx.GraphProto:
        output = helper.make_tensor_value_info(pixels.name, TensorProto.UINT8, [None, None, None, 3])
        return helper.make_graph(self.nodes, pixels.name, [], [output])

    def _value(self, given: Any) -> "_Value":
        if isinstance(given, _Value):
            return given
        array = np.asarray(given, np.float32 if isinstance(given, float) else None)
        return self.op("Constant", value=numpy_helper.from_array(array))


class _Value:
    """A tensor in a graph. Arithmetic on it appends nodes."""

    __array_ufunc__ = None  # so that `array * value` comes here

    def __init__(self, name: str, graph: _Graph) -> None:
        self.name, self.graph = name, graph

    def __add__(self, other: Any) -> "_Value":
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Any) -> "_Value":
        return self.graph.op("Sub", self, other)

    def __rsub__(self, other: Any) -> "_Value":
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Any) -> "_Value":
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Any) -> "_Value":
        return self.graph.op("Div", self, other)

    __rmul__ = __mul__
    __floordiv__ = __truediv__  # Div rounds positive integers down

    def __getitem__(self, index: slice) -> "_Value":
        return self.graph.op("Gather", self, [0, 1][index])

    def clip(self, low: Any, high: Any) -> "_Value":
        return self.graph.op("Min", self.graph.op("Max", self, low), high)
