"""The model folder's own files: what they hold, and how a network comes back from them."""

import copy
import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from zoo.deploy.contract import (
    FORMAT,
    METRICS_FILE,
    RECIPE_FILE,
    REPORT_FILE,
    SAMPLES_FILE,
    check_format,
)
from zoo.deploy.predictor import Predictor
from zoo.errors import UsageError, ZooError
from zoo.files import MANIFEST_FILE
from zoo.graph.blueprint import blueprint, rebuild
from zoo.graph.layers import Head
from zoo.graph.network import Network
from zoo.options import Choice, Options
from zoo.registry import OWN_PACKAGE, registry
from zoo.training.assembly import facts_of
from zoo.training.classifier import Classifier

WEIGHTS_FILE = "weights.safetensors"


class Manifest(Options):
    """`zoo.json`, which marks a model folder. It names plugins, and never code."""

    format: int
    run: str
    """A hash of the recipe, the data and the starting weights."""
    classes: tuple[str, ...]
    preprocess: tuple[Choice, ...]
    network: dict[str, Any]
    packages: tuple[str, ...] = ()
    """The plugin packages that the network needs."""


def write_network(folder: Path, classifier: Classifier, decision: nn.Module, key: str) -> None:
    parts = nn.ModuleDict(
        {"preprocessing": classifier.preprocessing, "network": classifier.network, "decision": decision}
    )
    # Copies, since safetensors takes neither shared nor channels-last tensors.
    tensors = {
        name: tensor.clone(memory_format=torch.contiguous_format)
        for name, tensor in parts.state_dict().items()
    }
    (folder / WEIGHTS_FILE).write_bytes(safetensors.torch.save(tensors))
    manifest = Manifest(
        format=FORMAT,
        run=key,
        classes=classifier.classes,
        preprocess=classifier.preprocessing.choices,
        network=blueprint(classifier.network),
        packages=_packages(classifier.network),
    )
    (folder / MANIFEST_FILE).write_text(json.dumps(manifest.model_dump(mode="json"), indent=2) + "\n")


def _packages(network: Network) -> tuple[str, ...]:
    layers = (getattr(edit, "layer", None) for edit in network.edits)
    used = [("heads", Choice.parse(layer.choice, "head")) for layer in layers if isinstance(layer, Head)]
    if choice := facts_of(network).choice:
        used.append(("backbones", choice))
    return tuple(
        sorted({registry().find(kind, choice.name).package for kind, choice in used} - {OWN_PACKAGE})
    )


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise UsageError(f"{folder} is not a model folder: it has no {MANIFEST_FILE}.")
    try:
        data = json.loads(path.read_bytes())
        check_format(data["format"], str(folder))
        return Manifest.parse(data, str(path))
    except (ValueError, KeyError, TypeError, UsageError) as error:
        raise ZooError(f"{path} is damaged ({error}). Copy the model folder again.") from error


def load(folder: str | os.PathLike[str], network: Network | None = None) -> Network:
    """A model folder's trained network, ready for more surgery and training.

    For a network that holds modules of your own, build it again and pass it. It gets no weights itself: a
    copy does, and is returned.
    """
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    if network is not None:
        loaded = copy.deepcopy(network)
    elif missing := [name for name in manifest.packages if name not in registry().packages]:
        raise ZooError(
            f"{folder} needs plugins that are not installed: {', '.join(missing)}. "
            "Install them to load the network. model.onnx runs without them."
        )
    else:
        loaded = rebuild(manifest.network)
    try:
        tensors = safetensors.torch.load_file(folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise ZooError(f"{folder / WEIGHTS_FILE} is missing or damaged ({error}). Copy it again.") from error
    try:
        loaded.load_state_dict(_under("network.", tensors))
    except RuntimeError as error:
        raise ZooError(f"The weights in {folder} are not those of this network. {error}") from error
    loaded.mark_trained()
    fitted = _under("preprocessing.steps.", tensors)
    loaded.backbone = replace(
        facts_of(loaded), preprocess=manifest.preprocess, preprocess_state=fitted, pretrained=True
    )
    return loaded


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def is_run(folder: Path, key: str) -> bool:
    """Whether a folder was written by this run."""
    with suppress(ZooError):
        return read_manifest(folder).run == key
    return False


def is_whole(folder: Path) -> bool:
    """Whether all of a model folder's files are there, and open."""
    with suppress(ZooError, OSError, ValueError, SafetensorError):
        Predictor(folder, "cpu")
        with safe_open(folder / WEIGHTS_FILE, "pt"):
            for name in (METRICS_FILE, SAMPLES_FILE):
                json.loads((folder / name).read_bytes())
            return all((folder / name).stat().st_size for name in (RECIPE_FILE, REPORT_FILE))
    return False
