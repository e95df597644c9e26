"""Cuts a network in two, so that what is frozen can be computed once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from zoo.graph.editing.output import last_layer
from zoo.graph.editing.surgery import has_weights
from zoo.graph.hashing.fingerprint import fingerprint
from zoo.graph.modules import DROPOUTS, GlobalPooling, Layer, Merge, StatisticsPooling, affine, is_activated
from zoo.graph.runner import Runner
from zoo.graph.shapes import Shape, Value
from zoo.graph.structure import Graph, Ref, Vertex


class Frozen(Runner):
    """Gives a tuple, and runs in inference mode even while the network that shares its modules trains."""

    def __init__(self, graph: Graph) -> None:
        graph.frozen = set(graph.vertices)
        super().__init__(graph, always_tuple=True)

    def forward(self, *inputs: Tensor) -> Any:
        training = [module for module in self.modules() if module.training]
        try:
            for module in training:
                module.training = False
            return super().forward(*inputs)
        finally:
            for module in training:
                module.training = True


@dataclass(frozen=True)
class Cut:
    """`trainable(*frozen(*inputs))` is the network.

    The parts share its modules but not its bare buffers, so call `to`, `train` or `eval` on the part that is run.
    """

    frozen: Frozen | None
    """None if there is nothing to compute ahead, and then the boundary is the inputs."""
    boundary: tuple[str, ...]
    boundary_shapes: tuple[Shape, ...]
    trainable: Runner
    linear: nn.Linear | None
    """The trainable part's one layer, if it is no more than a dense layer on one flat tensor."""

    def fingerprint(self) -> str:
        """A hash of the frozen part's structure, settings and weights, which is the same in every process."""
        if self.frozen is not None:
            return fingerprint(self.frozen.current_graph())
        inputs = zip(self.boundary, self.boundary_shapes, strict=True)
        return fingerprint(Graph({n: Vertex(n, "input", shape) for n, shape in inputs}, [*self.boundary], {}))


def shapes_of(names: Iterable[str], values: Mapping[str, Value]) -> tuple[Shape, ...]:
    return tuple(values[name].whole_shape[1:] for name in names)


def at_frozen_boundary(graph: Graph, values: Mapping[str, Value], late: Sequence[str] = ()) -> Cut:
    """The inputs that are `late` go to the trainable part, after the boundary."""
    fixed = set(graph.inputs).difference(late)
    for name, vertex in graph.vertices.items():
        if name in graph.frozen and name not in late and fixed.issuperset(vertex.inputs):
            fixed.add(name)
    last = last_layer(graph, graph.outputs[0])
    if last is None or late:
        return _cut(graph, values, fixed, solvable=False, late=late)
    # If mere pooling and reshaping lead on to the output layer, their smaller result is the one to keep.
    features = graph.ancestors(graph.vertices[last].inputs)
    if all(_is_plain(graph, name) for name in features - fixed):
        fixed |= features
    part = graph.part(last)
    has_dropout = graph.vertices[last].dropout or (isinstance(part, Layer) and part.dropout)
    return _cut(graph, values, fixed, solvable=not has_dropout and last not in graph.frozen)


def before(graph: Graph, values: Mapping[str, Value], name: str) -> Cut:
    return _cut(graph, values, graph.ancestors(graph.vertices[name].inputs), solvable=True)


def _is_plain(graph: Graph, name: str) -> bool:
    """Whether a vertex is known to have no weights, and to do the same in training as in inference."""
    vertex, part = graph.vertices[name], graph.part(name)
    if has_weights(graph, name) or vertex.training_arguments:
        return False
    if isinstance(part, DROPOUTS):
        return part.p == 0
    is_standard = type(part).__module__.startswith("torch.nn") and not isinstance(part, nn.RReLU)
    return part is None or is_standard or isinstance(part, GlobalPooling | Merge | StatisticsPooling)


def _cut(
    graph: Graph, values: Mapping[str, Value], fixed: set[str], *, solvable: bool, late: Sequence[str] = ()
) -> Cut:
    early = set(graph.inputs).difference(late)
    fixed = fixed | early
    # With no weights in front of it, a cut is still worth making if it leaves the output layer alone.
    alone = solvable and len(graph.vertices) - len(fixed) == 1 and len(fixed) > len(graph.inputs)
    is_cut = alone or any(has_weights(graph, name) for name in fixed)
    edge = {name for name in fixed if values[name].shape is not None} if is_cut else early
    # What is not a batch of tensors, such as a size or a position embedding, is computed again.
    read, measured = set(graph.outputs), set[str]()
    for name, vertex in reversed(graph.vertices.items()):
        if name in read and name not in edge:
            for source in vertex.inputs:
                (measured if source in edge and _measures(vertex, values) else read).add(source)
    boundary = [name for name in graph.vertices if name in edge and (name in read or not is_cut)]
    boundary = boundary or [name for name in graph.vertices if name in measured]

    rest = graph.copy()
    rest.vertices = {name: Vertex(name, "input", values[name].shape) for name in (*boundary, *late)}
    for name, vertex in graph.vertices.items():
        if name in read - edge:
            rest.vertices[name] = vertex
        elif name in measured and name not in boundary:
            rest.vertices[name] = Vertex(
                name, "function", _like, ((Ref(boundary[0]), values[name].shape), {})
            )
    rest.drop([])
    trainable = Runner(rest)
    trainable.training = any(part.training for part in rest.parts.values() if isinstance(part, nn.Module))

    first = graph.copy()
    first.outputs = boundary
    first.drop(graph.vertices.keys() - graph.ancestors(boundary) - early)
    linear = _only_linear(rest) if solvable else None
    return Cut(
        Frozen(first) if is_cut else None, (*boundary,), shapes_of(boundary, values), trainable, linear
    )


def _measures(vertex: Vertex, values: Mapping[str, Value]) -> bool:
    """Whether a vertex asks only for its input's size, type or device."""
    return vertex.target in (getattr, "size", "dim", "numel") and not values[vertex.name].is_tensor


def _like(batch: Tensor, shape: Shape) -> Tensor:
    """Stands in for a frozen tensor that is only measured, which spares the cache from holding it."""
    return batch.new_zeros(()).expand(batch.shape[0], *shape)


def _only_linear(graph: Graph) -> nn.Linear | None:
    steps = [name for name in graph.vertices if not isinstance(graph.part(name), nn.Identity)]
    if len(steps) != 2 or len(graph.outputs) != 1 or len(graph.vertices[steps[0]].target) != 1:
        return None
    part = graph.part(steps[1])
    layer = affine(part)
    # A subclass with a forward of its own, such as a cosine head, is not affine.
    is_plain = isinstance(layer, nn.Linear) and type(layer).forward is nn.Linear.forward
    return layer if isinstance(layer, nn.Linear) and is_plain and not is_activated(part) else None
