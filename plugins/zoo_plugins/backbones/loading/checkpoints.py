"""Finds one network's tensors in a weights file, whatever a training framework put around them."""

import argparse
import pickle
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from zoo.errors import UsageError, ZooError
from zoo.graph.structure import is_within
from zoo.progress import notice
from zoo.text import some
from zoo_plugins.backbones.loading.pickles import load_without_objects

type State = dict[str, Tensor]

_ENTRIES = ("state_dict", "model_state_dict", "model", "encoder")
"""The entries of a checkpoint that hold the network, if it has several. The first that is there wins."""
_WRAPPERS = frozenset(
    {"module", "_orig_mod", "_forward_module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
)
"""What DataParallel, torch.compile, Fabric, FSDP and activation checkpointing put into a key."""
_MAX_DEPTH = 4


def published(path: Path) -> State:
    """The tensors of a library's own file."""
    return _unwrapped(_read(path))


def _read(path: Path) -> dict[str, Any]:
    """A file's nested dictionaries, with nothing but their tensors. No code in the file is run."""
    try:
        state = _pruned(_load(path), _MAX_DEPTH)
    except pickle.UnpicklingError:
        state = {}
    except Exception as error:  # a damaged file fails in many ways
        raise ZooError(
            f"Could not read the weights in {path}: {error}. Delete it and fetch it again."
        ) from error
    if not state:
        raise ZooError(
            f"{path} holds no state_dict, and pickled objects are never loaded. "
            "Save the model's state_dict() alone, best as safetensors."
        )
    return state


def _load(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        return load_without_objects(path)


def _pruned(value: Any, depth: int) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not depth:
        return {}
    # An optimiser's state has numbers for keys.
    named = ((key, item) for key, item in value.items() if isinstance(key, str))
    items = {key: item if isinstance(item, Tensor) else _pruned(item, depth - 1) for key, item in named}
    return {key: item for key, item in items.items() if isinstance(item, Tensor) or item}


def _flattened(checkpoint: dict[str, Any]) -> State:
    """Tensors in nested dictionaries get dotted keys."""
    state: State = {}
    for key, item in checkpoint.items():
        inner = _flattened(item) if isinstance(item, dict) else {"": item}
        state |= {f"{key}.{name}" if name else key: tensor for name, tensor in inner.items()}
    return state


def _unwrapped(checkpoint: dict[str, Any]) -> State:
    """The entry of a checkpoint that holds the network, with no wrapper's name at the start of its keys."""
    for entry in _ENTRIES:
        if isinstance(checkpoint.get(entry), dict):
            checkpoint = checkpoint[entry]
    state = _flattened(checkpoint)
    while len(firsts := {key.partition(".")[0] for key in state}) == 1 and firsts <= _WRAPPERS:
        state = _under(firsts.pop(), state)
    return state


def _under(prefix: str, state: State) -> State:
    start = f"{prefix}." if prefix else ""
    return {key.removeprefix(start): tensor for key, tensor in state.items() if key.startswith(start)}


def _bare(key: str) -> str:
    return ".".join(step for step in key.split(".") if step not in _WRAPPERS)


def key_names(module: nn.Module) -> dict[str, str]:
    """A module's keys, by the names that they may have in a file.

    `nn.Sequential(*network.children())`, the usual way to cut a head off, numbers the children.
    """
    places = {name: place for place, (name, _) in enumerate(module.named_children())}
    names = {}
    for key in module.state_dict():
        child, _, rest = key.partition(".")
        if child in places:
            names[_bare(f"{places[child]}.{rest}")] = key
    return names | {_bare(key): key for key in module.state_dict()}


def network_in(path: Path, names: Mapping[str, str], heads: Sequence[str], prefix: str | None) -> State:
    """The tensors of the network whose `key_names` these are, from a user's file.

    `heads` are the paths of its classifiers. What belongs to another head, or lies beside the network, is left
    out with a notice. Keys that the network lacks stay in, so that loading fails on them.
    """
    checkpoint = _read(path)
    stored = _flattened(checkpoint)
    state = {_bare(key): tensor for key, tensor in stored.items()}
    if len(state) < len(stored):
        raise ZooError(
            f"{path} holds some tensors twice, with and without a wrapper. Save one network alone."
        )
    prefix = _find_prefix(path, state, names, checkpoint) if prefix is None else _bare(prefix.strip("."))
    if prefix is None:  # The names are the original authors', which timm may know, or another network's.
        return _unwrapped(checkpoint)
    own = {names.get(key, key): tensor for key, tensor in _under(prefix, state).items()}
    if not own:
        raise UsageError(
            f"No key in {path} starts with {prefix!r}. Its keys are like {some(list(state), 3)}."
        )
    replaced = [key for key in own for head in heads if is_within(key, head) and f"{head}.weight" not in own]
    # Single numbers are scores and counters, not weights.
    beside = (key for key, tensor in state.items() if prefix and tensor.ndim and not is_within(key, prefix))
    left_out = dict.fromkeys(_branch(key, prefix) for key in beside)
    left_out |= dict.fromkeys(key.rpartition(".")[0] for key in replaced)
    if left_out:
        taken = f"under {prefix!r} " if prefix else ""
        notice(f"The weights {taken}in {path.name} were loaded. Left out: {some(list(left_out))}.")
    return {key: tensor for key, tensor in own.items() if key not in replaced}


def _branch(key: str, prefix: str) -> str:
    """A key as far as the first step at which it leaves the prefix."""
    steps, own = key.split("."), prefix.split(".")
    shared = next((n for n, (a, b) in enumerate(zip(steps, own, strict=False)) if a != b), len(steps))
    return ".".join(steps[: shared + 1])


def _find_prefix(
    path: Path, state: State, names: Mapping[str, str], checkpoint: dict[str, Any]
) -> str | None:
    """The start of the keys under which most of the network lies, or None."""
    counts: Counter[str] = Counter()
    for key in state:
        steps = key.split(".")
        counts.update(".".join(steps[:n]) for n in range(len(steps)) if ".".join(steps[n:]) in names)
    prefixes = [prefix for prefix, count in counts.items() if 2 * count > len(set(names.values()))]
    for entry in _ENTRIES:
        if isinstance(checkpoint.get(entry), dict):
            prefixes = [prefix for prefix in prefixes if is_within(prefix, entry)] or prefixes
    if len(prefixes) > 1:
        raise UsageError(
            f"{path} holds this network several times: under {some([repr(prefix) for prefix in prefixes])}. "
            f"Choose one with the backbone's option `prefix`, as in prefix={prefixes[0]}."
        )
    return prefixes[0] if prefixes else None
