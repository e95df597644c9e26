"""What is frozen is computed once: features at the frozen boundary, cached by content."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from zoo.cache import Store
from zoo.data.samples import Sample
from zoo.errors import ZooError
from zoo.fit import distributed
from zoo.fit.extractors import Extractor
from zoo.progress import bar, status
from zoo.text import counted


class Features:
    """Gives samples' features. The extractor gets only those that are not in the cache."""

    def __init__(self, extractor: Extractor, digest: Callable[[Sample], bytes]) -> None:
        self._extractor, self.body, self.digest = extractor, extractor.body, cache(digest)
        self._shapes = self.body.cut.boundary_shapes
        self._widths = [math.prod(shape) for shape in self._shapes]
        self.bytes_each = 4 * sum(self._widths)
        self._change: Callable[[Tensor], Tensor] = lambda batch: batch
        self._change_name = b""

    def after(self, change: Callable[[Tensor], Tensor], name: str) -> Self:
        """The features of samples that are changed once they are decoded. They are cached under `name`."""
        changed = copy.copy(self)
        changed._change, changed._change_name = change, name.encode()
        return changed

    def of(
        self, samples: Sequence[Sample], *, keep: bool = True, quiet: bool = False, together: bool = True
    ) -> tuple[Tensor, ...]:
        """A tensor for each boundary vertex, on the CPU. `keep` is whether to cache what is computed.

        With `together`, all processes are asking for these samples, and share the work.
        """
        if together and self.body.has_weights and distributed.world_size() > 1:
            # By content, so that a picture stays with the machine that has cached it.
            owners = (
                int.from_bytes(self.digest(sample)[:4]) % distributed.world_size() for sample in samples
            )
            own = [index for index, owner in enumerate(owners) if owner == distributed.rank()]
            rows = distributed.all_gather(
                self._rows([samples[i] for i in own], keep, quiet), own, len(samples)
            )
        else:
            rows = self._rows(samples, keep, quiet)
        parts = zip(rows.split(self._widths, 1), self._shapes, strict=True)
        return tuple(part.unflatten(1, tuple(shape)) for part, shape in parts)

    def _rows(self, samples: Sequence[Sample], keep: bool, quiet: bool) -> Tensor:
        rows = torch.empty(len(samples), sum(self._widths))
        if not self.body.has_weights:
            done = 0
            for values in self._checked(samples, quiet):
                rows[done : (done := done + len(values))] = values
            return rows

        def computed(missing: list[int]) -> Iterator[list[bytes]]:
            if samples and not quiet:
                known = len(samples) - len(missing)
                status(f"Features: {counted(len(missing), 'sample')} to compute, {known:,} from the cache.")
            for values in self._checked([samples[index] for index in missing], quiet):
                yield [row.tobytes() for row in values.numpy()]

        keys = [self._extractor.key + self.digest(sample) + self._change_name for sample in samples]
        array = rows.numpy()
        with Store() as store:
            for index, value in store.found_or_computed(keys, computed, keep=keep):
                array[index] = np.frombuffer(value, np.float32)
        return rows

    def _checked(self, samples: Sequence[Sample], quiet: bool) -> Iterator[Tensor]:
        with bar("Computing features", 0 if quiet else len(samples)) as advance:
            for values in self._computed(samples):
                if not values.isfinite().all():
                    raise ZooError(
                        "The frozen layers gave values that are not numbers. Check their weights, or "
                        "try `--set precision=float32`."
                    )
                yield values
                advance(len(values))

    def _computed(self, samples: Sequence[Sample]) -> Iterator[Tensor]:
        if samples:  # else the extractor need not be started
            yield from self._extractor.extract(
                map(
                    self._change,
                    self.body.preprocessing.read(samples, self._extractor.batch_size, self.digest),
                )
            )
