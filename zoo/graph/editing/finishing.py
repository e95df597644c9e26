"""What `build` does: checks and prunes a graph, copies its weights and applies the configuration."""

import copy
import dataclasses
from collections.abc import Mapping

import torch
from torch import nn

from zoo.errors import UsageError
from zoo.graph.editing.construction import ACTIVATIONS, initialise, make
from zoo.graph.editing.output import is_dropout, logits_layer
from zoo.graph.modules import DROPOUTS, Affine, Layer, affine, is_activated
from zoo.graph.shapes import Probe, Value
from zoo.graph.specs import layers
from zoo.graph.specs.configuration import FineTuneConfiguration
from zoo.graph.structure import Graph, tensors
from zoo.text import some


def finish(edited: Graph, probe: Probe, settings: FineTuneConfiguration) -> tuple[Graph, dict[str, Value]]:
    """A graph with weights of its own, and the values of its vertices."""
    graph = edited.copy()
    values = _check(graph, probe)
    _prune(graph)
    graph.parts = copy.deepcopy(graph.parts)
    with torch.random.fork_rng(devices=[], enabled=settings.seed is not None):
        if settings.seed is not None:
            torch.default_generator.manual_seed(settings.seed)
        _draw(graph, values, settings)
    _set_activations(graph, values, settings)
    _freeze(graph)
    _set_dropout(graph, values, settings)
    graph.fresh = {}
    return graph, {name: values[name] for name in graph.vertices}


def _check(graph: Graph, probe: Probe) -> dict[str, Value]:
    if not graph.outputs:
        raise UsageError("The network has no output. Name one with set_outputs.")
    values = probe.require(graph, graph.outputs)
    for name in graph.outputs:
        if values[name].shape is None:
            raise UsageError(
                f"The output {name!r} gives {values[name].text or 'no tensor'}, not a tensor with the batch "
                "first. Name another with set_outputs."
            )
    return values


def _prune(graph: Graph) -> None:
    needed = graph.ancestors(graph.outputs).union(graph.inputs)
    unused = [name for name in graph.vertices if name not in needed]
    if added := [name for name in unused if graph.vertices[name].spec and name in graph.fresh]:
        graph.notes.append(f"Left out, since no output needs them: {some(added)}. See set_outputs.")
    graph.drop(unused)


def _draw(graph: Graph, values: Mapping[str, Value], settings: FineTuneConfiguration) -> None:
    for vertex in graph.vertices.values():
        if vertex.kind != "module" or vertex.target not in graph.fresh:
            continue
        fresh, spec = graph.fresh[vertex.target], vertex.spec
        init = fresh.init or getattr(spec, "init", None) or settings.init
        if isinstance(spec, layers.Head) and fresh.rows is None:
            # A head draws its own weights, so it is made again under the seed.
            head = make(vertex.name, spec, values[vertex.inputs[0]].whole_shape[1:]).to(graph.like())
            graph.parts[vertex.target] = head
            for module in head.modules():
                if init and isinstance(module, Affine):
                    initialise(module, init)
        elif layer := affine(graph.parts[vertex.target]):
            initialise(layer, init or "xavier", fresh.rows)


def _set_activations(graph: Graph, values: Mapping[str, Value], settings: FineTuneConfiguration) -> None:
    if settings.activation is None:
        return
    last = {logits_layer(graph, values, output) for output in graph.outputs} | {graph.classifier}
    for name, vertex in graph.vertices.items():
        part, fresh = graph.part(name), graph.fresh.get(vertex.path or "")
        if not isinstance(part, Layer) or fresh is None or fresh.rows is not None or name in last:
            continue
        # A source's layer that has no activation is linear by design, or has one in a later vertex.
        is_open = isinstance(vertex.spec, layers.Dense | layers.Conv) and vertex.spec.activation is None
        if is_open or (vertex.spec is None and is_activated(part)):
            part.activation = ACTIVATIONS[settings.activation]()


def _freeze(graph: Graph) -> None:
    """Weights that two vertices share are frozen in both, if in either."""
    held = {id(t) for name in graph.frozen for t in graph.parameters(name)}
    for name, vertex in graph.vertices.items():
        own = {
            k: t
            for k, t in tensors(graph.part(name), vertex.path or "").items()
            if isinstance(t, nn.Parameter)
        }
        for key, parameter in own.items():
            parameter.requires_grad_(id(parameter) not in held and key not in graph.fixed)
            parameter.grad = None
        if own and held.issuperset(map(id, own.values())):
            graph.frozen.add(name)


def _set_dropout(graph: Graph, values: Mapping[str, Value], settings: FineTuneConfiguration) -> None:
    for name, vertex in graph.vertices.items():
        part, spec = graph.part(name), vertex.spec
        own = spec.p if isinstance(spec, layers.Dropout) else getattr(spec, "dropout", None)
        p = settings.dropout if own is None else own
        if p is None or name in graph.frozen:
            continue
        if is_dropout(vertex) and vertex.training_arguments:
            args, kwargs = vertex.training_arguments
            graph.vertices[name] = dataclasses.replace(vertex, training_arguments=(args, kwargs | {"p": p}))
        if not isinstance(part, nn.Module):
            continue
        inner = [module for module in part.modules() if isinstance(module, DROPOUTS)]
        if own is None:
            for module in inner:
                module.p = p
        wanted = own is not None or (not inner and _takes_dropout(graph, values, name))
        if isinstance(part, Layer):
            part.dropout = p if wanted or part.dropout else 0.0
        elif wanted and not isinstance(spec, layers.Dropout):
            graph.vertices[name] = dataclasses.replace(vertex, dropout=p)


def _takes_dropout(graph: Graph, values: Mapping[str, Value], name: str) -> bool:
    """Whether a layer is one that an edit added, or is dense and flat, and has no dropout just before it."""
    vertex = graph.vertices[name]
    if len(vertex.inputs) != 1:
        return False
    source = vertex.inputs[0]
    is_dropped = isinstance(graph.part(source), DROPOUTS) or is_dropout(graph.vertices[source])
    if is_dropped and source not in graph.frozen:
        return False
    is_flat = isinstance(affine(graph.part(name)), nn.Linear) and len(values[source].whole_shape) == 2
    return is_flat or isinstance(vertex.spec, layers.Weighted)
