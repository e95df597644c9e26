"""Finds each vertex's shape by running it alone on zeros.

Meta tensors would do, but their first use imports seconds' worth of compiler.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from zoo.errors import UsageError
from zoo.graph import limits
from zoo.graph.modules import affine
from zoo.graph.structure import Graph, Part, Ref, Vertex, mapped, members_of

type Shape = tuple[int, ...]
BATCHES = (2, 3)
"""Two batch sizes tell the batch's axis from the others."""


@dataclass(frozen=True)
class Blank:
    """A tensor whose values depend on the input, and so don't matter."""

    shape: Shape
    dtype: torch.dtype
    device: torch.device

    def zeros(self) -> Tensor:
        return torch.zeros(self.shape, dtype=self.dtype, device=self.device)


@dataclass(frozen=True)
class Constant:
    """The shape of a tensor that does not depend on the input's values."""

    shape: Shape


@dataclass(frozen=True, eq=False)
class Value:
    """What a vertex gives at each of the batch sizes."""

    examples: tuple[Any, ...]

    @property
    def is_data(self) -> bool:
        """Whether it holds tensors that depend on the input, unlike a size or a position embedding."""
        return bool(members_of(self.examples[0], Blank))

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.examples[0], Blank | Constant | Tensor)

    @property
    def whole_shape(self) -> Shape:
        """A tensor's shape at the first batch size."""
        return tuple(self.examples[0].shape) if self.is_tensor else ()

    @property
    def shape(self) -> Shape | None:
        """One sample's shape, if this is a tensor whose first axis, and no other, is the batch."""
        rest = self.whole_shape[1:]
        pairs = zip(BATCHES, self.examples, strict=True)
        return rest if self.is_tensor and all(e.shape == (batch, *rest) for batch, e in pairs) else None

    @property
    def text(self) -> str:
        """As in "[batch, 512, 7, 7]". Empty for what is no tensor."""
        if not self.is_tensor:
            return ""
        sizes = [
            str(a) if a == b else "batch" if (a, b) == BATCHES else f"{b - a}×batch"
            for a, b in zip(*(example.shape for example in self.examples), strict=False)
        ]
        return f"[{', '.join(sizes)}]"

    def described(self) -> Value:
        """The same value, with no hold on the weights that it may contain."""
        return Value(mapped(self.examples, Tensor, lambda tensor: Constant(tuple(tensor.shape))))

    def matches(self, other: Value) -> bool:
        return not members_of((self.examples, other.examples), Tensor) and self.examples == other.examples


class Misfit(UsageError):
    """A vertex that can't run on its inputs."""


def evaluate(vertex: Vertex, part: Part | None, values: Mapping[str, Value]) -> Value:
    """A vertex's value, given those of its inputs."""
    is_data = any(values[name].is_data for name in vertex.inputs)
    examples = []
    for turn, batch in enumerate(BATCHES):
        given = {name: values[name].examples[turn] for name in vertex.inputs}
        try:
            with limits.running(repr(vertex.name), batch):
                result = _shortcut(vertex, part, given) or call(vertex, part, given)
        except limits.TooLarge:
            raise
        except Exception as error:
            shapes = " and ".join(f"{n!r} {values[n].text}" for n in vertex.inputs if values[n].is_tensor)
            reason = str(error).partition("\n")[0].rstrip(".")
            raise Misfit(f"{vertex.name!r} can't take {shapes or 'its inputs'}: {reason}.") from error
        examples.append(mapped(result, Tensor, _blank) if is_data else result)
        for blank in members_of(examples[-1], Blank):
            limits.check_values(repr(vertex.name), math.prod(blank.shape) // batch)
    return Value(tuple(examples))


def call(vertex: Vertex, part: Part | None, given: Mapping[str, Any]) -> Any:
    """Run a vertex on examples of its inputs, which stay as they are."""
    arguments = mapped(vertex.arguments, Ref, lambda ref: given[ref.name])
    with torch.no_grad():
        return vertex.run(part, *mapped(mapped(arguments, Tensor, Tensor.clone), Blank, Blank.zeros))


def _shortcut(vertex: Vertex, part: Part | None, given: Mapping[str, Any]) -> Blank | None:
    """Convolutions and dense layers are nearly all the work, and they check shapes on an empty batch too."""
    layer = affine(part)
    if layer is None or len(given) != 1:
        return None
    ((name, example),) = given.items()
    if not isinstance(example, Blank) or len(example.shape) < layer.weight.ndim:
        return None
    empty = call(vertex, part, {name: Blank((0, *example.shape[1:]), example.dtype, example.device)})
    return Blank((example.shape[0], *empty.shape[1:]), empty.dtype, empty.device)


def _blank(tensor: Tensor) -> Blank:
    return Blank(tuple(tensor.shape), tensor.dtype, tensor.device)


def is_settled(graph: Graph, values: Mapping[str, Value], name: str) -> bool:
    """Whether a plain value follows from the shape of one sample alone."""
    vertex, (first, second) = graph.vertices[name], values[name].examples
    if values[name].is_tensor or values[name].is_data or first != second:
        return False
    source = graph.vertices[vertex.inputs[0]] if vertex.target is operator.getitem else vertex
    asked = source.arguments[0][1] if source.target is getattr else source.target
    if asked in ("shape", "size", "ndim", "dim"):
        return True
    return all(is_settled(graph, values, other) for other in vertex.inputs)


class Probe:
    """The values of a graph that is being edited. It runs only the vertices that an edit has affected."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[list[object], Value]] = {}
        self._faults: dict[str, str] = {}

    def values(self, graph: Graph) -> dict[str, Value]:
        """The value of each vertex that can run."""
        values: dict[str, Value] = {}
        self._faults = {}
        for name, vertex in graph.vertices.items():
            if lacking := next((other for other in vertex.inputs if other not in values), None):
                self._faults[name] = self._faults.get(lacking) or (
                    f"{name!r} needs {lacking!r}, which was removed. Add a vertex in its place, remove "
                    f"{name!r} too, or use remove_vertex, which joins the two sides."
                )
                continue
            try:
                values[name] = self._value(graph, vertex, values)
            except Misfit as error:
                self._faults[name] = (
                    f"{error} Check input_shape, or make the widths agree with n_out_replace or n_in_replace."
                )
        return values

    def require(self, graph: Graph, names: Sequence[str]) -> dict[str, Value]:
        """The values, or the reason why one of these vertices has none."""
        values = self.values(graph)
        for name in names:
            if name not in values:
                raise UsageError(
                    self._faults.get(name)
                    or f"The output {name!r} was removed. Add a vertex of that name, or call set_outputs."
                )
        return values

    def _value(self, graph: Graph, vertex: Vertex, values: Mapping[str, Value]) -> Value:
        part = graph.part(vertex.name)
        causes: list[object] = [vertex, part, *(values[name] for name in vertex.inputs)]
        old_causes, old = self._known.get(vertex.name, ([], None))
        if old and list(map(id, causes)) == list(map(id, old_causes)):
            return old
        if vertex.kind == "input":
            like = graph.like()
            value = Value(tuple(Blank((n, *vertex.target), like.dtype, like.device) for n in BATCHES))
        else:
            value = evaluate(vertex, part, values)
        if old and old.matches(value):
            value = old
        self._known[vertex.name] = (causes, value)
        return value
