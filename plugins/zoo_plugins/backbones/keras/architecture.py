"""One plain description of a network, from the configurations that three generations of Keras write."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Literal

from zoo.errors import ZooError
from zoo.options import Options
from zoo_plugins.backbones.keras import operators
from zoo_plugins.backbones.keras.operators import Json

type Backend = Literal["tensorflow", "theano", "torch"]

MODEL = "Model"
INPUT = "InputLayer"
_CHAINS = ("Sequential", "Pipeline")
_MODELS = (*_CHAINS, "Model", "Functional")
_KINDS = {
    "Convolution2D": "Conv2D",
    "AtrousConvolution2D": "Conv2D",
    "SeparableConvolution2D": "SeparableConv2D",
}
_KERAS1_KEYS = {
    "nb_filter": "filters",
    "output_dim": "units",
    "border_mode": "padding",
    "subsample": "strides",
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "p": "rate",
    "concat_axis": "axis",
}
_KERAS1_MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "concat": "Concatenate",
    "ave": "Average",
    "max": "Maximum",
}
_TRAINING_ONLY = ("initializer", "regularizer", "constraint", "trainable", "dtype", "name")


class Node(Options):
    """A layer. Its `config` has Keras 2's keys."""

    name: str
    kind: str
    inputs: tuple[str, ...] = ()
    config: Json = {}  # noqa: RUF012 (pydantic copies defaults)
    graph: KerasGraph | None = None
    """Set if the layer is a whole model."""
    stored_as: str | None = None
    """The class by which Keras 3 files its weights. None for an operator, which is not filed."""


class KerasGraph(Options):
    input: str
    nodes: tuple[Node, ...]
    """Each comes after its inputs."""
    output: str

    def walk(self) -> Iterator[Node]:
        """Every layer, those of inner models included."""
        for node in self.nodes:
            yield from node.graph.walk() if node.graph else [node]


class Architecture(Options):
    graph: KerasGraph
    input_shape: tuple[int | None, ...]
    """In PyTorch's order, without the batch. None is a side that the file leaves free."""
    channels_first: bool
    generation: int
    """Keras's major version."""
    version: tuple[int, ...] = ()
    """Its major and minor version, if the file records them."""
    backend: Backend | None = None

    @property
    def backend_matters(self) -> bool:
        """Theano flips kernels, and pads its own way."""
        return self.generation < 3 and any(
            (node.kind == "Conv2D" and list(node.config["kernel_size"]) != [1, 1])
            or (node.kind != "Conv2D" and node.config.get("padding") == "same")
            for node in self.graph.walk()
        )


def parse(model: Json, version: str | None, backend: str | None) -> Architecture:
    """`version` and `backend` are what the file records beside the configuration, if anything."""
    if not isinstance(model, dict) or "class_name" not in model:
        raise ZooError("it holds no Keras model configuration. Save the model with `model.save`.")
    if model["class_name"] not in _MODELS:
        raise ZooError(
            f"the model is a {model['class_name']!r}, whose layers are joined by Python code. "
            "Only sequential and functional models can be imported."
        )
    graph = _graph(model)
    formats = {node.config.get("data_format") for node in graph.walk() if node.kind != "Flatten"} - {None}
    if len(formats) > 1:
        raise ZooError("its layers mix channels-first and channels-last data. Save it with one of them.")
    channels_first = formats == {"channels_first"}
    shape = _input_shape(model)
    if len(shape) == 3 and not channels_first:
        shape = (shape[2], shape[0], shape[1])
    if len(shape) not in (1, 3) or shape[0] is None:
        raise ZooError(f"its input has the shape {shape}. Only pictures and rows of numbers can be imported.")
    version = version or model.get("keras_version")
    old_keys = any(
        {"nb_filter", "output_dim"} & layer["config"].keys()
        for layer in _layers(model)
        if isinstance(layer["config"], dict)
    )
    numbers = tuple(map(int, re.findall(r"\d+", version or "")[:2]))
    generation = numbers[0] if numbers else 1 if old_keys else 3 if "module" in model else 2
    return Architecture(
        graph=graph,
        input_shape=shape,
        channels_first=channels_first,
        generation=generation,
        version=numbers,
        backend=as_backend(backend or model.get("backend")),
    )


def as_backend(recorded: str | None) -> Backend | None:
    """The backends that are not named compute as TensorFlow does."""
    named: dict[str | None, Backend | None] = {None: None, "theano": "theano", "torch": "torch"}
    return named.get(recorded, "tensorflow")


def _layers(model: Json) -> list[Json]:
    config = model["config"]
    return config if isinstance(config, list) else config["layers"]


