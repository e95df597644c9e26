"""Lets the commands that run a file share its frozen backbone's features with training, and with each other."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import batched, chain
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from zoo.cache import Store, size_limit
from zoo.data.pictures.decode import Changed, Unreadable
from zoo.data.samples import Sample, Skipped
from zoo.exporting.checked_answers import Shortcut, checked_answers
from zoo.inputs.pictures import Pictures
from zoo.parallel import ordered_map
from zoo.runtime.model_file import Given, ModelFile, Outputs, OutputSource
from zoo.runtime.sessions import CPU, open_session

_FEWEST = 100
"""Taking a file apart costs about as much as running a few dozen pictures."""
_BLOCK = 256


def shared_outputs(file: ModelFile, inputs: Given | Iterable[Given]) -> Iterator[Outputs | Skipped]:
    """As `file.outputs`, through the cache for many files. A stream is never read ahead, since it may be live."""
    if not (isinstance(inputs, Collection | os.PathLike) and file.metadata.features):
        yield from file.outputs(inputs)
        return
    blocks = batched(file.expanded(inputs), _BLOCK)
    first = next(blocks, ())
    source = output_source(file, _BLOCK, _digest) if len(first) == _BLOCK and _files(first) else file
    if source is file:
        yield from file.outputs(chain(first, chain.from_iterable(blocks)))
        return
    for block in chain([first], blocks):
        yield from source.outputs(files) if len(files := _files(block)) == len(block) else file.outputs(block)


def _files(items: Sequence[Sample | Skipped]) -> list[Sample]:
    return [each for each in items if isinstance(each, Sample) and isinstance(each.source, Path)]


def _digest(sample: Sample) -> bytes:
    from zoo.data.audit.signatures import content_digest  # slow to import

    return content_digest(sample.source)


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

        with suppress(Exception):  # another program may have rewritten it in any way
            if halves := cut_at_features(onnx.load(file.path)):
                body, top = (half.SerializeToString() for half in halves)
                return _SharedFeatures(file, body, top, digest)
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
        self._is_usable = True

    def outputs(self, inputs: Sequence[Sample]) -> Iterator[Outputs | Skipped]:
        return checked_answers(self._file, inputs, self._shortcut, _BLOCK)

    def _shortcut(self, samples: Sequence[Sample]) -> Shortcut:
        """Where anything goes wrong there is no answer, and the whole file then gives or reports it."""
        if self._is_usable:
            try:
                return self._from_features(samples)
            except Exception:  # a rewritten file's halves may take other types or shapes
                self._is_usable = False
        return Shortcut()

    def _from_features(self, samples: Sequence[Sample]) -> Shortcut:
        digests = {}
        for sample in samples:
            with suppress(Unreadable):
                digests[sample] = self._digest(sample)
        with Store() as store:
            trained = store.get_many(
                [bytes.fromhex(self.metadata.features) + own for own in digests.values()]
            )
            rows = {sample: row for sample, row in zip(digests, trained, strict=True) if row}
            others = [(sample, digest) for sample, digest in digests.items() if sample not in rows]
            found = store.found_or_computed(
                [self._key + digest for _, digest in others],
                lambda missing: [list(ordered_map(self._features, (others[index] for index in missing)))],
            )
            rows |= {others[index][0]: row for index, row in found}
        if not rows:
            return Shortcut()
        features = np.stack([np.frombuffer(row, np.float32) for row in rows.values()])
        outputs = self._top.run(None, {self._top.get_inputs()[0].name: features})
        if not all(np.isfinite(own).all() for own in outputs):
            return Shortcut()
        answers = {
            sample: Outputs(sample.id, dict(zip(self._file.output_names, values, strict=True)))
            for sample, *values in zip(rows, *outputs, strict=True)
        }
        # Training's come first. Only they can show that the backbone is no longer the one that the file names.
        return Shortcut(answers, [next(iter(answers))])

    def _features(self, given: tuple[Sample, bytes]) -> bytes | None:
        (sample, digest), pictures = given, self.metadata.input
        assert isinstance(pictures, Pictures)
        with suppress(Unreadable, Changed):
            pixels = pictures.load_for_file(sample.id, sample.source, fixed_size=False, digest=digest)
            return self._session.run(None, {self._session.get_inputs()[0].name: pixels[None]})[0].tobytes()
        return None

    @cached_property
    def _session(self) -> InferenceSession:
        return open_session(self._body, "cpu", threads=1)
