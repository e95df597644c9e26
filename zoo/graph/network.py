"""What `GraphBuilder.build` returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import nn

from zoo.errors import UsageError
from zoo.graph import cut as cutting
from zoo.graph.cut import Cut
from zoo.graph.editing.output import last_layer
from zoo.graph.modules import DepthMerge, affine
from zoo.graph.runner import Runner
from zoo.graph.shapes import Shape, Value
from zoo.graph.specs.configuration import FineTuneConfiguration
from zoo.graph.specs.edits import Build, Edit
from zoo.graph.structure import Graph, Vertex, tensors
from zoo.graph.summary import Summary, summarise
from zoo.protocols import Backbone


@dataclass(frozen=True)
class ParameterGroup:
    """The trainable parameters of one vertex."""

    name: str
    parameters: tuple[nn.Parameter, ...]
    is_new: bool
    """Whether the build left it untrained."""
    learning_rate: float | None
    """With `l2`, the layer's own setting, which wins over the configuration's."""
    l2: float | None


class Network(Runner):
    """A module made of named vertices. It gives a tensor, or a tuple if it has several outputs.

    Shapes are those of one sample, in the order of `inputs` and `outputs`.
    """

    def __init__(
        self,
        graph: Graph,
        values: Mapping[str, Value],
        backbone: Backbone | None,
        configuration: FineTuneConfiguration,
        builds: tuple[Build, ...],
    ) -> None:
        super().__init__(graph)
        # Set directly, since a vertex may have any of these names.
        vars(self).update(backbone=backbone, configuration=configuration, builds=builds)
        self._values = {name: value.described() for name, value in values.items()}
        self._drawn = {path: _glimpse(graph, path) for path in graph.new}
        # Training mode first: it empties the caches that some modules filled while shapes were found.
        self.train().eval()

    backbone: Backbone | None
    """The facts of the backbone that the network came from. Its `module` is an empty stand-in."""
    configuration: FineTuneConfiguration
    builds: tuple[Build, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self._inputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self._graph.outputs)

    @property
    def input_shapes(self) -> tuple[Shape, ...]:
        return cutting.shapes_of(self.inputs, self._values)

    @property
    def output_shapes(self) -> tuple[Shape, ...]:
        return cutting.shapes_of(self.outputs, self._values)

    @property
    def edits(self) -> tuple[Edit, ...]:
        """The edits of every build so far."""
        return tuple(edit for build in self.builds for edit in build.edits)

    @property
    def output_layer(self) -> nn.Module:
        """The last module with parameters on the way to the first output."""
        graph = self.current_graph()
        return self._part(graph.vertices[_output_vertex(graph)].target)

    @property
    def own_features(self) -> int | None:
        """Where the output layer reads several depths, how many of its inputs are the network's own features."""
        graph = self.current_graph()
        part = graph.part(graph.vertices[_output_vertex(graph)].inputs[0])
        return part.own_width if isinstance(part, DepthMerge) else None

    @property
    def midway_layer(self) -> nn.Module | None:
        """The first trainable layer past the first third that reads a feature map or tokens, if there is one."""
        vertex = self._midway_vertex()
        return self._part(vertex.target) if vertex else None

    @property
    def is_frozen_until_midway(self) -> bool:
        """Whether no layer that feeds `midway_layer` is trained."""
        graph, vertex = self.current_graph(), self._midway_vertex()
        before = graph.ancestors(vertex.inputs) if vertex else ()
        return all(name in graph.frozen for name in before if affine(graph.part(name)))

    def _midway_vertex(self) -> Vertex | None:
        graph = self.current_graph()
        layers = [name for name in graph.vertices if affine(graph.part(name))]
        for name in layers[len(layers) // 3 + 1 :]:
            shape = self._values[graph.vertices[name].inputs[0]].shape or ()
            if name not in graph.frozen and len(shape) in (2, 3) and min(shape) > 1:
                return graph.vertices[name]
        return None

    def summary(self, depth: int | None = None) -> Summary:
        """A row for each vertex. With `depth`, containers that many levels down are one row each."""
        return summarise(self.current_graph(), self._values, depth)

    def parameter_groups(self) -> list[ParameterGroup]:
        """A group for each trainable vertex, in running order. A shared parameter is in the first alone."""
        graph, groups = self.current_graph(), []
        seen: set[nn.Parameter] = set()
        for name, vertex in graph.vertices.items():
            if own := tuple(p for p in graph.parameters(name) if p.requires_grad and p not in seen):
                seen.update(own)
                rate, l2 = getattr(vertex.spec, "learning_rate", None), getattr(vertex.spec, "l2", None)
                groups.append(ParameterGroup(name, own, graph.is_new(name), rate, l2))
        return groups

    def untrained(self) -> set[str]:
        """The new layers whose weights are still as the build drew them."""
        graph = self.current_graph()
        return {path for path in graph.new if _glimpse(graph, path) == self._drawn[path]}

    def mark_trained(self, but: Iterable[str] = ()) -> None:
        """Count the new layers as new no longer."""
        self._graph.new = self._graph.new.intersection(but)

    def split(self, late: Sequence[str] = ()) -> Cut:
        """The network cut where the frozen part ends. Both parts share its weights.

        The inputs that are `late` pass the frozen part by, and the other part takes them last.
        """
        return cutting.at_frozen_boundary(self.current_graph(), self._values, late)

    def split_at_output_layer(self) -> Cut:
        """The network cut just before its output layer, whatever is frozen."""
        graph = self.current_graph()
        return cutting.before(graph, self._values, _output_vertex(graph))


def _output_vertex(graph: Graph) -> str:
    name = last_layer(graph, graph.outputs[0])
    if name is None:
        raise UsageError("The network has no output layer. Add one with replace_head.")
    return name


def _glimpse(graph: Graph, path: str) -> list[float]:
    """Enough of a part's weights to tell whether it has been trained since."""
    flat = [tensor.detach().flatten() for tensor in tensors(graph.parts[path]).values()]
    return torch.cat([tensor[:: 1 + len(tensor) // 64].float().cpu() for tensor in flat]).tolist()
