"""The edits that add, remove, connect and freeze vertices."""

import copy
import dataclasses
import inspect
import operator
import re
from collections.abc import Mapping, Sequence

import torch
from torch import nn

from zoo.errors import UsageError
from zoo.graph import limits
from zoo.graph.editing.construction import make
from zoo.graph.modules import GlobalPooling, Merge, affine
from zoo.graph.shapes import Probe, Shape
from zoo.graph.specs import layers
from zoo.graph.structure import Fresh, Graph, Ref, Vertex, overlap, tensors
from zoo.text import some

_SYMMETRIC = (operator.add, operator.mul, torch.add, torch.mul, torch.maximum)


def freeze(graph: Graph, names: Sequence[str]) -> None:
    chosen = graph.ancestors(member for name in names for member in graph.members(name))
    untrained = [
        name
        for name, vertex in graph.vertices.items()
        # The caller's own module may well come trained.
        if name in chosen and graph.is_new(name) and not isinstance(vertex.spec, layers.OwnModule)
    ]
    if untrained:
        raise UsageError(
            f"Freezing {some(names)} would freeze the untrained weights of {some(untrained)}. "
            "Freeze an earlier vertex, or train the network first."
        )
    graph.frozen |= chosen


def add_inputs(graph: Graph, shapes: Mapping[str, Shape]) -> None:
    for name, shape in shapes.items():
        check_name(graph, name)
        limits.check_input(shape)
        inputs = {other: graph.vertices[other] for other in graph.inputs}
        graph.vertices = inputs | {name: Vertex(name, "input", shape)} | graph.vertices


def add_vertex(graph: Graph, probe: Probe, name: str, kind: str, inputs: Sequence[str]) -> None:
    check_name(graph, name)
    if kind == "subtract" and len(inputs) != 2:
        raise UsageError(f"{name!r} subtracts one vertex from another, so it takes two, not {len(inputs)}.")
    _merge(graph, probe, name, kind, inputs)


def _merge(graph: Graph, probe: Probe, name: str, kind: str, inputs: Sequence[str]) -> str:
    sources = [graph.resolve(other) for other in inputs]
    shapes = [sample_shape(graph, probe, source) for source in sources]
    if len({shape[1:] if kind == "merge" else shape for shape in shapes}) > 1:
        listed = " and ".join(f"{source!r} {list(s)}" for source, s in zip(inputs, shapes, strict=True))
        rule = "differ in their channels alone" if kind == "merge" else "have one shape"
        raise UsageError(f"The inputs of {name!r} must {rule}, but are {listed}. Pool or resize them first.")
    graph.parts[name] = Merge(kind)
    graph.add(Vertex(name, "module", name, (([Ref(source) for source in sources],), {})))
    return name


def add_layer(
    graph: Graph,
    probe: Probe,
    name: str,
    spec: layers.BaseLayer,
    inputs: Sequence[str],
    own: nn.Module | None,
) -> None:
    """Add a layer, after the helpers (`name:merge`, `name:pool`, `name:flatten`) that its inputs need."""
    check_name(graph, name)
    several = len(inputs) > 1
    source = _merge(graph, probe, f"{name}:merge", "merge", inputs) if several else graph.resolve(inputs[0])
    rank = len(sample_shape(graph, probe, source))
    if isinstance(spec, layers.Head) and rank > 1:
        source = attach(graph, f"{name}:pool", GlobalPooling(), source)
    elif isinstance(spec, layers.Dense) and rank > 2:
        source = attach(graph, f"{name}:flatten", nn.Flatten(), source)
    place(graph, probe, name, spec, source, own)


def place(
    graph: Graph, probe: Probe, name: str, spec: layers.BaseLayer, source: str, own: nn.Module | None
) -> None:
    """Make a layer and put it after `source`."""
    shape = sample_shape(graph, probe, source)
    module = make(name, spec, shape) if own is None else copy.deepcopy(own)
    attach(graph, name, module.to(graph.like()), source, spec)
    if any(isinstance(tensor, nn.UninitializedParameter) for tensor in module.parameters()):
        with torch.no_grad(), limits.building(f"The layer {name!r}"):
            module(graph.like().new_zeros(2, *shape))
    probe.require(graph, [name])
    if graph.parameters(name):
        graph.new.add(name)
        graph.fixed |= {key for key, tensor in module.named_parameters(name) if not tensor.requires_grad}
        if own is None:
            graph.fresh[name] = Fresh()


def attach(
    graph: Graph, name: str, module: nn.Module, source: str, spec: layers.BaseLayer | None = None
) -> str:
    graph.add(Vertex(name, "module", name, ((Ref(source),), {}), spec=spec))
    graph.parts[name] = module.eval()
    return name


