"""Reading Keras's files: JSON, HDF5, and the zip that holds one of each."""

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from zoo.errors import UsageError, ZooError
from zoo.graph import limits
from zoo_plugins.backbones.keras.architecture import (
    Architecture,
    Backend,
    KerasGraph,
    Node,
    as_backend,
    parse,
)

type Array = NDArray[np.float32]
type Weights = dict[tuple[str, ...], list[Array]]
"""Each layer's arrays in Keras's order, by its name and those of the inner models that lead to it."""

_WEIGHTED = ("Conv2D", "DepthwiseConv2D", "SeparableConv2D", "Dense", "BatchNormalization", "Normalization")


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Begin every error with the file's name. A damaged file fails in many ways, none of them a crash."""
    try:
        yield
    except ZooError as error:
        raise type(error)(f"Can't import {source}: {error}") from error
    except (OSError, zipfile.BadZipFile, LookupError, ValueError, TypeError, AttributeError) as error:
        detail = f"{type(error).__name__}: {error}"
        raise ZooError(f"Can't import {source}: it is damaged, or not Keras's ({detail}).") from error


def read_architecture(path: Path) -> Architecture:
    if path.suffix.lower() == ".json":
        return parse(json.loads(path.read_bytes()), None, None)
    if not h5py.is_hdf5(path):
        with zipfile.ZipFile(path) as archive:
            version = json.loads(archive.read("metadata.json"))["keras_version"]
            # Keras 2 wrote such files only on TensorFlow. Keras 3 leaves its backend unsaid.
            backend = "tensorflow" if version.startswith("2.") else None
            return parse(json.loads(archive.read("config.json")), version, backend)
    with h5py.File(path) as file:
        if not (config := _text(file, "model_config")):
            raise UsageError(
                "it holds weights but no architecture. Name the model's JSON file as the backbone, "
                "and give this file as its `weights` option."
            )
        return parse(json.loads(config), _text(file, "keras_version"), _text(file, "backend"))


def read_weights(path: Path, graph: KerasGraph) -> tuple[Weights, Backend | None]:
    """The weights of `graph`, and the backend that the file records."""
    source: Path | io.BytesIO = path
    if not h5py.is_hdf5(path):
        with zipfile.ZipFile(path) as archive:
            source = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(source) as file:
        # Visiting follows no link out of the file. Keras on Windows has written paths with backslashes.
        items: dict[str, Any] = {"": file}
        file.visititems(lambda name, item: items.update({name.replace("\\", "/"): item}))
        root = "model_weights/" if "model_weights" in items else ""
        attributes = items[root.rstrip("/")].attrs
        if "nb_layers" in attributes:
            stored = _numbered(items, int(attributes["nb_layers"]))
        elif "layer_names" in attributes or "layer_names0" in attributes:
            stored = _named(items, root)
        else:
            items = {name.replace("_layer_checkpoint_dependencies", "layers"): v for name, v in items.items()}
            return dict(_by_class(items, graph)), None
        return _matched(stored, graph), as_backend(_text(file, "backend"))


def _text(group: h5py.Group, key: str) -> str | None:
    value = group.attrs.get(key)
    return value.decode() if isinstance(value, bytes) else value


def _names(group: h5py.Group, key: str) -> list[str]:
    """A list of names. Keras splits a long one over `key0`, `key1` and so on."""
    parts = [key, *(f"{key}{index}" for index in range(len(group.attrs)))]
    names = [name for part in parts for name in group.attrs.get(part, ())]
    return [name.decode() if isinstance(name, bytes) else name for name in names]


def _array(dataset: h5py.Dataset) -> Array:
    if dataset.external or dataset.is_virtual:
        raise ZooError(f"its array {dataset.name} is stored in another file, which is never read.")
    limits.check_weights(f"its array {dataset.name}", dataset.size)
    return np.asarray(dataset, dtype=np.float32)


def _numbered(items: dict[str, Any], count: int) -> dict[str, dict[str, Array]]:
    """The oldest layout, which has no names."""
    layers = {f"layer_{index}": range(items[f"layer_{index}"].attrs["nb_params"]) for index in range(count)}
    return {layer: {str(n): _array(items[f"{layer}/param_{n}"]) for n in ns} for layer, ns in layers.items()}


def _named(items: dict[str, Any], root: str) -> dict[str, dict[str, Array]]:
    """The layout of Keras 1 and 2."""
    return {
        layer: {
            name: _array(items[f"{root}{layer}/{name}"])
            for name in _names(items[root + layer], "weight_names")
        }
        for layer in _names(items[root.rstrip("/")], "layer_names")
    }


def _by_class(
    items: dict[str, Any], graph: KerasGraph, prefix: str = "", path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], list[Array]]]:
    """Keras 3's layout, where the second Conv2D is `layers/conv2d_1` whatever its name."""
    seen: Counter[str] = Counter()
    for node in graph.nodes:
        if node.stored_as is None:
            continue
        label = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", node.stored_as).lower()
        group = f"{prefix}layers/{label}{f'_{seen[label]}' if seen[label] else ''}/"
        seen[label] += 1
        if node.graph:
            yield from _by_class(items, node.graph, group, (*path, node.name))
        elif node.kind in _WEIGHTED:
            count = len(items.get(f"{group}vars", ()))
            yield (*path, node.name), [_array(items[f"{group}vars/{index}"]) for index in range(count)]


def _has_weights(node: Node) -> bool:
    if node.graph:
        return any(map(_has_weights, node.graph.nodes))
    # A Normalization that was given its mean keeps that in its configuration.
    return node.kind in _WEIGHTED and node.config.get("mean") is None


def _matched(stored: dict[str, dict[str, Array]], graph: KerasGraph) -> Weights:
    """Pair stored layers with the graph's by name or, as Keras does for files saved apart, by order."""
    stored = {name: arrays for name, arrays in stored.items() if arrays}
    nodes = [node for node in graph.nodes if _has_weights(node)]
    if len(stored) != len(nodes):
        raise ZooError(
            f"the architecture has {len(nodes)} layers with weights, but the weights file has {len(stored)}. "
            "Give the weights that were saved with it."
        )
    by_name = {node.name for node in nodes} == stored.keys()
    weights: Weights = {}
    for node, name in zip(nodes, stored, strict=True):
        arrays = stored[node.name if by_name else name]
        if node.graph:
            weights |= _shared_out(arrays, node.graph, (node.name,))
        else:
            weights[node.name,] = list(arrays.values())
    return weights


def _shared_out(arrays: dict[str, Array], graph: KerasGraph, path: tuple[str, ...]) -> Weights:
    """An inner model's arrays lie in one list, trainable ones first. Only their names tell their layers."""
    weights: Weights = {}
    for node in filter(_has_weights, graph.nodes):
        if node.graph:
            weights |= _shared_out(arrays, node.graph, (*path, node.name))
            continue
        # Keras 2 and 3 write `layer/kernel`, and Keras 1 `layer_W`. TensorFlow 1 may add a counter.
        layer = re.escape(node.name)
        patterns = (
            rf"(.*/)?{layer}/[^/]+",
            rf"{layer}_(W|b|gamma|beta|running_\w+)(:0)?",
            rf"{layer}_\d+/[^/]+",
        )
        matches = ([array for name, array in arrays.items() if re.fullmatch(p, name)] for p in patterns)
        weights[*path, node.name] = next(filter(None, matches), [])
    return weights
