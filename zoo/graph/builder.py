"""Surgery on a network by the names of its vertices."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import nn

from zoo.errors import UsageError
from zoo.graph import limits
from zoo.graph.editing import depths, output, surgery, widths
from zoo.graph.editing.finishing import finish
from zoo.graph.network import Network
from zoo.graph.shapes import Probe
from zoo.graph.specs import edits as data
from zoo.graph.specs import layers
from zoo.graph.specs.configuration import FineTuneConfiguration, Init
from zoo.graph.specs.edits import Build, Edit, MergeKind
from zoo.graph.structure import Graph, without_weights
from zoo.graph.tracing.tracer import trace
from zoo.progress import notice
from zoo.protocols import Backbone


class GraphBuilder:
    """Edits a copy of a network. Each edit builds on the one before; one that fails changes nothing.

    A plain module needs `input_shape`: one sample's shape, or names with shapes for several inputs.
    """

    def __init__(
        self,
        source: Backbone | nn.Module,
        input_shape: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self._probe = Probe()
        self._edits: list[Edit] = []
        self._backbone: Backbone | None = None
        self._builds: tuple[Build, ...] = ()
        self._configuration = FineTuneConfiguration()
        self._own_output: str | None = None
        """A plain module's first output, of which only the form tells whether it is logits."""
        if isinstance(source, Network):
            if input_shape is not None and tuple(_shapes(input_shape).values()) != source.input_shapes:
                raise UsageError(f"This network takes {source.input_shapes}. Leave input_shape out.")
            self._resume(source)
        elif isinstance(source, Backbone):
            self._start(source, _shapes(input_shape or source.input_shape))
        elif not isinstance(source, nn.Module):
            raise UsageError(f"GraphBuilder takes zoo.backbone(name) or an nn.Module, not {source!r}.")
        elif input_shape is None:
            raise UsageError("A plain module needs its input's shape, as in input_shape=(3, 224, 224).")
        else:
            self._graph = trace(source, _shapes(input_shape))
            values = self._probe.require(self._graph, self._graph.outputs)
            self._graph.classifier = output.find_classifier(self._graph, values)
            self._own_output = self._graph.outputs[0]
        self._untrained = tuple(sorted(self._graph.new))

    def _start(self, backbone: Backbone, shapes: dict[str, tuple[int, ...]]) -> None:
        graph = self._graph = trace(backbone.module, shapes, backbone.classifier)
        self._probe.require(graph, graph.outputs)
        (shape,) = shapes.values()
        self._backbone = dataclasses.replace(backbone, module=nn.Identity(), input_shape=shape)

    def _resume(self, network: Network) -> None:
        graph = self._graph = network.current_graph()
        graph.new, graph.notes = network.untrained(), []
        # Finding shapes runs the modules in inference mode, and the source's mode must not change.
        modules = {path: part for path, part in graph.parts.items() if isinstance(part, nn.Module)}
        copies = without_weights(nn.ModuleList(modules.values())).eval()
        graph.parts.update(zip(modules, copies, strict=True))  # type: ignore[call-overload]
        self._backbone, self._builds = network.backbone, network.builds
        self._configuration = network.configuration

    def fine_tune_configuration(self, configuration: FineTuneConfiguration) -> Self:
        """Settings for all that is not frozen, wherever the call stands. Later settings override earlier."""
        return self._do("fine_tune_configuration", **configuration.model_dump(exclude={"op"}))

    def set_feature_extractor(self, *names: str) -> Self:
        """Freeze these vertices and all that feeds them. Calls add up."""
        return self._do("set_feature_extractor", names=names)

    def freeze_features(self) -> Self:
        """Freeze all that feeds the output layer, as far as the first untrained layer."""
        return self._do("freeze_features")

    def unfreeze(self) -> Self:
        """Make every frozen vertex trainable again."""
        return self._do("unfreeze")

    def n_out_replace(
        self,
        name: str,
        n: int,
        init: Init | None = None,
        init_next: Init | None = None,
        *,
        keep_weights: bool = False,
    ) -> Self:
        """Give a layer `n` outputs, and resize the layers that this affects.

        They are re-initialised: the layer by `init`, and those that read it by `init_next`. With
        `keep_weights` the first `n` outputs keep their weights, and widening changes no result.
        """
        return self._do(
            "n_out_replace", name=name, n=n, init=init, init_next=init_next, keep_weights=keep_weights
        )

    def n_in_replace(
        self, name: str, n: int, init: Init | None = None, *, keep_weights: bool = False
    ) -> Self:
        """Give one layer `n` inputs. If it is the first, the network's input follows."""
        return self._do("n_in_replace", name=name, n=n, init=init, keep_weights=keep_weights)

    def remove_vertex(self, name: str) -> Self:
        """Drop a vertex or container, and join its input to its consumers."""
        return self._do("remove_vertex", name=name)

    def remove_vertex_keep_connections(self, name: str) -> Self:
        """Drop a vertex or container. Its consumers, and the outputs, wait for a new vertex of that name."""
        return self._do("remove_vertex_keep_connections", name=name)

    def remove_vertex_and_connections(self, name: str) -> Self:
        """Drop a vertex or container, and strike it from its consumers and from the outputs."""
        return self._do("remove_vertex_and_connections", name=name)

    def add_layer(self, name: str, layer: layers.BaseLayer | nn.Module, *inputs: str) -> Self:
        """Add a layer spec, or a copy of a module, as one vertex. Several inputs are concatenated."""
        return self._do("add_layer", name=name, layer=layer, inputs=inputs)

    def add_vertex(self, name: str, kind: MergeKind, *inputs: str) -> Self:
        """Concatenate vertices on axis 1 ("merge"), or combine them value by value."""
        return self._do("add_vertex", name=name, kind=kind, inputs=inputs)

    def replace_head(self, layer: layers.BaseLayer | nn.Module) -> Self:
        """Replace the output layer under its own name. Where there is none, add one called `head`."""
        return self._do("replace_head", layer=layer)

    def read_at_depths(self, *names: str, count: int = 4) -> Self:
        """Take the head off, and end in `depths`: the features, then each named vertex's mean, maximum and spread.

        Without names, `count` vertices are taken at even steps through the network. `replace_head` adds a head.
        """
        return self._do("read_at_depths", names=names, count=count)

    def read_patches(self, *names: str) -> Self:
        """Take the head off, and end in `patches`: a feature map that combines these vertices, for anomaly detection.

        Without names, four are taken at even steps through the network.
        """
        return self._do("read_patches", names=names)

    def add_inputs(self, **shapes: Sequence[int]) -> Self:
        """Append inputs, each with one sample's shape, as in `add_inputs(age=(1,))`."""
        return self._do("add_inputs", shapes=shapes)

    def set_outputs(self, *names: str) -> Self:
        """Replace the outputs with these, in this order."""
        return self._do("set_outputs", names=names)

    def apply(self, edits: Iterable[Edit | Mapping[str, Any]], classes: int | None = None) -> Self:
        """Make edits that are given as data. `classes` is what the width "classes" stands for."""
        for edit in Build.parse({"edits": tuple(edits)}, "apply").edits:
            self._commit(data.with_classes(edit, classes), None)
        return self

    def build(self) -> Network:
        """Check the graph, prune what no output needs, and return it with its own weights, in eval mode."""
        graph, values = finish(self._graph, self._probe, self._configuration)
        for note in graph.notes:
            notice(note)
        this = Build(edits=tuple(self._edits), untrained=self._untrained or None)
        return Network(graph, values, self._backbone, self._configuration, (*self._builds, this))

    def _do(self, op: str, **fields: Any) -> Self:
        own = fields["layer"] if isinstance(fields.get("layer"), nn.Module) else None
        if own is not None:
            fields["layer"] = layers.OwnModule(type=type(own).__name__)
        try:
            (edit,) = Build.parse({"edits": [{"op": op, **fields}]}, op).edits
        except UsageError as error:
            raise UsageError(str(error).replace(f"edits.0.{op}.", "")) from None
        self._commit(data.with_classes(edit, None), own)
        return self

    def _commit(self, edit: Edit, own: nn.Module | None) -> None:
        if isinstance(edit, data.Configure):
            changes = edit.model_dump(exclude={"op"}, exclude_none=True)
            self._configuration = self._configuration.model_copy(update=changes)
        else:
            graph = self._graph.copy()
            # Weights are drawn by `build`, so edits leave the caller's random stream where it was.
            with torch.random.fork_rng(devices=[]):
                self._change(graph, edit, own)
            self._graph = graph
        self._edits.append(edit)

    def _change(self, graph: Graph, edit: Edit, own: nn.Module | None) -> None:
        probe = self._probe
        match edit:
            case data.SetFeatureExtractor():
                surgery.freeze(graph, edit.names)
            case data.FreezeFeatures():
                output.freeze_features(graph, probe)
            case data.Unfreeze():
                graph.frozen.clear()
                # A backbone's fixed weights, such as a whitening layer, are fixed by design.
                if self._backbone is None:
                    graph.fixed.clear()
            case data.NOutReplace(n=int(n)):
                widths.replace_outputs(graph, probe, edit, n)
            case data.NInReplace(n=int(n)):
                widths.replace_inputs(graph, edit, n)
            case data.Remove(op="remove_vertex"):
                surgery.remove_bridging(graph, probe, edit.name)
            case data.Remove(op="remove_vertex_keep_connections"):
                surgery.remove_keeping_connections(graph, edit.name)
            case data.Remove():
                surgery.remove_with_connections(graph, edit.name)
            case data.AddLayer():
                surgery.add_layer(graph, probe, edit.name, edit.layer, edit.inputs, own)
            case data.AddVertex():
                surgery.add_vertex(graph, probe, edit.name, edit.kind, edit.inputs)
            case data.ReplaceHead():
                if graph.outputs[:1] == [self._own_output]:
                    output.note_unclear_head(graph, probe)
                output.replace_head(graph, probe, edit.layer, own)
            case data.ReadAtDepths():
                depths.read_at_depths(graph, probe, edit.names, edit.count)
            case data.ReadPatches():
                depths.read_patches(graph, probe, edit.names)
            case data.AddInputs():
                surgery.add_inputs(graph, edit.shapes)
            case data.SetOutputs():
                graph.outputs = [graph.resolve(name) for name in edit.names]


def _shapes(given: Sequence[int] | Mapping[str, Sequence[int]]) -> dict[str, tuple[int, ...]]:
    named = given if isinstance(given, Mapping) else {"input": given}
    shapes = data.AddInputs.parse({"shapes": named}, "input_shape").shapes
    for shape in shapes.values():
        limits.check_input(shape)
    return shapes