def sample_shape(graph: Graph, probe: Probe, name: str) -> Shape:
    value = probe.require(graph, [name])[name]
    if not value.shape:
        raise UsageError(
            f"{name!r} gives {value.text or 'no tensor'}, not a batch of features. Name another."
        )
    return value.shape


def check_name(graph: Graph, name: str) -> None:
    if not re.fullmatch(r"[\w@/-]+(\.[\w@/-]+)*", name):
        raise UsageError(
            f"{name!r} can't name a vertex. Use letters, digits, _ and -, with dots between parts."
        )
    if name.partition(".")[0] in dir(nn.Module()):
        raise UsageError(
            f"{name!r} can't name a vertex, since every nn.Module has that name. Choose another."
        )
    for other in (*graph.vertices, *graph.parts):
        if overlap(name, other):
            raise UsageError(
                f"The name {name!r} is taken by {other!r}. Remove that first, or choose another."
            )


def remove_keeping_connections(graph: Graph, name: str) -> None:
    members, output = graph.members(name), graph.resolve(name)
    graph.drop(members)
    graph.rewire({output: name})


def remove_with_connections(graph: Graph, name: str) -> None:
    members = graph.members(name)
    graph.drop(members)
    graph.outputs = [output for output in graph.outputs if output not in members]
    for vertex in list(graph.vertices.values()):
        if not set(members).isdisjoint(vertex.inputs):
            graph.vertices[vertex.name] = _struck(graph, vertex, [Ref(member) for member in members])
    # What is left wanting must not be joined to a later vertex of the same name.
    graph.rewire({member: f"{member} (with its connections)" for member in members})


def _struck(graph: Graph, vertex: Vertex, gone: list[Ref]) -> Vertex:
    """A merge without some of its inputs."""
    args, kwargs = vertex.arguments
    if args and isinstance(args[0], list | tuple) and (left := [x for x in args[0] if x not in gone]):
        return dataclasses.replace(vertex, arguments=((left, *args[1:]), kwargs), training_arguments=None)
    left = [x for x in args if isinstance(x, Ref) and x not in gone]
    if vertex.target in _SYMMETRIC and left:
        graph.parts[vertex.name] = nn.Identity()
        return Vertex(vertex.name, "module", vertex.name, ((left[0],), {}))
    if left and _takes_any_number(graph.part(vertex.name)):
        kept = tuple(x for x in args if x not in gone)
        return dataclasses.replace(vertex, arguments=(kept, kwargs), training_arguments=None)
    return vertex


def _takes_any_number(part: object) -> bool:
    """Whether a module's forward is of the form `forward(*inputs)`."""
    if not isinstance(part, nn.Module):
        return False
    kinds = [parameter.kind for parameter in inspect.signature(part.forward).parameters.values()]
    return kinds == [inspect.Parameter.VAR_POSITIONAL]


def remove_bridging(graph: Graph, probe: Probe, name: str) -> None:
    members, output = graph.members(name), graph.resolve(name)
    sources = feeders(graph, probe, members)
    if len(sources) != 1:
        raise UsageError(
            f"remove_vertex joins a vertex's one input to its consumers, but {name!r} has "
            f"{some(sources) or 'none'}. Use remove_vertex_keep_connections or remove_vertex_and_connections."
        )
    graph.drop(members)
    graph.rewire({output: sources[0]})


def feeders(graph: Graph, probe: Probe, members: Sequence[str]) -> list[str]:
    """The vertices that bring data to a group from outside it."""
    values = probe.values(graph)
    outside = dict.fromkeys(
        n for member in members for n in graph.vertices[member].inputs if n not in members
    )
    return [name for name in outside if name not in values or values[name].is_data]


def weighted_layer(graph: Graph, name: str) -> str:
    """The convolution or dense layer that a name means, for the width edits."""
    candidates = [member for member in graph.members(name) if affine(graph.part(member))]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise UsageError(f"{name!r} holds several layers. Name one of {some(candidates)}.")
    if isinstance(graph.vertices[graph.resolve(name)].spec, layers.Head):
        raise UsageError(f"{name!r} is a head plugin. Give it another width with replace_head.")
    before = graph.ancestors([graph.resolve(name)])
    earlier = [other for other in graph.vertices if other in before and affine(graph.part(other))]
    hint = f" The nearest before it is {earlier[-1]!r}." if earlier else ""
    raise UsageError(f"{name!r} is not a convolution or a dense layer, so it has no width of its own.{hint}")


def has_weights(graph: Graph, name: str) -> bool:
    return bool(tensors(graph.part(name)))
