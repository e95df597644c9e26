"""A trained network as the weights and the manifest of a model folder, and back."""

import copy
import os
from dataclasses import replace

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from zoo.data.remote.models import model_path
from zoo.errors import ZooError
from zoo.fit.assembly.networks import facts_of
from zoo.graph.blueprint import rebuild
from zoo.graph.network import Network
from zoo.graph.specs.layers import Head
from zoo.model_folder.contents import ModelFolder
from zoo.options import Choice
from zoo.registry import OWN_PACKAGE, registry


def weights_file(preprocessing: nn.Module, network: Network, decision: nn.Module) -> bytes:
    state = nn.ModuleDict(
        {"preprocessing": preprocessing, "network": network, "decision": decision}
    ).state_dict()
    # Copies, since safetensors takes neither shared nor channels-last tensors.
    return safetensors.torch.save(
        {key: t.clone(memory_format=torch.contiguous_format) for key, t in state.items()}
    )


def plugin_packages(network: Network) -> list[str]:
    """The packages that must be installed to build a network again."""
    layers = (getattr(edit, "layer", None) for edit in network.edits)
    used = [("heads", Choice.parse(layer.choice, "head")) for layer in layers if isinstance(layer, Head)]
    if choice := facts_of(network).choice:
        used.append(("backbones", choice))
    return sorted({registry().find(kind, choice.name).package for kind, choice in used} - {OWN_PACKAGE})


def load(folder: str | os.PathLike[str], network: Network | None = None) -> Network:
    """A model folder's trained network, ready for more surgery and training.

    For a network that holds modules of your own, build it again and pass it. It gets no weights itself: a
    copy does, and is returned.
    """
    model = ModelFolder(model_path(folder, weights=True))
    manifest = model.read_manifest()
    if network is not None:
        loaded = copy.deepcopy(network)
    elif missing := [name for name in manifest.packages if name not in registry().packages]:
        raise ZooError(
            f"{model.path} needs plugins that are not installed: {', '.join(missing)}. "
            "Install them to load the network. model.onnx runs without them."
        )
    else:
        loaded = rebuild(manifest.network)
    try:
        tensors = safetensors.torch.load_file(model.weights)
    except (OSError, SafetensorError) as error:
        raise ZooError(f"{model.weights} is missing or damaged ({error}). Copy it again.") from error
    try:
        loaded.load_state_dict(_under("network.", tensors))
    except RuntimeError as error:
        raise ZooError(f"The weights in {model.path} are not those of this network. {error}") from error
    loaded.mark_trained()
    fitted = _under("preprocessing.steps.", tensors)
    preprocess = tuple(Choice.parse(choice, str(model.manifest)) for choice in manifest.preprocess)
    head = next(loaded.output_layer.parameters(), torch.empty(0)).detach().clone()
    loaded.backbone = replace(
        facts_of(loaded),
        preprocess=preprocess,
        preprocess_state=fitted,
        pretrained=True,
        origin=(model.path.resolve(), head),
    )
    return loaded


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
