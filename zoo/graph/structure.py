"""A network as named vertices in running order."""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from zoo.errors import UsageError, did_you_mean
from zoo.graph.specs.configuration import Init
from zoo.graph.specs.layers import BaseLayer

type Part = nn.Module | Tensor
type Arguments = tuple[tuple[Any, ...], dict[str, Any]]
LIBRARIES = ("torch", "torchvision", "timm", "zoo", "zoo_plugins")
"""The packages whose modules' habits are known."""


@dataclass(frozen=True)
class Ref:
    """Stands for a vertex's value among another's arguments."""

    name: str


def entries(value: Any) -> dict[Any, Any] | None:
    """What a tuple, list, dictionary, dataclass or namespace holds. None for any other value."""
    if isinstance(value, tuple | list):
        return None if isinstance(value, torch.Size) else dict(enumerate(value))
    if isinstance(value, dict | UserDict):
        return dict(value.items())
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if dataclasses.is_dataclass(type(value)):
        return {member.name: getattr(value, member.name, None) for member in dataclasses.fields(value)}
    return None


def refilled(value: Any, items: dict[Any, Any]) -> Any:
    """A container of the same class as `value`, with other entries."""
    if isinstance(value, list):
        return list(items.values())
    if isinstance(value, tuple):
        return type(value)(*items.values()) if hasattr(value, "_make") else type(value)([*items.values()])
    twin = copy.copy(value)
    for key, item in items.items():
        if isinstance(twin, dict | UserDict):
            twin[key] = item
        else:
            object.__setattr__(twin, key, item)  # A dataclass may be frozen.
    return twin


def mapped(value: Any, kind: type[Any], change: Callable[[Any], Any]) -> Any:
    """A copy of nested arguments, with each member of one type changed."""
    if isinstance(value, kind):
        return change(value)
    # Nearly every call is for a tuple or a dictionary, so they take the short way.
    if type(value) is tuple:
        return tuple([mapped(item, kind, change) for item in value])
    if type(value) is dict:
        return {key: mapped(item, kind, change) for key, item in value.items()}
    if (items := entries(value)) is not None:
        return refilled(value, {key: mapped(item, kind, change) for key, item in items.items()})
    if isinstance(value, slice):
        return slice(*mapped((value.start, value.stop, value.step), kind, change))
    return value


def members_of(value: Any, kind: type[Any]) -> list[Any]:
    """The members of one type in nested arguments."""
    members: list[Any] = []
    mapped(value, kind, members.append)
    return members


