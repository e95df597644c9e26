"""Runs the frozen part of a network, on onnxruntime or on PyTorch."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import chain
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from zoo.cache import Store
from zoo.data.samples import Sample
from zoo.exporting.convert import Converted, convert, weight_bytes
from zoo.fit.assembly.preprocessing import Preprocessing
from zoo.fit.device import Device, copy_to_run
from zoo.graph.cut import Cut
from zoo.graph.hashing.fingerprint import content_hash
from zoo.inputs.pictures import Pictures
from zoo.parallel import ordered_map
from zoo.runtime.sessions import CPU_BATCH_VALUES, GPU_BATCH_VALUES

_VERSION = 2
"""Raise it when decoding or resizing starts to give other pixels, so that older features are not used."""
_TORCH_BATCH_VALUES = 2**20
_LARGEST_BATCH = 512
_CALIBRATED_ON = 32
_LARGEST_CACHED = 400 * 10**6


class Body(nn.Module):
    """What training leaves alone: from a decoded sample to the frozen boundary."""

    def __init__(
        self, preprocessing: Preprocessing, cut: Cut, examples: Sequence[Sample], *, int8: bool = False
    ) -> None:
        """With `int8`, only `onnx` gives the features that the file will have."""
        super().__init__()
        self.int8 = int8
        self.preprocessing, self.frozen, self.cut, self._examples = preprocessing, cut.frozen, cut, examples
        self.has_weights = cut.frozen is not None and bool(cut.frozen.state_dict())
        """If not, features cost no more than decoding, and are not cached."""

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        values = self.preprocessing(inputs)
        return self.frozen(values) if self.frozen else (values,)

    @cached_property
    def example(self) -> Tensor:
        """Two real inputs to export with. Noise can drive a sound network to where rounding errors explode."""
        return next(self.preprocessing.read([self._examples[0], self._examples[-1]], 2))

    @cached_property
    def onnx(self) -> Converted:
        """It is made once, both to compute features and to go into the model's file, and is then cached."""
        if not (self.has_weights and weight_bytes(self) <= _LARGEST_CACHED):
            return self._converted()
        key = self.key(f"converted by zoograft {version('zoograft')} and torch {torch.__version__}")
        with Store() as store:
            if data := store.get_many([key])[0]:
                return Converted(data)
            converted = self._converted()
            store.put_many([(key, converted.content)])
        return converted

    def _converted(self) -> Converted:
        converted = convert(self, [self.example], "body")
        if not self.int8:
            return converted
        from zoo.exporting.int8 import Int8  # slow to import

        int8 = Int8(converted.model, self._calibration)
        return Converted(int8.network(int8.shares).SerializeToString())

    @cached_property
    def _calibration(self) -> list[NDArray[Any]]:
        """Batches of samples that set int8's scales. Their labels play no part."""
        some = self._examples[:: 1 + len(self._examples) // _CALIBRATED_ON]
        return [batch.numpy() for batch in self.preprocessing.read(some, 8)]

    @property
    def gives_vectors(self) -> bool:
        """Whether features can stand in for pictures. The file cuts a region itself, with a rounding of its own."""
        pictures = self.preprocessing.input
        is_flat = all(len(shape) == 1 for shape in self.cut.boundary_shapes)
        return (
            self.has_weights and is_flat and isinstance(pictures, Pictures) and not pictures.geometry.region
        )

    def boundary_example(self) -> list[Tensor]:
        return [part.clone(memory_format=torch.contiguous_format) for part in self._boundary_example]

    @cached_property
    @torch.no_grad()
    def _boundary_example(self) -> tuple[Tensor, ...]:
        return self(self.example)

    def extras_example(self) -> list[Tensor]:
        """The further inputs that go with `example`, as the file takes them."""
        return self.preprocessing.extras.read([self._examples[0], self._examples[-1]])

    def trainable_example(self) -> list[Tensor]:
        """All that the trainable part is given for `example`."""
        return [*self.boundary_example(), *self.preprocessing.extras(self.extras_example())]

    def key(self, engine: str) -> bytes:
        """A hash of all that a sample's features depend on, the sample aside."""
        facts = (_VERSION, engine, self._fingerprint, repr(self.preprocessing.input))
        return bytes.fromhex(content_hash({"preprocess": [*facts, *self.preprocessing.steps]}))[:16]

    @cached_property
    def _fingerprint(self) -> str:
        own = self.cut.fingerprint()
        return content_hash({own: list(map(torch.from_numpy, self._calibration))}) if self.int8 else own


class Extractor(Protocol):
    """One engine, at one precision."""

    body: Body
    batch_size: int

    @property
    def key(self) -> bytes:
        """Features are shared only between extractors of one key."""

    def extract(self, batches: Iterable[Tensor]) -> Iterator[Tensor]:
        """Each batch's features, flattened, on the CPU."""


def extractor_for(body: Body, device: Device, largest_batch: int | None = None) -> Extractor:
    def batch_size(values: int) -> int:
        return min(
            max(1, values // math.prod(body.preprocessing.input.shape)), largest_batch or _LARGEST_BATCH
        )

    if body.int8 or (body.has_weights and device.prefers_onnxruntime):
        return OnnxExtractor(body, batch_size(CPU_BATCH_VALUES))
    return TorchExtractor(
        body, batch_size(_TORCH_BATCH_VALUES if device.is_cpu else GPU_BATCH_VALUES), device
    )


@dataclass
class OnnxExtractor:
    body: Body
    batch_size: int

    @cached_property
    def key(self) -> bytes:
        return self.body.key("onnxruntime")

    def extract(self, batches: Iterable[Tensor]) -> Iterator[Tensor]:
        run, _ = self.body.onnx.run, self.body.onnx.session  # opened here, or each thread would open its own
        return ordered_map(lambda batch: _joined(map(torch.from_numpy, run(batch))), batches)


@dataclass
class TorchExtractor:
    body: Body
    batch_size: int
    device: Device

    @cached_property
    def key(self) -> bytes:
        return self.body.key(f"PyTorch {self.device.dtype}")

    def extract(self, batches: Iterable[Tensor]) -> Iterator[Tensor]:
        # A GPU starts on the next batch before the last one is handed over.
        pending: deque[tuple[Tensor, torch.Event | None]] = deque()
        for batch in chain(batches, [None]):
            if batch is not None:
                with torch.no_grad():
                    values = self._in_parts(batch)
                copied = values.to("cpu", non_blocking=values.is_cuda)
                pending.append(
                    (copied, torch.cuda.current_stream().record_event() if values.is_cuda else None)
                )
            if batch is None or len(pending) > 1:
                values, done = pending.popleft()
                if done:
                    done.synchronize()
                yield values

    def _in_parts(self, batch: Tensor) -> Tensor:
        """A batch's features. Batches are halved until they fit in the device's memory."""
        while True:
            try:
                return torch.cat([_joined(self._run(part)) for part in batch.split(self.batch_size)])
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
            self.batch_size = max(1, min(self.batch_size, len(batch)) // 2)

    @cached_property
    def _run(self) -> Callable[[Tensor], Iterable[Tensor]]:
        device = self.device if self.body.has_weights else Device(torch.device("cpu"), torch.float32)
        preprocessing = copy.deepcopy(self.body.preprocessing).to(device.torch_device)
        if self.body.frozen is None:
            return lambda batch: [preprocessing(batch)]
        frozen = copy_to_run(self.body.frozen, device, channels_last=preprocessing.channels_last)

        def run(batch: Tensor) -> Iterable[Tensor]:
            values = preprocessing(device.put(batch))
            with device.autocast():
                return frozen(values)

        return run


def _joined(parts: Iterable[Tensor]) -> Tensor:
    return torch.cat([part.flatten(1).float() for part in parts], 1)
