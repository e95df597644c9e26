"""Turns a module into a graph with `torch.fx`, and names the vertices."""

from __future__ import annotations

import copy
import dataclasses
import operator
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn

from zoo import private_api
from zoo.graph.shapes import Probe, is_settled
from zoo.graph.structure import (
    Graph,
    Ref,
    Vertex,
    entries,
    has_foreign_modules,
    is_within,
    mapped,
    members_of,
    refilled,
    tensors,
    without_weights,
)
from zoo.graph.tracing.example import Example

WHOLE = "model"
"""The vertex of a network that can't be traced inside at all."""
_LAYERS = (*private_api.layer_bases(), nn.Linear, nn.LayerNorm, nn.GroupNorm)


class _Scope(NamedTuple):
    """A call of a container. Its name differs from its path from the second call on."""

    path: str
    name: str

    def child(self, name: str) -> str:
        return f"{self.name}.{name}" if self.name else name


class _Tracer(fx.Tracer):
    """One pass over a module, which records vertices in place of fx's numbered nodes."""

    def __init__(
        self,
        root: nn.Module,
        shapes: Mapping[str, tuple[int, ...]],
        opaque: set[str],
        layouts: Mapping[str, Any],
    ) -> None:
        timm = sys.modules.get("timm.layers")
        super().__init__(autowrap_functions=tuple(timm.get_notrace_functions()) if timm else ())
        self.shapes, self.opaque, self.layouts = shapes, opaque, layouts
        self.paths = {id(tensor): path for path, tensor in tensors(root).items()}
        self.reserved = {path for path, _ in root.named_modules()} | set(self.paths.values())
        self.taken: set[str] = set()
        self.stack = [_Scope("", "")]
        self.vertices: dict[str, Vertex] = {}
        self.owners: dict[str, str] = {}
        """The path of the module in whose `forward` each vertex arose."""
        self.constants: dict[str, Tensor] = {}
        self.outputs: list[str] = []
        self.not_tensors: set[str] = set()
        """The parts of modules' results that are numbers, text and the like."""
        self.nodes: dict[int, fx.Node] = {}
        self.overwritten: dict[str, str] = {}
        self.writers: list[str] = []
        self.parts: dict[str, Any] = dict(root.named_modules()) | tensors(root)
        self.probe = Probe()
        self.is_probing = False
        self.trace(root)
        self.is_one_vertex = "" in opaque or _is_leaf(root, "")

    def create_args_for_root(self, *_args: Any, **_kwargs: Any) -> tuple[Any, list[Any]]:
        # Calling the root as a user does leaves optional arguments, such as attn_mask, at their defaults.
        def call(*inputs: fx.Proxy) -> None:
            names = (self._ref(proxy.node).name for proxy in members_of(self.root(*inputs), fx.Proxy))
            self.outputs = [name for name in names if name not in self.not_tensors]

        return call, [self.create_proxy("placeholder", name, (), {}) for name in self.shapes]

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self.is_probing:
            return forward(*args, **kwargs)
        path = self.path_of_module(m) if m is not self.root else ""
        if path not in self.opaque and not _is_leaf(m, path):
            self.stack.append(_Scope(path, self._name_call(path) if path else ""))
            try:
                return forward(*args, **kwargs)
            except Exception:
                # User code meets a proxy with any kind of error. The next pass has this module as a leaf.
                self.opaque.add(path)
            finally:
                self.stack.pop()
        return self._unpacked(
            self.create_proxy("call_module", path or WHOLE, args, kwargs), self.layouts.get(path)
        )

    def _unpacked(self, proxy: fx.Proxy, layout: Any) -> Any:
        """A result of several parts as its caller would get it, with a vertex for each part."""
        if (parts := entries(layout)) is None:
            return proxy
        source = self._ref(proxy.node)
        read = operator.getitem if hasattr(type(layout), "__getitem__") else getattr
        labels = getattr(layout, "_fields", None) if isinstance(layout, tuple) else None
        for (key, part), label in zip(parts.items(), labels or parts, strict=True):
            if part is not None:
                name = self._unique(f"{source.name}:{str(label).replace('.', '_')}")
                node = self._record(Vertex(name, "function", read, ((source, key), {})))
                if part is not ...:
                    self.not_tensors.add(name)
                parts[key] = self._unpacked(self.proxy(node), part)
        return refilled(layout, parts)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        # Buffers too: what is computed from one must follow the weights that are loaded later.
        is_traced = id(attr_val) in self.paths and not self.is_probing
        return self.proxy(self.create_arg(attr_val)) if is_traced else attr_val

    def to_bool(self, obj: fx.Proxy) -> bool:
        """A condition on one sample's shape has one answer, since the input's shape is fixed."""
        name = self._ref(obj.node).name
        graph = Graph(self.vertices, [name], self.parts | self.constants)
        needed = graph.ancestors([name])
        graph.vertices = {other: vertex for other, vertex in self.vertices.items() if other in needed}
        self.is_probing = True
        try:
            values = self.probe.require(graph, [name])
        finally:
            self.is_probing = False
        if not is_settled(graph, values, name):
            raise fx.proxy.TraceError("A condition depends on the input's values or on the batch size.")
        return bool(values[name].examples[0])

    def create_arg(self, a: Any) -> Any:
        if isinstance(a, nn.Module):
            raise fx.proxy.TraceError("A module is passed as an argument.")
        if type(a) is not dict and not isinstance(a, tuple | list) and (parts := entries(a)):
            # fx would pass a plain dictionary in place of any other kind.
            return refilled(a, {key: self.create_arg(part) for key, part in parts.items()})
        if not isinstance(a, Tensor):
            return super().create_arg(a)
        if id(a) not in self.nodes:
            path = self.paths.get(id(a))
            if path is None:
                path = self._unique(self.stack[-1].child("constant"))
                self.constants[path] = a
            self.nodes[id(a)] = self.create_node("get_attr", path, (), {})
        return self.nodes[id(a)]

    def create_node(self, kind: str, target: Any, args: Any, kwargs: Any, *_: Any, **__: Any) -> fx.Node:
        if kind == "output":
            return self.graph.create_node("placeholder", "value")
        return self._record(self._vertex(kind, target, mapped((args, kwargs), fx.Node, self._ref)))

    def _record(self, vertex: Vertex) -> fx.Node:
        node = self.graph.create_node("placeholder", "value")
        node.meta["vertex"] = vertex.name
        self.vertices[vertex.name] = vertex
        self.owners[vertex.name] = self.stack[-1].path
        if vertex.inputs and vertex.works_in_place(self.parts.get(vertex.path or "")):
            self.overwritten[vertex.inputs[0]] = vertex.name
            self.writers.append(vertex.name)
        return node

    def _vertex(self, kind: str, target: Any, arguments: Any) -> Vertex:
        if kind == "placeholder":
            return Vertex(self._unique(target), "input", self.shapes[target])
        if kind == "get_attr":
            return Vertex(target, "tensor", target)
        if kind == "call_module":
            return Vertex(self._name_call(target), "module", target, arguments)
        if kind == "call_function":
            label = arguments[0][1] if target is getattr else target.__name__
            return Vertex(self._unique(self.stack[-1].child(label)), "function", target, arguments)
        name = self._unique(self.stack[-1].child(target))
        if target == "view" and not members_of(arguments, torch.dtype):
            target = "reshape"  # A view fails on channels-last memory.
        return Vertex(name, "method", target, arguments)

    def _ref(self, node: fx.Node) -> Ref:
        """What reads a tensor after it was changed in place reads the vertex that changed it."""
        name = node.meta["vertex"]
        while name in self.overwritten:
            name = self.overwritten[name]
        return Ref(name)

    def _name_call(self, path: str) -> str:
        scope = self.stack[-1]
        inside = scope.path and is_within(path, scope.path)
        return self._unique(scope.name + path.removeprefix(scope.path) if inside else path, own=path)

    def _unique(self, base: str, own: str | None = None) -> str:
        name, count = base, 1
        while name in self.taken or (name in self.reserved and name != own):
            count += 1
            name = f"{base}@{count}"
        self.taken.add(name)
        return name

    def needed(self, outputs: int) -> dict[str, Vertex]:
        """The inputs, and the vertices that the first so many outputs need."""
        names = Graph(self.vertices, [], {}).ancestors(self.outputs[:outputs])
        return {name: v for name, v in self.vertices.items() if name in names or v.kind == "input"}


