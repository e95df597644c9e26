"""Replays a training step as a CUDA graph. Launching its hundreds of kernels takes longer than running them."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

_KNOWN_PACKAGES = {"torch", "torchvision", "timm", "zoo", "zoo_plugins"}
_WARM_UP = 2
"""So many steps of each shape run as they are. They choose kernels, and make the optimiser's state."""


def are_replayable(modules: Iterable[nn.Module]) -> bool:
    """A replay runs no Python, so it would freeze any count or random choice that an unknown module makes there."""
    return all(type(module).__module__.partition(".")[0] in _KNOWN_PACKAGES for module in modules)


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Replayed:
    """Calls `step` on CUDA tensors. A step that waits for the GPU can't be recorded, and is left as it is."""

    def __init__(self, step: Callable[..., Tensor], optimizer: torch.optim.Optimizer) -> None:
        self._step, self._optimizer = step, optimizer
        self._calls = Counter[tuple[torch.Size, ...]]()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._waits = False
        # No tensor of a recording outlives its replay, so all of them can share their memory.
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(each.shape for each in inputs)
        if shapes not in self._recordings:
            self._calls[shapes] += 1
            if self._waits or self._calls[shapes] < _WARM_UP:
                return self._step(*inputs)
            if self._calls[shapes] == _WARM_UP:
                return self._watched(inputs)
            self._recordings[shapes] = self._recorded([each.clone() for each in inputs])
        recording = self._recordings[shapes]
        for place, values in zip(recording.inputs, inputs, strict=True):
            place.copy_(values)
        recording.graph.replay()
        return recording.output.clone()

    def _watched(self, inputs: Iterable[Tensor]) -> Tensor:
        with warnings.catch_warnings(record=True, action="always") as caught:
            earlier = torch.cuda.get_sync_debug_mode()
            torch.cuda.set_sync_debug_mode("warn")
            try:
                output = self._step(*inputs)
            finally:
                torch.cuda.set_sync_debug_mode(earlier)
        self._waits = any("called a synchronizing" in str(each.message) for each in caught)
        return output

    def _recorded(self, inputs: list[Tensor]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        # A fused optimiser can always be recorded, but asks for this flag.
        for group in self._optimizer.param_groups:
            group["capturable"] = True
        try:
            with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
                return _Recording(graph, inputs, self._step(*inputs))
        finally:
            for group in self._optimizer.param_groups:
                group["capturable"] = False
