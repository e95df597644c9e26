"""Lets `evaluate` and `compare` share a frozen backbone's features with training, and with each other."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from onnxruntime import InferenceSession

from zoo.cache import Store, size_limit
from zoo.data.pictures.decode import Changed, Unreadable
from zoo.data.samples import Sample, Skipped
from zoo.parallel import ordered_map
from zoo.runtime.model_file import ModelFile, Outputs, OutputSource
from zoo.runtime.sessions import CPU, open_session

_FEWEST = 100
"""Taking a file apart costs about as much as running a few dozen pictures."""
_BLOCK = 256


def output_source(file: ModelFile, count: int, digest: Callable[[Sample], bytes]) -> OutputSource:
    """The quickest way to a file's answers for `count` samples."""
    if (
        file.metadata.features
        and file.provider == CPU
        and count >= _FEWEST
        and size_limit()
        and file.is_unchanged
    ):
        import onnx  # slow to import

        from zoo.exporting.joining import cut_at_features

        if halves := cut_at_features(onnx.load(file.path)):
            return _SharedFeatures(file, halves[0].SerializeToString(), halves[1].SerializeToString(), digest)
    return file


class _SharedFeatures:
    """Runs the file's two halves, with the cache between them.

    Training's features are read under the key that the file names. New ones are written under a hash of the half that
    made them, so that no file can spoil another's.
    """

    def __init__(self, file: ModelFile, body: bytes, top: bytes, digest: Callable[[Sample], bytes]) -> None:
        self._file, self._digest, self.metadata, self.provider = file, digest, file.metadata, file.provider
        self._body, self._top = body, open_session(top, "cpu")
        self._key = hashlib.sha256(repr(self.metadata.input).encode() + self._body).digest()[:16]

    def outputs(self, inputs: Sequence[Sample]) -> Iterator[Outputs | Skipped]:
        for start in range(0, len(inputs), _BLOCK):
            samples = inputs[start : start + _BLOCK]
            found = self._from_features(samples)
            is_right = found and _agree(found[-1], next(self._file.outputs(samples[-1:])))
            yield from found if is_right else self._file.outputs(samples)

    def _from_features(self, samples: Sequence[Sample]) -> list[Outputs]:
        """Empty if anything goes wrong, which the whole file then reports."""
        digests, name = list(map(self._digest, samples)), self._top.get_inputs()[0].name
        with Store() as store:
            own, trained = (
                store.get_many([key + digest for digest in digests])
                for key in (self._key, bytes.fromhex(self.metadata.features))
            )
            rows = [one or other or b"" for one, other in zip(own, trained, strict=True)]
            missing = [index for index, row in enumerate(rows) if not row]
            try:
                computed = list(ordered_map(self._features, ((samples[i], digests[i]) for i in missing)))
            except (Unreadable, Changed):
                return []
            store.put_many(
                (self._key + digests[index], row) for index, row in zip(missing, computed, strict=True)
            )
        for index, row in zip(missing, computed, strict=True):
            rows[index] = row
        outputs = self._top.run(None, {name: np.stack([np.frombuffer(row, np.float32) for row in rows])})
        if not all(np.isfinite(own).all() for own in outputs):
            return []
        return [
            Outputs(sample.id, dict(zip(self._file.output_names, values, strict=True)))
            for sample, *values in zip(samples, *outputs, strict=True)
        ]

    def _features(self, given: tuple[Sample, bytes]) -> bytes:
        pixels = self.metadata.input.load(given[0].source, given[1])[None]
        return self._session.run(None, {self._session.get_inputs()[0].name: pixels})[0].tobytes()

    @cached_property
    def _session(self) -> InferenceSession:
        return open_session(self._body, "cpu", threads=1)


def _agree(found: Outputs, expected: Outputs | Skipped) -> bool:
    return isinstance(expected, Outputs) and all(
        np.allclose(found.values[name], own, rtol=1e-3, atol=1e-3) for name, own in expected.values.items()
    )
