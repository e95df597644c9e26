"""A hash of what a graph computes in inference mode."""

import hashlib
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from zoo.graph.modules import DROPOUTS
from zoo.graph.structure import Graph, Ref, mapped, tensors

_IDLE = ("training", "inplace", "dropout")
"""Attributes that change no result in inference mode."""


def fingerprint(graph: Graph) -> str:
    """Vertices count by their places, so their names don't matter; nor do the device and memory format."""
    digest = hashlib.sha256()
    places = {name: place for place, name in enumerate(graph.vertices)}
    for name, vertex in graph.vertices.items():
        part = graph.part(name)
        arguments = mapped(vertex.arguments, Ref, lambda ref: f"@{places[ref.name]}")
        action = (
            list(_settings(part)) if isinstance(part, nn.Module) else vertex.path is None and vertex.target
        )
        digest.update(_text((vertex.kind, action, arguments)).encode())
        digest.update(state_digest(tensors(part)))
    digest.update(_text([places[name] for name in graph.outputs]).encode())
    return digest.hexdigest()


def state_digest(state: Mapping[str, Tensor], facts: str = "") -> bytes:
    """A hash of named tensors, and of some facts beside them."""
    digest = hashlib.sha256(facts.encode(errors="replace"))
    for key, tensor in state.items():
        digest.update(f"{key} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(_bytes(tensor))
    return digest.digest()


def _settings(part: nn.Module) -> Iterator[Any]:
    for module in part.modules():
        yield type(module), type(module).forward
        if not isinstance(module, DROPOUTS):
            # Dictionaries are PyTorch's own bookkeeping, or caches.
            yield {k: v for k, v in vars(module).items() if k not in _IDLE and not isinstance(v, dict | set)}


def _bytes(tensor: Tensor) -> memoryview:
    flat = tensor.detach().cpu().reshape(-1).contiguous()
    # One value counts as contiguous whatever its stride, but only a stride of 1 can be viewed as bytes.
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy().data


def _text(value: Any) -> str:
    """Like `repr`, but with no addresses."""
    if isinstance(value, dict):
        return _text(sorted(value.items()))
    if isinstance(value, tuple | list):
        return f"({','.join(map(_text, value))})"
    if isinstance(value, Tensor):
        return hashlib.sha256(_bytes(value)).hexdigest()
    if isinstance(value, FunctionType):
        # The code counts too: the caller may edit a module's forward between two runs.
        code = value.__code__
        return f"{value.__qualname__} {code.co_code.hex()} {_text((code.co_names, code.co_consts))}"
    if isinstance(value, str | int | float | slice | torch.dtype | None):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)
