"""The width edits: `n_out_replace`, which follows a change through the graph, and `n_in_replace`.

There is no table of operations. Each vertex downstream is run at the new width, and its shape says whether
the change goes on. Where weights are to be kept, random values show which channel went where.
"""

import dataclasses
from collections.abc import Mapping
from typing import NoReturn

import torch
from torch import nn

from zoo.errors import UsageError
from zoo.graph import limits
from zoo.graph.editing.construction import make
from zoo.graph.editing.origins import Trial, changed_axis
from zoo.graph.editing.output import operation
from zoo.graph.editing.resized_modules import (
    Channels,
    channel_axis,
    is_depthwise,
    is_per_channel,
    resize_affine,
    resize_per_channel,
    weight_count,
    widths,
)
from zoo.graph.editing.surgery import has_weights, weighted_layer
from zoo.graph.modules import Affine, affine
from zoo.graph.shapes import Misfit, Probe, Value, evaluate
from zoo.graph.specs import layers
from zoo.graph.specs.configuration import Init
from zoo.graph.specs.edits import NInReplace, NOutReplace
from zoo.graph.structure import Fresh, Graph, Ref, Vertex, is_within


class _Coupled(Exception):
    """More layers must take the new width."""


class _Flow:
    """Carries a new width from a layer, and those coupled to it, to all that they feed."""

    def __init__(self, graph: Graph, values: Mapping[str, Value], edit: NOutReplace, n: int) -> None:
        self.graph, self.old, self.edit, self.n = graph, values, edit, n
        self.target = weighted_layer(graph, edit.name)
        self.width = widths(self._layer(self.target))[1]
        self.sources = self._producers(self.target)
        while True:
            try:
                self._carry()
                break
            except _Coupled:
                continue

    def _layer(self, name: str) -> Affine:
        layer = affine(self.graph.part(name))
        assert layer is not None
        return layer

    def _refuse(self, name: str, reason: str) -> NoReturn:
        what = operation(self.graph, self.graph.vertices[name])
        raise UsageError(
            f"{self.target!r} can't go from {self.width} to {self.n} outputs: {name!r} ({what}) is in the "
            f"way. {reason} Choose another layer or width, or replace that vertex."
        )

    def _producers(self, start: str) -> set[str]:
        """The layers that set the width of a vertex's channels."""
        producers, seen, waiting = set(), set(), [start]
        while waiting:
            name = waiting.pop()
            if name in seen:
                continue
            seen.add(name)
            part, layer = self.graph.part(name), affine(self.graph.part(name))
            if layer and not (is_depthwise(layer) and len(set(widths(layer))) == 1):
                if widths(layer)[1] != self.width:
                    self._refuse(name, f"It has {widths(layer)[1]} outputs.")
                producers.add(name)
                continue
            wide = [n for n in self.graph.vertices[name].inputs if self.width in self.old[n].whole_shape[1:]]
            is_passive = layer or not has_weights(self.graph, name) or is_per_channel(part, self.width)
            if not (wide and is_passive and self.old[name].is_data):
                self._refuse(name, f"The widths must agree, and its shape {self.old[name].text} is fixed.")
            waiting += wide
        return producers

    def _carry(self) -> None:
        self.new: dict[str, Value] = dict(self.old)
        self.changed: dict[str, Channels] = {}
        self.parts: dict[str, nn.Module] = {}
        self.drawn: dict[str, Channels] = {}
        """The layers whose outputs were resized, as against those that only read the new width."""
        self.weights = 0
        for name, vertex in self.graph.vertices.items():
            is_reached = name in self.sources or any(source in self.changed for source in vertex.inputs)
            if is_reached and name in self.old:
                self._visit(vertex)

    def _visit(self, vertex: Vertex) -> None:
        name = vertex.name
        try:
            if resized := self._resized(vertex):
                self.parts[name] = resized
            self.new[name] = evaluate(vertex, self.parts.get(name, self.graph.part(name)), self.new)
        except ValueError as error:
            self._refuse(name, f"That width does not fit, since {error}.")
        except Misfit as error:
            self._couple(vertex)
            self._refuse(name, str(error))
        if self.old[name].shape is not None and self.new[name].shape is None:
            self._refuse(name, f"It would turn {self.old[name].text} into {self.new[name].text}.")
        if self.new[name].matches(self.old[name]):
            self._couple(vertex)  # A width of 1 is broadcast, and so raises no error.
            must_hold = self.edit.keep_weights and self.n > self.width and name not in self.parts
            if must_hold and not self._trial(vertex).is_unaffected():
                self._refuse(name, "It mixes the channels, so widening would change the results.")
        elif name in self.drawn:
            self.changed[name] = self.drawn[name]
        else:
            self.changed[name] = self._passed_on(vertex)

    def _couple(self, vertex: Vertex) -> None:
        """Where a resized tensor meets one of the old width, as in a residual add, resize that one too."""
        axes = [changed_axis(self.old[n], self.new[n]) for n in vertex.inputs if n in self.changed]
        ranks = [len(self.old[n].whole_shape) for n in vertex.inputs if n in self.changed]
        from_end = {axis - rank for axis, rank in zip(axes, ranks, strict=True) if axis is not None}
        for name in vertex.inputs:
            shape = self.old[name].whole_shape
            meets = name not in self.changed and any(shape[axis:][:1] == (self.width,) for axis in from_end)
            if meets and (more := self._producers(name) - self.sources):
                self.sources |= more
                raise _Coupled

    def _resized(self, vertex: Vertex) -> nn.Module | None:
        name, part = vertex.name, self.graph.part(vertex.name)
        if not isinstance(part, nn.Module) or not vertex.inputs:
            return None
        source = vertex.inputs[0]
        old, new = self.old[source].whole_shape, self.new[source].whole_shape
        if layer := affine(part):
            axis = channel_axis(layer)
            inputs = self._arriving(name, source, new[axis]) if new[axis] != old[axis] else None
            if inputs or name in self.sources:
                self._count(layer, new[axis], self.n if name in self.sources else widths(layer)[1])
            if name in self.sources:
                self.drawn[name] = Channels.resized(self.width, self.n, self.edit.keep_weights)
            elif inputs and is_depthwise(layer):
                self.drawn[name] = inputs.repeated(widths(layer)[1] // widths(layer)[0])
            return resize_affine(part, inputs, self.drawn.get(name)) if inputs or name in self.drawn else None
        place = changed_axis(self.old[source], self.new[source])
        if place is None:
            return None
        if isinstance(vertex.spec, layers.Head):
            if self.edit.keep_weights and name not in self.graph.fresh:
                self._refuse(name, "A head plugin can't keep its weights at another width.")
            return make(name, vertex.spec, new[1:]).to(self.graph.like()).eval()
        if is_per_channel(part, old[place]):
            return resize_per_channel(part, old[place], self._arriving(name, source, new[place]))
        return None

    def _count(self, layer: Affine, inputs: int, outputs: int) -> None:
        self.weights += weight_count(layer, inputs, outputs)
        limits.check_weights(f"Giving {self.target!r} {self.n:,} outputs", self.weights)

    def _arriving(self, name: str, source: str, count: int) -> Channels:
        origins = self.changed[source].origins
        if self.edit.keep_weights and (origins is None or len(origins) != count):
            while lost := [n for n in self.graph.vertices[source].inputs if self._is_lost(n)]:
                source = lost[0]
            self._refuse(source, f"It mixes the channels, so keep_weights can't keep those of {name!r}.")
        return Channels(count, origins)

    def _is_lost(self, name: str) -> bool:
        return name in self.changed and self.old[name].is_data and self.changed[name].origins is None

    def _passed_on(self, vertex: Vertex) -> Channels:
        name = vertex.name
        axis = changed_axis(self.old[name], self.new[name])
        if axis is None or not self.edit.keep_weights or any(map(self._is_lost, vertex.inputs)):
            return Channels(0)
        if name in self.parts and self.n < self.width:
            return self.changed[
                vertex.inputs[0]
            ]  # Narrowing changes the results anyway, so any norm will do.
        return self._trial(vertex).channels(axis)

    def _trial(self, vertex: Vertex) -> Trial:
        part = self.graph.part(vertex.name)
        return Trial(vertex, (part, self.parts.get(vertex.name, part)), self.old, self.new, self.changed)


def replace_outputs(graph: Graph, probe: Probe, edit: NOutReplace, n: int) -> None:
    target = weighted_layer(graph, edit.name)
    values = probe.require(graph, [target])
    layer = affine(graph.part(target))
    assert layer is not None
    is_same = n == widths(layer)[1]
    if is_same and edit.keep_weights:
        return
    _free_flattening(graph, values)
    # At the same width no shape would change, so another width shows which layers read this one.
    flow = _Flow(graph, values, edit, 2 * n if is_same else n)
    for name, part in flow.parts.items():
        spec = graph.vertices[name].spec
        init = edit.init if name in flow.drawn else edit.init_next or getattr(spec, "init", None) or edit.init
        if is_same:
            part = _reset(graph.part(name))
        _replace(graph, name, part, init, keep=edit.keep_weights, outputs=flow.drawn.get(name))
        if name in flow.drawn and isinstance(spec, layers.Head):
            resized = spec.model_copy(update={"classes": n})
            graph.vertices[name] = dataclasses.replace(graph.vertices[name], spec=resized)
    if coupled := [name for name in graph.vertices if name in flow.sources and name != target]:
        graph.notes.append(f"{target} shares its width with {', '.join(coupled)}, now {n} wide too.")


def _free_flattening(graph: Graph, values: Mapping[str, Value]) -> None:
    """Turn the likes of `x.view(-1, 400)` into the flattening that they mean, which takes any width."""
    for name, vertex in graph.vertices.items():
        if vertex.target == "reshape" and name in values and len(values[name].shape or ()) == 1:
            source = vertex.inputs[0]
            if values[source].shape:
                graph.vertices[name] = Vertex(name, "method", "flatten", ((Ref(source), 1), {}))


def _reset(part: object) -> nn.Module:
    """A norm at its starting values. Other layers are drawn by `build`."""
    assert isinstance(part, nn.Module)
    width = next((tensor.numel() for tensor in (*part.parameters(), *part.buffers())), 0)
    return resize_per_channel(part, width, Channels(width)) if is_per_channel(part, width) else part


def _replace(
    graph: Graph,
    name: str,
    part: nn.Module,
    init: Init | None,
    *,
    keep: bool,
    outputs: Channels | None = None,
) -> None:
    path = graph.vertices[name].target
    if sharing := [n for n, v in graph.vertices.items() if n != name and v.path and is_within(v.path, path)]:
        raise UsageError(
            f"{name!r} shares its weights with {sharing[0]!r}, so it can't be resized. Replace it."
        )
    graph.parts[path] = part
    if not graph.parameters(name):
        return
    earlier = graph.fresh.get(path)
    if not keep:
        if name in graph.frozen:
            raise UsageError(
                f"That edit re-initialises {name!r}, which is frozen and so would stay untrained. "
                "Freeze an earlier vertex, call unfreeze() first, or pass keep_weights=True."
            )
        graph.new.add(path)
        graph.fixed = {key for key in graph.fixed if not is_within(key, path)}
        graph.fresh[path] = Fresh(init or (earlier.init if earlier else None))
    elif outputs and outputs.origins is not None and (earlier is None or earlier.rows is not None):
        rows = outputs.origins < 0
        if earlier and earlier.rows is not None:
            rows = outputs.take(earlier.rows, 0, True)
        graph.fresh[path] = Fresh(init, rows)


def replace_inputs(graph: Graph, edit: NInReplace, n: int) -> None:
    name = weighted_layer(graph, edit.name)
    part, layer = graph.part(name), affine(graph.part(name))
    assert isinstance(part, nn.Module) and layer is not None
    old = widths(layer)[0]
    if is_depthwise(layer):
        raise UsageError(f"{name!r} is depthwise, so its inputs set its outputs. Use n_out_replace.")
    limits.check_weights(f"Giving {name!r} {n:,} inputs", weight_count(layer, n, widths(layer)[1]))
    try:
        resized = resize_affine(part, Channels.resized(old, n, edit.keep_weights), None)
    except ValueError as error:
        raise UsageError(f"{name!r} can't take {n} inputs, since {error}.") from None
    before = graph.ancestors(graph.vertices[name].inputs)
    inputs = [other for other in graph.inputs if other in before]
    is_first = len(inputs) == 1 and not any(has_weights(graph, other) for other in before)
    axis = -1 if isinstance(layer, nn.Linear) else 0
    if is_first and (shape := list(graph.vertices[inputs[0]].target))[axis] == old:
        shape[axis] = n
        limits.check_input(shape)
        graph.vertices[inputs[0]] = Vertex(inputs[0], "input", tuple(shape))
        if edit.keep_weights and n == 1 and not isinstance(layer, nn.Linear):
            # A grey picture then gives what it gave as three equal channels.
            with torch.no_grad():
                next(resized.parameters()).copy_(layer.weight.sum(1, keepdim=True))
    _replace(graph, name, resized, edit.init, keep=edit.keep_weights)