def _input_shape(model: Json) -> tuple[int | None, ...]:
    first = _layers(model)[0]
    own = model["config"] if isinstance(model["config"], dict) else {}
    if isinstance(first["config"], dict):
        shape = first["config"].get("batch_input_shape") or first["config"].get("batch_shape")
        if shape := shape or own.get("build_input_shape"):
            return tuple(shape[1:])
    if first["class_name"] in _MODELS:
        return _input_shape(first)
    raise ZooError("it records no input shape. Give the model an Input layer and save it again.")


def _graph(model: Json) -> KerasGraph:
    layers = [layer for layer in _layers(model) if layer["class_name"] != INPUT]
    if model["class_name"] in _CHAINS:
        nodes, previous = [], ""
        for index, layer in enumerate(layers):
            nodes.append(_node(layer, _name(layer) or f"sequential_{index}", [previous]))
            previous = nodes[-1].name
        return KerasGraph(input="", nodes=tuple(nodes), output=previous)
    nodes = []
    for layer in layers:
        name = _name(layer)
        if len(layer["inbound_nodes"]) != 1:
            raise ZooError(f"the layer {name!r} is used more than once. Shared layers can't be imported.")
        (call,) = layer["inbound_nodes"]
        sources = [argument for argument in operators.arguments(call) if isinstance(argument, str)]
        nodes.append(_node(layer, name, sources, call))
    inputs, outputs = (
        list(operators.arguments(model["config"][key])) for key in ("input_layers", "output_layers")
    )
    if len(inputs) != 1 or len(outputs) != 1:
        raise ZooError(f"it has the inputs {inputs} and the outputs {outputs}. Save it with one of each.")
    return KerasGraph(input=str(inputs[0]), nodes=_with_stacks_as_channels(nodes), output=str(outputs[0]))


def _name(layer: Json) -> str:
    return layer.get("name") or (layer["config"].get("name", "") if isinstance(layer["config"], dict) else "")


def _node(layer: Json, name: str, inputs: list[str], call: Any = None) -> Node:
    written: str = layer["class_name"]
    if written in _MODELS:
        return Node(name=name, kind=MODEL, inputs=tuple(inputs), graph=_graph(layer), stored_as=written)
    config = {key: value for key, value in layer["config"].items() if not key.endswith(_TRAINING_ONLY)}
    module = layer.get("module", "keras") or ""
    is_operator = operators.is_operator(layer)
    if is_operator:
        kind, config = operators.describe(layer, call)
    elif "keras" not in module.partition(".")[0]:
        kind = f"the custom layer {written}"
    elif written == "Merge":
        kind = _KERAS1_MERGES.get(str(config["mode"]), "a Merge that is not a sum, product, join or mean")
    elif written == "Lambda" and (mode := operators.lambda_mode(config)):
        kind, config = operators.PREPROCESS, {"mode": mode}
    else:
        kind = _KINDS.get(written, written)
    if kind in operators.ARITHMETIC:
        config |= operators.constants(call)
    return Node(
        name=name,
        kind=kind,
        inputs=tuple(inputs),
        config=_with_current_keys(config),
        stored_as=None if is_operator else written,
    )


def _with_stacks_as_channels(nodes: list[Node]) -> tuple[Node, ...]:
    """Keras 3 turns RGB into BGR by taking a picture's planes apart and stacking them. That becomes one node."""
    planes = {node.name: node for node in nodes if "index" in node.config}
    joined = []
    for node in nodes:
        if node.kind == "Stack" and planes.keys() >= set(node.inputs):
            parts = [planes[name] for name in node.inputs]
            if {(part.inputs, part.config["axis"]) for part in parts} == {
                (parts[0].inputs, node.config["axis"])
            }:
                config = node.config | {"channels": [part.config["index"] for part in parts]}
                node = Node(name=node.name, kind=operators.CHANNELS, inputs=parts[0].inputs, config=config)
        joined.append(node)
    read = {name for node in joined for name in node.inputs}
    stacked = {name for node in nodes if node.kind == "Stack" for name in node.inputs}
    return tuple(node for node in joined if node.name not in stacked - read)


def _with_current_keys(config: Json) -> Json:
    config = {_KERAS1_KEYS.get(key, key): value for key, value in config.items()}
    if "nb_row" in config:
        config["kernel_size"] = [config.pop("nb_row"), config.pop("nb_col")]
    if ordering := config.pop("dim_ordering", None):
        config["data_format"] = "channels_first" if ordering == "th" else "channels_last"
    return config
