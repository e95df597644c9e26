"""How long a candidate will take on this machine, from a few timed batches."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import nn

from zoo.exporting.convert import weight_bytes
from zoo.fit import distributed
from zoo.fit.assembly.candidate import Candidate
from zoo.fit.device import Device, copy_to_run, to_device
from zoo.fit.extractors import extractor_for
from zoo.fit.methods.working_copy import WorkingCopy
from zoo.fit.steps.depthwise import FastDepthwiseMode
from zoo.preparation.prepare import Data
from zoo.recipe.methods import Solve, Steps
from zoo.resources import cpu_count


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/field.py. Each pair is seconds, and further seconds for each megabyte of weights."""

    converting: tuple[float, float] = (1.5, 0.025)
    saving: tuple[float, float] = (2.0, 0.035)
    file_slowness: float = 1.3
    """How much longer a sample takes through the float32 file than through PyTorch."""
    solving: float = 2e-5
    """Seconds for each sample and each output."""


_TUNING = _Tuning()
_CPU_BATCH, _GPU_BATCH = 8, 32


@dataclass(frozen=True)
class Pace:
    """Seconds for one sample."""

    decoding: float
    forward: float
    step: float
    """Of training, with its forward pass. Zero for a solved head."""
    megabytes: float
    frozen: float = 0
    """The part of `step` that frozen layers take, and that is saved if the pictures are not augmented."""
    unlabelled: int = 0
    """The further pictures that each epoch takes."""
    is_exact: bool = False
    """Whether it was timed on the engine that will run it, for which it is converted already."""

    def to_try(self, candidate: Candidate) -> float:
        """Seconds until the held-out scores are known."""
        train, validation = len(candidate.splits.train), len(candidate.splits.validation)
        seconds = self._fixed(_TUNING.converting) * (not self.is_exact) + train * (
            self.decoding + self.forward
        )
        solves = 1 if candidate.network.own_features is None else 4
        seconds += solves * _TUNING.solving * train * len(candidate.task.interpreter.labels)
        if isinstance(method := candidate.method, Steps):
            seconds += (train + validation) * (2 * self.decoding + self.forward)
            seconds += method.epochs * ((train + self.unlabelled) * self.step + validation * self.forward)
        return seconds

    def to_refit(self, candidate: Candidate) -> float:
        if not isinstance(method := candidate.method, Steps) or not method.refit_epochs:
            return 0
        samples = len(candidate.splits.train) + len(candidate.splits.validation) + self.unlabelled
        return self._fixed(_TUNING.converting) + samples * (
            2 * self.decoding + self.forward + method.refit_epochs * self.step
        )

    def to_save(self, candidate: Candidate, data: Data) -> float:
        """Seconds to export, measure and write the model."""
        scored = max(len(candidate.splits.test), len(data.dataset.valid) + len(data.dataset.test))
        slowness = (
            _TUNING.file_slowness if self.step else 1
        )  # a frozen backbone's features stand in for the file
        return self._fixed(_TUNING.saving) + scored * (self.decoding + slowness * self.forward)

    def _fixed(self, rule: tuple[float, float]) -> float:
        return rule[0] + rule[1] * self.megabytes


def measure_pace(candidate: Candidate, data: Data, device: Device) -> Pace:
    """All processes get the first one's figures, and so make the same plans."""
    unlabelled = len(data.teaching.unlabelled) if candidate.recipe.teacher else 0
    decoding, forward, step, megabytes, frozen = distributed.from_main(lambda: _timings(candidate, device))
    return Pace(decoding, forward, step, megabytes, frozen, unlabelled)


def on_its_own_engine(pace: Pace, candidate: Candidate, data: Data, device: Device) -> Pace:
    """A solved head's pace, with its backbone converted and timed on onnxruntime, if that is to run it."""
    if not (isinstance(candidate.method, Solve) and device.prefers_onnxruntime):
        return pace

    def forward() -> float:
        extractor = extractor_for(WorkingCopy(candidate, data, device).converted()[0], device)
        count = extractor.batch_size
        batches = [extractor.body.example[:1].repeat_interleave(count, 0)] * cpu_count()
        seconds = _seconds(lambda: list(extractor.extract(batches)), device)
        return seconds / (count * len(batches) * distributed.world_size())

    return replace(pace, forward=distributed.from_main(forward), is_exact=True)


def _timings(candidate: Candidate, device: Device) -> tuple[float, ...]:
    preprocessing, samples = candidate.preprocessing, candidate.splits.train
    some = samples[:: 1 + len(samples) // (4 * cpu_count())]
    decoding = _seconds(lambda: list(preprocessing.read(some, len(some))), device, runs=1) / len(some)
    takes_steps, channels_last = isinstance(candidate.method, Steps), preprocessing.channels_last
    if takes_steps:
        network = to_device(copy.deepcopy(candidate.network), device, channels_last=channels_last)
    else:
        network = copy_to_run(candidate.network, device, channels_last=channels_last)
    count = _CPU_BATCH if device.is_cpu else _GPU_BATCH
    layout = torch.channels_last if channels_last else torch.contiguous_format
    inputs = torch.rand(count, *candidate.network.input_shapes[0], device=device.torch_device)
    inputs = inputs.contiguous(memory_format=layout)

    @torch.no_grad()
    def forward(module: nn.Module) -> None:
        with device.autocast():
            module.eval()(inputs)

    def step() -> None:
        with device.autocast(), FastDepthwiseMode():
            outputs = network.train()(inputs)
        outputs.float().sum().backward()

    shared = count * distributed.world_size()
    frozen = network.split().frozen if takes_steps else None
    return (
        decoding,
        _seconds(partial(forward, network), device) / shared,
        _seconds(step, device) / shared if takes_steps else 0.0,
        weight_bytes(candidate.network) / 1e6,
        _seconds(partial(forward, frozen), device) / shared if frozen else 0.0,
    )


def _seconds(work: Callable[[], object], device: Device, runs: int = 3) -> float:
    """The least of several runs, since the first ones choose kernels and claim memory."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        device.wait()
        times.append(time.perf_counter() - start)
    return min(times)
