"""Runs training steps as CUDA graphs.

A step of a small network is hundreds of kernels, each shorter than the Python that launches it. A CUDA graph records
them once, and launches them all in one call.
"""

import warnings
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP_STEPS = 2
"""The first step at a shape makes the optimiser's state and picks kernels. The second shows what every step does."""


class Replayed:
    """Wraps a step that does the same work on the device whenever its arguments have the same shapes.

    A step that reads values back from the GPU may depend on them, so it is never recorded.
    """

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step = step
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._calls: Counter[tuple[torch.Size, ...]] = Counter()
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self._recordable = True

    def __call__(self, *arguments: Tensor) -> Tensor:
        """The result is overwritten by the next call."""
        if not self._recordable:
            return self._step(*arguments)
        shapes = tuple(argument.shape for argument in arguments)
        self._calls[shapes] += 1
        if self._calls[shapes] <= _WARM_UP_STEPS:
            return self._warm_up(arguments, watched=self._calls[shapes] == _WARM_UP_STEPS)
        if shapes not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [argument.clone() for argument in arguments]
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                self._graphs[shapes] = graph, inputs, self._step(*inputs)
        graph, inputs, result = self._graphs[shapes]
        for place, argument in zip(inputs, arguments, strict=True):
            place.copy_(argument)
        graph.replay()
        return result

    def _warm_up(self, arguments: tuple[Tensor, ...], *, watched: bool) -> Tensor:
        """Run a step on the stream that will record it, and find out whether it waits for the GPU."""
        self._stream.wait_stream(torch.cuda.current_stream())
        mode = torch.cuda.get_sync_debug_mode()
        with torch.cuda.stream(self._stream), warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn" if watched else mode)
            try:
                result = self._step(*arguments)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.current_stream().wait_stream(self._stream)
        self._recordable = not any("called a synchronizing" in str(warning.message) for warning in caught)
        return result