def _is_leaf(module: nn.Module, path: str) -> bool:
    if getattr(module, "is_vertex", False) or isinstance(module, (*_LAYERS, torch.jit.ScriptModule)):
        return True
    if isinstance(module, nn.Sequential):
        return False
    childless = bool(path) and next(module.children(), None) is None
    return childless or type(module).__module__.startswith("torch.nn")


def trace(source: nn.Module, shapes: Mapping[str, tuple[int, ...]], classifier: str | None = None) -> Graph:
    """The graph of a module, which shares its parameters and leaves it unchanged."""
    timm = sys.modules.get("timm.layers")
    listed = set(timm.get_notrace_modules()) if timm else set()
    opaque = {
        path
        for path, module in source.named_modules()
        if type(module) in listed and not is_within(classifier or "", path)
    }
    if not has_foreign_modules(source):
        return _traced(source, shapes, classifier, opaque, {})
    example = Example(source, shapes)
    graph = _traced(source, shapes, classifier, opaque, example.layouts)
    # Code can take another path for a proxy with no error, as `isinstance(x, Tensor)` does.
    if "" not in opaque and example.contradicts(graph):
        return _traced(source, shapes, classifier, {""}, example.layouts)
    return graph


def _traced(
    source: nn.Module,
    shapes: Mapping[str, tuple[int, ...]],
    classifier: str | None,
    opaque: set[str],
    layouts: Mapping[str, Any],
) -> Graph:
    """The graph, once `opaque` has gained each module that must be one vertex."""
    scratch = without_weights(source)  # A forward that keeps a value on its module would keep a proxy.
    while True:
        before = len(opaque)
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            inference = _Tracer(scratch.eval(), shapes, opaque, layouts)
            training = _Tracer(scratch.train(), shapes, opaque, layouts)
        if len(opaque) == before:
            opaque |= _unfaithful(inference, training)
        if len(opaque) == before:
            break
    graph = _graph(without_weights(source).eval(), inference, training)
    graph.classifier = f"{WHOLE}.{classifier}" if classifier and inference.is_one_vertex else classifier
    return graph


