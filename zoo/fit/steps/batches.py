"""Minibatches for the loop: from memory where they fit, else from the cache, else computed live."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from zoo.cache import Store
from zoo.data.samples import Sample
from zoo.fit import distributed
from zoo.fit.device import Device
from zoo.fit.features import Features
from zoo.parallel import ordered_map
from zoo.progress import bar, notice
from zoo.resources import free_memory, local_world_size

_BLOCK_BYTES = 2**27


def memory_budget() -> int:
    """The most bytes of samples to hold at once."""
    return free_memory() // 4 // local_world_size()


class Batches:
    """Samples as tensors: activations at the frozen boundary or, if `raw`, the inputs of preprocessing."""

    def __init__(
        self,
        features: Features,
        device: Device,
        samples: Sequence[Sample],
        targets: Tensor,
        *,
        raw: bool,
        quiet: bool,
    ) -> None:
        self.raw = raw or not features.body.has_weights
        self.samples, self.targets = samples, targets
        self._features, self._preprocessing, self._device = features, features.body.preprocessing, device
        self._beside = (*self._preprocessing.extras(self._preprocessing.extras.read(samples)), targets)
        self._bytes_each = self._preprocessing.blank(1).nbytes if self.raw else features.bytes_each
        total = self._bytes_each * len(samples)
        with Store() as store:
            self._keep = not self.raw and store.fits(total)
        self._resident: tuple[Tensor, ...] | None = None
        if distributed.from_main(lambda: total <= memory_budget()):
            self._resident = (*self._load(samples, quiet=quiet, together=True), *self._beside)
            if self._device.is_cuda and total <= torch.cuda.mem_get_info()[0] // 4:
                self._resident = tuple(part.to(self._device.torch_device) for part in self._resident)
        elif not self.raw and not self._keep and not quiet:
            notice(
                f"The frozen layers' activations take {total / 1e9:.1f} GB, more than the cache can hold, so "
                "they are computed again in each epoch."
            )

    def __len__(self) -> int:
        return len(self.samples)

    def shuffled(self, size: int, weights: Tensor | None = None) -> Sequence[Tensor]:
        """An epoch's batches, as indices. They are of nearly equal size, and none is of one sample, which
        batch-norm can't train on. With `weights`, a sample comes as often as its weight says."""
        count = min(math.ceil(len(self) / size), len(self) // min(size, 2))
        order = torch.randperm(len(self))
        if weights is not None:  # systematic resampling, so that equal weights give every sample once
            ends = weights.double()[order].cumsum(0)
            points = (torch.arange(len(self), dtype=torch.float64) + 0.5) * ends[-1] / len(self)
            order = order[torch.searchsorted(ends, points)][torch.randperm(len(self))]
        return order.tensor_split(max(1, count))

    def load(self, batches: Sequence[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        """The samples of each batch of indices, on the device. Further inputs come last but for the targets."""
        if self._resident:
            for indices in (
                torch.cat(list(batches)).to(self._resident[0].device).split(list(map(len, batches)))
            ):
                yield tuple(self._device.put(part[indices]) for part in self._resident)
            return
        step = max(1, _BLOCK_BYTES // (self._bytes_each * len(batches[0])))
        blocks = [batches[start : start + step] for start in range(0, len(batches), step)]
        # Pictures are decoded while the last block trains. Frozen layers take their turn on the device.
        for block in ordered_map(self._block, blocks, ahead=2) if self.raw else map(self._block, blocks):
            for batch in block:
                yield tuple(map(self._device.put, batch))

    def _block(self, batches: Sequence[Tensor]) -> list[tuple[Tensor, ...]]:
        indices = torch.cat(list(batches))
        samples = [self.samples[index] for index in indices.tolist()]
        parts = (*self._load(samples, quiet=True, together=False), *(part[indices] for part in self._beside))
        return list(zip(*(part.split([len(batch) for batch in batches]) for part in parts), strict=True))

    def _load(self, samples: Sequence[Sample], *, quiet: bool, together: bool) -> tuple[Tensor, ...]:
        if not self.raw:
            return self._features.of(samples, keep=self._keep, quiet=quiet, together=together)
        if not together:
            return (self._decoded(samples, quiet),)
        own = range(distributed.rank(), len(samples), distributed.world_size())
        return (
            distributed.all_gather(
                self._decoded([samples[index] for index in own], quiet), own, len(samples)
            ),
        )

    def _decoded(self, samples: Sequence[Sample], quiet: bool) -> Tensor:
        inputs = self._preprocessing.blank(len(samples))
        with bar("Decoding", 0 if quiet else len(samples)) as advance:
            for place, batch in zip(
                inputs.split(64),
                self._preprocessing.read(samples, 64, self._features.digest),
                strict=False,
            ):
                place.copy_(batch)
                advance(len(batch))
        return inputs