@dataclass(frozen=True, eq=False)
class Vertex:
    name: str
    kind: Literal["input", "tensor", "module", "function", "method"]
    target: Any
    """By kind: a shape, a part's path (tensor and module), a callable, or a method's name."""
    arguments: Arguments = field(default_factory=lambda: ((), {}))
    training_arguments: Arguments | None = None
    """The arguments in training, where they differ, as those of `functional.dropout` do."""
    spec: BaseLayer | None = None
    """What an edit made the vertex from."""
    dropout: float = 0.0
    """The probability to drop a value of the first input in training."""

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(ref.name for ref in members_of(self.arguments, Ref)))

    @property
    def path(self) -> str | None:
        """Where its module or tensor is kept. Vertices that share weights share a path."""
        return self.target if self.kind in ("module", "tensor") else None

    def rewired(self, names: Mapping[str, str]) -> Vertex:
        """The same vertex, reading from other inputs."""
        if names.keys().isdisjoint(self.inputs):
            return self
        both = (self.arguments, self.training_arguments)
        arguments, training = mapped(both, Ref, lambda ref: Ref(names.get(ref.name, ref.name)))
        return dataclasses.replace(self, arguments=arguments, training_arguments=training)

    def run(self, part: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.kind == "tensor":
            return part
        if self.kind == "method":
            return getattr(args[0], self.target)(*args[1:], **kwargs)
        return (part if self.kind == "module" else self.target)(*args, **kwargs)

    def works_in_place(self, part: Part | None) -> bool:
        if self.kind == "module":
            return getattr(part, "inplace", False) is True
        if self.kind in ("input", "tensor"):
            return False
        name = self.target if self.kind == "method" else self.target.__name__
        # operator.and_ and operator.or_ end that way only to avoid the keywords.
        marked = name.endswith("_") and not name.endswith("__") and name not in ("and_", "or_")
        return marked or self.arguments[1].get("inplace") is True


@dataclass(frozen=True, eq=False)
class Fresh:
    """Weights that `build` will draw, once the configuration is known."""

    init: Init | None = None
    rows: Tensor | None = None
    """Marks the outputs to draw, if the others keep their weights."""


@dataclass
class Graph:
    """While it is being edited, a vertex or an output may name a vertex that is not there.

    Edits replace parts and never change them, since their weights still belong to the source.
    """

    vertices: dict[str, Vertex]
    outputs: list[str]
    parts: dict[str, Part]
    classifier: str | None = None
    frozen: set[str] = field(default_factory=set)
    new: set[str] = field(default_factory=set)
    """The paths of untrained parts."""
    fresh: dict[str, Fresh] = field(default_factory=dict)
    fixed: set[str] = field(default_factory=set)
    """Parameters that the source did not train."""
    unsaved: set[str] = field(default_factory=set)
    """Constants, which stay out of the state dict."""
    notes: list[str] = field(default_factory=list)

    def copy(self) -> Graph:
        """A graph that can be edited apart from this one. It shares the parts."""
        return Graph(**{key: copy.copy(value) for key, value in vars(self).items()})

    @property
    def inputs(self) -> list[str]:
        return [name for name, vertex in self.vertices.items() if vertex.kind == "input"]

    def part(self, name: str) -> Part | None:
        path = self.vertices[name].path
        return None if path is None else self.parts[path]

    def parameters(self, name: str) -> list[nn.Parameter]:
        return [tensor for tensor in tensors(self.part(name)).values() if isinstance(tensor, nn.Parameter)]

    def is_new(self, name: str) -> bool:
        return self.vertices[name].path in self.new

    def like(self) -> Tensor:
        """An empty tensor on the device, and of the type, that the weights have."""
        weights = (t for part in self.parts.values() for t in tensors(part).values() if t.is_floating_point())
        return next(weights, torch.empty(0)).new_empty(0)

    def members(self, name: str) -> list[str]:
        """The vertex of this name with its helpers, or all the vertices of a container."""
        members = [other for other in self.vertices if is_within(other, name)]
        if not members:
            around = next((other for other in self.vertices if is_within(name, other)), None)
            if around and self.vertices[around].kind == "module":
                raise UsageError(f"There is no vertex {name!r}: {around!r} is one vertex. Name that instead.")
            known = {prefix for other in self.vertices for prefix in prefixes(other)}
            hint = did_you_mean(name, sorted(known)) or " summary() lists them."
            raise UsageError(f"There is no vertex called {name!r}.{hint}")
        return members

    def resolve(self, name: str) -> str:
        """The vertex that a name means. A container's name means its output."""
        return name if name in self.vertices else self.members(name)[-1]

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These vertices and all that feed them."""
        seen: set[str] = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in seen and name in self.vertices:
                seen.add(name)
                waiting += self.vertices[name].inputs
        return seen

    def descendants(self, names: Iterable[str]) -> set[str]:
        """These vertices and all that they feed."""
        seen = set(names)
        for name, vertex in self.vertices.items():
            if not seen.isdisjoint(vertex.inputs):
                seen.add(name)
        return seen

    def rewire(self, names: Mapping[str, str]) -> None:
        self.vertices = {name: vertex.rewired(names) for name, vertex in self.vertices.items()}
        self.outputs = [names.get(name, name) for name in self.outputs]

    def add(self, vertex: Vertex) -> None:
        """Add a vertex: last, unless others were waiting for it, and then before the first of them."""
        if any(vertex.name in self.vertices[name].inputs for name in self.ancestors(vertex.inputs)):
            raise UsageError(f"{vertex.name!r} would feed itself. Give it inputs that come before it.")
        waiting = self.descendants([vertex.name])
        order = list(self.vertices)
        first = next((place for place, name in enumerate(order) if name in waiting), len(order))
        needed = self.ancestors(vertex.inputs).union(order[:first])
        before = {name: other for name, other in self.vertices.items() if name in needed}
        self.vertices = before | {vertex.name: vertex} | self.vertices

    def drop(self, names: Iterable[str]) -> None:
        """Take vertices out, with the parts that no other uses."""
        for name in list(names):
            del self.vertices[name]
        paths = {vertex.path for vertex in self.vertices.values()}
        self.parts = {path: part for path, part in self.parts.items() if path in paths}
        self.fresh = {path: fresh for path, fresh in self.fresh.items() if path in paths}
        self.frozen &= self.vertices.keys()
        self.new &= self.parts.keys()
        self.fixed = {key for key in self.fixed if not paths.isdisjoint(prefixes(key))}
        if self.classifier and not any(overlap(name, self.classifier) for name in self.vertices):
            self.classifier = None


def is_within(name: str, container: str) -> bool:
    return name == container or name.startswith((f"{container}.", f"{container}:"))


def overlap(name: str, other: str) -> bool:
    return is_within(name, other) or is_within(other, name)


def prefixes(name: str) -> Iterator[str]:
    """`a`, `a.b` and `a.b.c` for the last of them."""
    steps = name.split(".")
    return (".".join(steps[: count + 1]) for count in range(len(steps)))


def tensors(part: Part | None, path: str = "") -> dict[str, Tensor]:
    """A part's parameters and buffers, by their keys."""
    if isinstance(part, nn.Module):
        return dict(part.named_parameters(path)) | dict(part.named_buffers(path))
    return {} if part is None else {path: part}


def has_foreign_modules(*networks: nn.Module) -> bool:
    """Whether any module comes from outside the libraries whose habits are known."""
    parts = (part for network in networks for part in network.modules())
    return any(type(part).__module__.partition(".")[0] not in LIBRARIES for part in parts)


def without_weights(module: nn.Module) -> nn.Module:
    """A copy of a module that shares its parameters."""
    return copy.deepcopy(module, {id(parameter): parameter for parameter in module.parameters()})
