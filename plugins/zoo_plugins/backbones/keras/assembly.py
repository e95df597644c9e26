"""Joining converted layers into one module."""

import keyword
import re
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.graph import limits
from zoo.text import some
from zoo_plugins.backbones.keras.architecture import Architecture, KerasGraph, Node
from zoo_plugins.backbones.keras.files import Weights
from zoo_plugins.backbones.keras.layers import CONVERTERS
from zoo_plugins.backbones.keras.modules import KerasModel, argument
from zoo_plugins.backbones.keras.site import Site

_SHAPING = ("Flatten", "Reshape", "Dropout", "Identity")
_ELEMENTWISE = ("Dropout", "ReLU", "LeakyReLU", "BatchNormalization")


@dataclass(frozen=True)
class _Value:
    """A layer's output while the model is being joined."""

    vertex: str
    sample: Tensor
    order: NDArray[np.intp] | None = None
    classifier: str | None = None
    """The layer that gave these values as class scores, if they are the model's output."""
    last_convolution: str | None = None
    """The convolution that they come from by pooling and reshaping alone."""


def check_supported(graph: KerasGraph) -> None:
    refused = [f"{node.name!r} ({node.kind})" for node in graph.walk() if node.kind not in CONVERTERS]
    if refused:
        code = " A Lambda holds code, which is never run." if "(Lambda)" in str(refused) else ""
        raise ZooError(
            f"these layers are not supported: {some(refused)}.{code} "
            "Replace them with standard layers in Keras, and save the model again."
        )


def assemble(
    architecture: Architecture,
    weights: Weights | None,
    input_shape: tuple[int, ...],
    first: dict[str, nn.Module],
) -> tuple[nn.Module, str | None]:
    """The module, without a final softmax, and its classifier's path. The layers `first` are put in front."""
    with torch.no_grad():
        sample = torch.zeros(1, *input_shape)
        model, output = _Assembler(architecture, weights).join(architecture.graph, sample, (), True, first)
    return model.eval(), output.classifier


@dataclass
class _Assembler:
    architecture: Architecture
    weights: Weights | None

    def join(
        self,
        graph: KerasGraph,
        sample: Tensor,
        path: tuple[str, ...],
        final: bool,
        first: dict[str, nn.Module],
    ) -> tuple[KerasModel, _Value]:
        model = KerasModel()
        names = _vertex_names([*(node.name for node in graph.nodes), *first], model)

        def add(name: str, layer: nn.Module, inputs: list[_Value]) -> _Value:
            model.add_layer(name, layer.eval(), [value.vertex for value in inputs])
            with limits.running("it"):
                return _Value(name, layer(argument([value.sample for value in inputs])))

        start = _Value("", sample)
        for name, layer in zip(names[len(graph.nodes) :], first.values(), strict=True):
            start = add(name, layer, [start])
        values = {graph.input: start}
        for node, name in zip(graph.nodes, names, strict=False):
            inputs = [values[source] for source in node.inputs]
            is_last = final and _only_shaped_after(graph, node)
            if node.graph:
                inner, output = self.join(node.graph, inputs[0].sample, (*path, node.name), is_last, {})
                model.add_layer(name, inner, [inputs[0].vertex])
                classifier = output.classifier and f"{name}.{output.classifier}"
                values[node.name] = _Value(name, output.sample, classifier=classifier)
                continue
            site = Site(
                node,
                self.architecture,
                tuple(inputs[0].sample.shape[1:]),
                None if self.weights is None else list(self.weights.get((*path, node.name), ())),
                is_last,
                _feeds_dense(graph, node),
                inputs[0].order,
            )
            try:
                with limits.building("it"):
                    layer = CONVERTERS[node.kind](site)
                if site.arrays:
                    raise ZooError(f"the file has {len(site.arrays)} more arrays for it than it takes.")
                value = replace(add(name, layer, inputs), order=site.order)
                values[node.name] = _traced_back(value, node, inputs[0])
            except (ZooError, RuntimeError, ValueError, TypeError) as error:
                kind = type(error) if isinstance(error, ZooError) else ZooError
                raise kind(f"the layer {node.name!r} ({node.kind}): {error}") from error
        model.end_at(values[graph.output].vertex)
        return model, values[graph.output]


def _vertex_names(layer_names: list[str], model: nn.Module) -> list[str]:
    """The same names, unless PyTorch can't take one: it writes them into paths and into generated code."""
    names: dict[str, None] = {}
    for wanted in layer_names:
        name = re.sub(r"[^\w/-]", "_", wanted)
        while not name or name in names or keyword.iskeyword(name) or hasattr(model, name):
            name += "_"
        names[name] = None
    return list(names)


def _readers(graph: KerasGraph, node: Node) -> list[Node]:
    return [other for other in graph.nodes if node.name in other.inputs]


def _only_shaped_after(graph: KerasGraph, node: Node) -> bool:
    readers = _readers(graph, node)
    return all(reader.kind in _SHAPING and _only_shaped_after(graph, reader) for reader in readers)


def _feeds_dense(graph: KerasGraph, node: Node) -> bool:
    readers = _readers(graph, node)
    return bool(readers) and all(
        reader.kind == "Dense" or (reader.kind in _ELEMENTWISE and _feeds_dense(graph, reader))
        for reader in readers
    )


def _traced_back(value: _Value, node: Node, source: _Value) -> _Value:
    """Note which layer a head would replace, were `value` the model's output."""
    activation = "softmax" if node.kind == "Softmax" else node.config.get("activation", "linear")
    scores = activation in ("softmax", "sigmoid")
    if activation != "linear" and not scores:
        return value
    if node.kind == "Dense":
        return replace(value, classifier=value.vertex)
    if node.kind == "Conv2D":
        return replace(value, classifier=value.vertex if scores else None, last_convolution=value.vertex)
    if node.kind in (*_SHAPING, "GlobalAveragePooling2D", "Activation", "Softmax"):
        classifier = source.classifier or (source.last_convolution if scores else None)
        return replace(value, classifier=classifier, last_convolution=source.last_convolution)
    return value