def _unfaithful(inference: _Tracer, training: _Tracer) -> set[str]:
    """The modules whose behaviour one graph can't hold."""
    if not inference.outputs:
        return {""}
    # Outputs that only training has, such as Inception's auxiliary ones, are left out.
    ours, theirs = inference.needed(len(inference.outputs)), training.needed(len(inference.outputs))
    owners = inference.owners | training.owners
    odd = ours.keys() ^ theirs.keys()
    for tracer in (inference, training):
        # A write that nothing reads went through a view, or into a buffer.
        read = {name for vertex in tracer.vertices.values() for name in vertex.inputs}
        odd |= set(tracer.writers) - read - set(tracer.outputs)
    odd = odd or {
        name
        for name, vertex in ours.items()
        if (vertex.target, vertex.inputs) != (theirs[name].target, theirs[name].inputs)
        or (name in inference.constants and not inference.constants[name].equal(training.constants[name]))
    }
    return {owners[name] for name in odd}


def _graph(root: nn.Module, inference: _Tracer, training: _Tracer) -> Graph:
    graph = Graph({}, inference.outputs, {})
    modules = {WHOLE: root} if inference.is_one_vertex else dict(root.named_modules())
    stored, saved = tensors(root) | inference.constants, root.state_dict(keep_vars=True)
    for name, vertex in inference.needed(len(inference.outputs)).items():
        if vertex.arguments != training.vertices[name].arguments:
            vertex = dataclasses.replace(vertex, training_arguments=training.vertices[name].arguments)
        if vertex.kind == "tensor":
            graph.parts[name] = stored[name].detach() if name in inference.constants else stored[name]
            if name not in saved:
                graph.unsaved.add(name)
        elif vertex.kind == "module":
            module = modules[vertex.target]
            if vertex.target in graph.parts and not tensors(module):
                # With a module of its own, one call can be frozen while the other trains.
                vertex, module = dataclasses.replace(vertex, target=name), copy.deepcopy(module)
            graph.parts[vertex.target] = module
        graph.vertices[name] = vertex
    graph.fixed = {
        key
        for path, part in graph.parts.items()
        for key, tensor in tensors(part, path).items()
        if isinstance(tensor, nn.Parameter) and not tensor.requires_grad
    }
    return graph
