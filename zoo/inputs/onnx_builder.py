"""Writes small ONNX graphs as arithmetic.

onnxscript does this too, but takes a second to import, and can't run `Geometry.plan`, which Pillow's side shares.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18
IR_VERSION = 8
"""The oldest that has this opset, so that older runtimes open the file."""


class OnnxBuilder:
    """A list of nodes, whose names begin with `prefix`."""

    def __init__(self, prefix: str, numbers: Iterator[int] | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._prefix, self._numbers = prefix, numbers or itertools.count()

    def branch(self) -> "OnnxBuilder":
        """It shares this graph's numbers, so that every name is unique."""
        return OnnxBuilder(self._prefix, self._numbers)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> "OnnxValue":
        names = [self._value(given).name for given in inputs]
        name = f"{self._prefix}/{kind}_{next(self._numbers)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return OnnxValue(name, self)

    def split(self, value: "OnnxValue", count: int) -> list["OnnxValue"]:
        """Each of the `count` rows of a tensor, with its first axis kept."""
        name = self.op("Split", value, [1] * count, axis=0).name  # OpenCV has another default axis
        self.nodes[-1].output[:] = names = [f"{name}_{index}" for index in range(count)]
        return [OnnxValue(name, self) for name in names]

    def _value(self, given: Any) -> "OnnxValue":
        if isinstance(given, OnnxValue):
            return given
        array = np.asarray(given, np.float32 if isinstance(given, float) else None)
        return self.op("Constant", value=numpy_helper.from_array(array))


class OnnxValue:
    """A tensor in a graph. Arithmetic on it appends nodes."""

    __array_ufunc__ = None  # so that `array * value` comes here

    def __init__(self, name: str, graph: OnnxBuilder) -> None:
        self.name, self.graph = name, graph

    def __add__(self, other: Any) -> "OnnxValue":
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Any) -> "OnnxValue":
        return self.graph.op("Sub", self, other)

    def __rsub__(self, other: Any) -> "OnnxValue":
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Any) -> "OnnxValue":
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Any) -> "OnnxValue":
        return self.graph.op("Div", self, other)

    __radd__, __rmul__ = __add__, __mul__
    __floordiv__ = __truediv__  # Div rounds positive integers down

    def __getitem__(self, index: slice) -> "OnnxValue":
        return self.graph.op("Gather", self, [0, 1][index])

    def clip(self, low: Any, high: Any) -> "OnnxValue":
        return self.graph.op("Min", self.graph.op("Max", self, low), high)
