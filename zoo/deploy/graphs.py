"""Writes small ONNX graphs as arithmetic."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    """A list of nodes, whose names begin with `prefix`."""

    def __init__(self, prefix: str, numbers: Iterator[int] | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._prefix, self._numbers = prefix, numbers or itertools.count()

    def branch(self) -> "Graph":
        """It shares this graph's numbers, so that every name is unique."""
        return Graph(self._prefix, self._numbers)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> "Value":
        names = [self._value(given).name for given in inputs]
        name = f"{self._prefix}/{kind}_{next(self._numbers)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Value(name, self)

    def _value(self, given: Any) -> "Value":
        if isinstance(given, Value):
            return given
        array = np.asarray(given, np.float32 if isinstance(given, float) else None)
        return self.op("Constant", value=numpy_helper.from_array(array))


class Value:
    """A tensor in a graph. Arithmetic on it appends nodes."""

    __array_ufunc__ = None  # so that `array * value` comes here

    def __init__(self, name: str, graph: Graph) -> None:
        self.name, self.graph = name, graph

    def __add__(self, other: Any) -> "Value":
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph.op("Sub", self, other)

    def __rsub__(self, other: Any) -> "Value":
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.graph.op("Div", self, other)

    __rmul__ = __mul__
    __floordiv__ = __truediv__  # Div rounds positive integers down

    def __getitem__(self, index: slice) -> "Value":
        return self.graph.op("Gather", self, [0, 1][index])

    def clip(self, low: Any, high: Any) -> "Value":
        return self.graph.op("Min", self.graph.op("Max", self, low), high)
