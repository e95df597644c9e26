"""Runs a graph as an `nn.Module`."""

from __future__ import annotations

import dataclasses
import operator
from collections import Counter
from typing import Any, NamedTuple, Self

from torch import Tensor, nn
from torch.nn import functional

from zoo import private_api
from zoo.errors import UsageError
from zoo.graph.structure import Graph, Part, Ref, Vertex, mapped, prefixes

# Their results are new tensors that autograd does not keep.
_SAFE_TO_OVERWRITE = (nn.Conv2d, nn.Linear, nn.BatchNorm2d, nn.BatchNorm1d)


class Container(nn.Module):
    """Holds parts under their paths."""


class _Step(NamedTuple):
    vertex: Vertex
    frozen: bool
    copies_input: bool
    last_uses: list[str]


class Runner(nn.Module):
    """Holds a graph's parts under their paths, so that the keys of its state follow the vertices' names."""

    def __init__(self, graph: Graph, *, always_tuple: bool = False) -> None:
        super().__init__()
        # The module tree alone holds the parts, since `.to()` replaces buffers.
        self._graph = dataclasses.replace(graph, parts={})
        self._always_tuple = always_tuple
        self._inputs = graph.inputs
        self._steps = _steps(graph)
        for path, part in graph.parts.items():
            if not any(prefix in graph.parts for prefix in prefixes(path) if prefix != path):
                self._install(path, part, saved=path not in graph.unsaved)

    def _install(self, path: str, part: Part, *, saved: bool) -> None:
        # Not by setattr, which would refuse a vertex called `backbone` or `outputs`.
        *folders, name = path.split(".")
        home: Any = self
        for folder in folders:
            home = private_api.members(home)["modules"].setdefault(folder, Container())
        is_parameter = isinstance(part, nn.Parameter)
        kind = "modules" if isinstance(part, nn.Module) else "parameters" if is_parameter else "buffers"
        private_api.members(home)[kind][name] = part
        if kind == "buffers" and not saved:
            private_api.exclude_from_state(home, name)

    def _part(self, path: str) -> Any:
        part: Any = self
        for name in path.split("."):
            modules = private_api.members(part)["modules"]
            part = modules[name] if name in modules else nn.Module.__getattr__(part, name)
        return part

    def current_graph(self) -> Graph:
        """The graph, with the parts as they are now."""
        graph = self._graph.copy()
        graph.parts = {v.path: self._part(v.path) for v in graph.vertices.values() if v.path}
        return graph

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for step in self._steps:
            if step.frozen and step.vertex.kind == "module":
                self._part(step.vertex.target).eval()
        return self

    def forward(self, *inputs: Tensor) -> Any:
        if len(inputs) != len(self._inputs):
            raise UsageError(f"The network takes {', '.join(self._inputs)}, but got {len(inputs)} inputs.")
        values: dict[str, Any] = dict(zip(self._inputs, inputs, strict=True))
        for vertex, frozen, copies_input, last_uses in self._steps:
            training = self.training and not frozen
            arguments = (training and vertex.training_arguments) or vertex.arguments
            args, kwargs = mapped(arguments, Ref, lambda ref: values[ref.name])
            if training and vertex.dropout:
                args = (functional.dropout(args[0], vertex.dropout), *args[1:])
            elif copies_input and args:
                args = (args[0].clone(), *args[1:])
            values[vertex.name] = vertex.run(vertex.path and self._part(vertex.path), args, kwargs)
            for name in last_uses:
                del values[name]
        outputs = tuple(values[name] for name in self._graph.outputs)
        return outputs if self._always_tuple or len(outputs) > 1 else outputs[0]


def _steps(graph: Graph) -> list[_Step]:
    readers = Counter(name for vertex in graph.vertices.values() for name in vertex.inputs)
    readers.update(graph.outputs)
    last_reader = {name: vertex.name for vertex in graph.vertices.values() for name in vertex.inputs}

    def may_overwrite(name: str) -> bool:
        """After surgery a value may have gained a reader, or come from the feature cache."""
        vertex, part = graph.vertices[name], graph.part(name)
        if readers[name] > 1:
            return False
        if isinstance(part, nn.Identity):
            return may_overwrite(vertex.inputs[0])
        return type(part) in _SAFE_TO_OVERWRITE or vertex.target is operator.add

    steps = []
    for name, vertex in graph.vertices.items():
        if vertex.kind != "input":
            copies = vertex.works_in_place(graph.part(name)) and not all(
                map(may_overwrite, vertex.inputs[:1])
            )
            done = [
                other for other in vertex.inputs if last_reader[other] == name and other not in graph.outputs
            ]
            steps.append(_Step(vertex, name in graph.frozen, copies, done))
    return steps
