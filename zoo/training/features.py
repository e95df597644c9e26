"""What is frozen is computed once: activations at the frozen boundary, cached by content."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from zoo.cache import Store
from zoo.data.samples import Sample
from zoo.deploy.convert import Converted, convert
from zoo.deploy.runtime import CPU_BATCH_VALUES, GPU_BATCH_VALUES
from zoo.errors import ZooError
from zoo.graph.fingerprint import content_hash, state_digest
from zoo.graph.split import Split
from zoo.parallel import ordered_map
from zoo.progress import bar, status
from zoo.text import counted
from zoo.training import ranks
from zoo.training.device import Device, to_device
from zoo.training.preprocessing import Preprocessing

_VERSION = 2
"""Raise it when decoding or resizing starts to give other pixels, so that older features are not used."""
_TORCH_BATCH_VALUES = 2**20


class Body(nn.Module):
    """The part of a classifier that training leaves alone: from inputs to the frozen boundary."""

    def __init__(self, preprocessing: Preprocessing, frozen: nn.Module | None) -> None:
        super().__init__()
        self.preprocessing, self.frozen = preprocessing, frozen

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        values = self.preprocessing(inputs)
        return self.frozen(values) if self.frozen else (values,)


class Features:
    """Gives samples' activations at one split's boundary. Only those not in the cache are computed."""

    def __init__(
        self,
        preprocessing: Preprocessing,
        split: Split,
        device: Device,
        digest: Callable[[Sample], bytes],
        examples: Sequence[Sample],
        largest_batch: int | None = None,
    ) -> None:
        self.split, self.preprocessing, self.device = split, preprocessing, device
        self.body = Body(preprocessing, split.frozen)
        self.has_weights = split.frozen is not None and bool(split.frozen.state_dict())
        """If not, activations cost no more than decoding, and are not cached."""
        self.digest, self._examples = digest, examples
        self._widths = [math.prod(shape) for shape in split.boundary_shapes]
        self.bytes_each = 4 * sum(self._widths)
        # In float32 on a CPU, onnxruntime is faster than PyTorch.
        self._on_onnxruntime = self.has_weights and not device.is_cuda and device.dtype == torch.float32
        on_cpu = CPU_BATCH_VALUES if self._on_onnxruntime else _TORCH_BATCH_VALUES
        budget = GPU_BATCH_VALUES if device.is_cuda else on_cpu
        self._batch_size = min(max(1, budget // math.prod(preprocessing.shape)), largest_batch or 512)

    @cached_property
    def example(self) -> Tensor:
        """Two real inputs to export with. Noise can drive a sound network to where rounding errors explode."""
        return next(self.preprocessing.read([self._examples[0], self._examples[-1]], 2))

    @cached_property
    def exported(self) -> Converted:
        """The body as ONNX. It is made once, both to compute features and to go into the model's file."""
        return convert(self.body, [self.example], "body")

    def of(
        self, samples: Sequence[Sample], *, keep: bool = True, quiet: bool = False, together: bool = True
    ) -> tuple[Tensor, ...]:
        """A tensor for each boundary vertex, on the CPU. `keep` is whether to cache what is computed.

        With `together`, all processes are asking for these samples, and share the work out.
        """
        if together and self.has_weights and ranks.count() > 1:
            # By content, so that a picture stays with the machine that has cached it.
            lots = (int.from_bytes(self.digest(sample)[:4]) % ranks.count() for sample in samples)
            own = [index for index, lot in enumerate(lots) if lot == ranks.rank()]
            rows = ranks.gathered(self._rows([samples[i] for i in own], keep, quiet), own, len(samples))
        else:
            rows = self._rows(samples, keep, quiet)
        parts = zip(rows.split(self._widths, 1), self.split.boundary_shapes, strict=True)
        return tuple(part.unflatten(1, tuple(shape)) for part, shape in parts)

    def _rows(self, samples: Sequence[Sample], keep: bool, quiet: bool) -> Tensor:
        rows = torch.empty(len(samples), sum(self._widths))
        cached = self.has_weights
        keys = [self._key + self.digest(sample) for sample in samples] if cached else []
        with Store() as store:
            missing = self._fill_from(store, keys, rows) if cached else list(range(len(samples)))
            if cached and not quiet and samples:
                known = len(samples) - len(missing)
                status(f"Features: {counted(len(missing), 'sample')} to compute, {known:,} from the cache.")
            with bar("Computing features", 0 if quiet else len(missing)) as advance:
                done = 0
                for values in self._computed([samples[index] for index in missing]):
                    indices = missing[done : done + len(values)]
                    if not values.isfinite().all():
                        raise ZooError(
                            "The frozen layers gave values that are not numbers. Check their weights, or "
                            "try `--set precision=float32`."
                        )
                    rows[indices] = values
                    if cached and keep:
                        store.put_many((keys[i], rows[i].numpy().tobytes()) for i in indices)
                    done += len(values)
                    advance(len(values))
        return rows

    def release(self) -> None:
        """Free the device, which onnxruntime is about to need."""
        vars(self).pop("_on_torch", None)
        torch.cuda.empty_cache()

    @cached_property
    def _key(self) -> bytes:
        """All that an activation depends on, the picture aside."""
        stage = self.preprocessing
        facts = (
            _VERSION,
            self.split.fingerprint(),
            stage.geometry,
            stage.row_type,
            stage.choices,
            content_hash({"preprocess": list(stage.steps)}),
            self.device.dtype,
        )
        return state_digest(stage.state_dict(), repr(facts))[:16]

    def _fill_from(self, store: Store, keys: Sequence[bytes], rows: Tensor) -> list[int]:
        """Copy in what the cache has, and return the indices of the rest."""
        missing, array = [], rows.numpy()
        for start in range(0, len(keys), 256):
            for index, value in enumerate(store.get_many(keys[start : start + 256]), start):
                if value is None:
                    missing.append(index)
                else:
                    array[index] = np.frombuffer(value, np.float32)
        return missing

    def _computed(self, samples: Sequence[Sample]) -> Iterator[Tensor]:
        """Each batch's activations, flattened."""
        if not samples:
            return
        batches = self.preprocessing.read(samples, self._batch_size, self.digest)
        if self._on_onnxruntime:
            run = self.exported.run
            yield from ordered_map(lambda batch: _joined(map(torch.from_numpy, run(batch))), batches)
            return
        # A GPU starts on the next batch before the last one is handed over.
        pending: deque[tuple[Tensor, torch.Event | None]] = deque()
        for batch in chain(batches, [None]):
            if batch is not None:
                with torch.no_grad():
                    values = self._in_parts(batch)
                copied = values.to("cpu", non_blocking=True)
                pending.append(
                    (copied, torch.cuda.current_stream().record_event() if values.is_cuda else None)
                )
            if batch is None or len(pending) > 1:
                values, done = pending.popleft()
                if done:
                    done.synchronize()
                yield values

    def _in_parts(self, batch: Tensor) -> Tensor:
        """A batch's activations. Batches are halved until they fit in the device's memory."""
        while True:
            try:
                return torch.cat([_joined(self._on_torch(part)) for part in batch.split(self._batch_size)])
            except torch.OutOfMemoryError:
                if self._batch_size == 1:
                    raise
            self._batch_size = max(1, min(self._batch_size, len(batch)) // 2)

    @cached_property
    def _on_torch(self) -> Callable[[Tensor], Iterable[Tensor]]:
        device = self.device
        if self.split.frozen is None or not self.has_weights:
            return copy.deepcopy(self.body).cpu()
        preprocessing = copy.deepcopy(self.preprocessing).to(device.place)
        frozen = to_device(
            copy.deepcopy(self.split.frozen), device, channels_last=preprocessing.channels_last
        )
        for layer in frozen.modules():
            if type(layer) in (nn.Linear, nn.Conv2d):
                layer.to(device.dtype)  # autocast would convert these weights again for every batch

        def run(batch: Tensor) -> Iterable[Tensor]:
            values = preprocessing(device.put(batch))
            with device.autocast():
                return frozen(values)

        return run


def _joined(parts: Iterable[Tensor]) -> Tensor:
    return torch.cat([part.flatten(1).float() for part in parts], 1)
