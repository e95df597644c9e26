"""Runs a graph as an `nn.Module`."""

from __future__ import annotations

import dataclasses
from typing import Any, Self
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from zoo import private_api
from zoo.errors import UsageError
from zoo.graph.program import Program, program_of
from zoo.graph.structure import Graph, Part, prefixes

_programs: WeakKeyDictionary[nn.Module, dict[bool, Program]] = WeakKeyDictionary()
"""By whether they train. They are kept outside the modules, which could not be pickled with them."""


class Container(nn.Module):
    """Holds parts under their paths."""


class Runner(nn.Module):
    """Holds a graph's parts under their paths, so that the keys of its state follow the vertices' names."""

    def __init__(self, graph: Graph, *, always_tuple: bool = False) -> None:
        super().__init__()
        # The module tree alone holds the parts, since `.to()` replaces buffers.
        self._graph = dataclasses.replace(graph, parts={})
        self._always_tuple = always_tuple
        self._inputs = graph.inputs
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
            modules = private_api.submodules(part)
            part = modules[name] if name in modules else nn.Module.__getattr__(part, name)
        return part

    def current_graph(self) -> Graph:
        """The graph, with the parts as they are now."""
        graph = self._graph.copy()
        graph.parts = {v.path: self._part(v.path) for v in graph.vertices.values() if v.path}
        return graph

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for vertex in self._graph.vertices.values():
            if vertex.kind == "module" and vertex.name in self._graph.frozen:
                self._part(vertex.target).eval()
        return self

    def forward(self, *inputs: Tensor) -> Any:
        if len(inputs) != len(self._inputs):
            raise UsageError(f"The network takes {', '.join(self._inputs)}, but got {len(inputs)} inputs.")
        programs = _programs.setdefault(self, {})
        if self.training not in programs:
            programs[self.training] = program_of(self.current_graph(), training=self.training)
        outputs = programs[self.training](self._part, *inputs)
        return outputs if self._always_tuple or len(outputs) > 1 else outputs[0]
