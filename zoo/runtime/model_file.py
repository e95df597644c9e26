"""Runs an exported file on pictures or rows, whatever its task."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from PIL import Image

from zoo.data.pictures.decode import Unreadable
from zoo.data.remote.models import model_path
from zoo.data.samples import Sample, Skipped
from zoo.errors import UsageError, ZooError
from zoo.model_folder.contents import MODEL_FILE, ModelFolder
from zoo.parallel import ordered_map
from zoo.resources import cpu_count
from zoo.runtime.extras import extras_of, listed, stacked
from zoo.runtime.metadata import Metadata
from zoo.runtime.sessions import CPU_BATCH_VALUES, CUDA, GPU_BATCH_VALUES, open_session, run_session

type Given = str | os.PathLike[str] | Image.Image | NDArray[Any] | Sample
"""A picture, a folder of pictures, a table's row, or a CSV file of rows or of pictures with further inputs."""
_LARGEST_BATCH = 256
_BATCHES_PER_CORE = 4
_INPUT_TYPES: dict[str, type[np.generic]] = {
    "tensor(uint8)": np.uint8,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
}


class Outputs(NamedTuple):
    """What the file gave for one sample."""

    path: str
    """The sample's path, or its position if it has none."""
    values: dict[str, NDArray[Any]]
    """By the name of the file's output."""


class OutputSource(Protocol):
    """A model's file, or what stands in for it."""

    metadata: Metadata
    provider: str

    def outputs(self, inputs: Sequence[Sample]) -> Iterator[Outputs | Skipped]: ...


class _Loaded(NamedTuple):
    path: str
    values: NDArray[Any]
    extras: dict[str, NDArray[Any]]


class ModelFile:
    """A model folder, `hf:USER/NAME`, an `.onnx` file or such a file's bytes, loaded on onnxruntime."""

    def __init__(self, model: str | os.PathLike[str] | bytes, device: str | None = None) -> None:
        self.path = Path(MODEL_FILE) if isinstance(model, bytes) else model_path(model)
        self._source: Path | bytes
        if isinstance(model, bytes):
            self._source = model
        else:
            self.path = ModelFolder(self.path).onnx if self.path.is_dir() else self.path
            if not self.path.is_file():
                raise UsageError(f"{self.path} does not exist. Give a model folder or an .onnx file.")
            self._source = self.path.absolute()
        self._stamp = _stamp(self._source)
        try:
            self._session = open_session(self._source, device)
        except ZooError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class
            raise ZooError(
                f"{self.path} is damaged, or is not an ONNX file. Copy it again. ({error})"
            ) from error
        given, properties = (
            self._session.get_inputs()[0],
            self._session.get_modelmeta().custom_metadata_map,
        )
        self.metadata = Metadata.from_properties(
            properties, _INPUT_TYPES.get(given.type, np.generic), str(self.path)
        )
        self.labels = self.metadata.labels
        self.output_names: list[str] = [output.name for output in self._session.get_outputs()]
        self.provider: str = self._session.get_providers()[0]
        self.fixed_size = given.shape[0] == 1
        """Whether the file takes just one input at a time, at the network's size."""
        budget = GPU_BATCH_VALUES if self.provider == CUDA else CPU_BATCH_VALUES
        self._batch_values = 0 if self.fixed_size else budget

    def outputs(self, inputs: Given | Iterable[Given | Skipped]) -> Iterator[Outputs | Skipped]:
        """In the inputs' order, in constant memory."""
        items = self.expanded(inputs)
        start = list(islice(items, 2))
        if len(start) < 2:  # starting threads would take longer than a small network does
            for batch in self._batched(map(self._load, start)):
                yield from self._answer(self._session, batch)
            return
        batches = self._batched(ordered_map(self._load, chain(start, items)))
        answered: Iterable[list[Outputs | Skipped]]
        if self.provider == CUDA:  # one batch is copied while the other runs
            answered = ordered_map(partial(self._answer, self._session), batches, ahead=2)
        # A few batches finish soonest if all cores share each; many, if each core takes its own.
        elif len(first := list(islice(batches, many := _BATCHES_PER_CORE * cpu_count()))) < many:
            answered = map(partial(self._answer, self._session), first)
        else:
            answered = ordered_map(partial(self._answer, self._one_core_session), chain(first, batches))
        yield from chain.from_iterable(answered)

    def run(self, batch: NDArray[Any], extras: Mapping[str, NDArray[Any]] = {}) -> dict[str, NDArray[Any]]:
        """The file's own outputs for its own inputs. `extras` are those after the first, by name."""
        return self._run(self._session, batch, extras)

    def expanded(self, inputs: Given | Iterable[Given | Skipped]) -> Iterator[Sample | Skipped]:
        """With folders and tables opened."""
        rank = len(self.metadata.input.shape)
        single = inputs.ndim <= rank if isinstance(inputs, np.ndarray) else isinstance(inputs, str)
        items: Iterable[Any] = [inputs] if single or not isinstance(inputs, Iterable) else inputs
        for position, item in enumerate(items):
            if isinstance(item, Sample | Skipped):
                yield item
            elif not isinstance(item, str | os.PathLike):
                yield Sample(str(position), item, None)
            elif self.metadata.extra_inputs and Path(item).suffix.lower() in (".csv", ".tsv", ".txt"):
                yield from listed(Path(item), self.metadata.extra_inputs)
            else:
                for found in self.metadata.input.sources(os.fspath(item)):
                    yield found if isinstance(found, Skipped) else Sample(*found, None)

    def _load(self, item: Sample | Skipped) -> _Loaded | Skipped:
        if isinstance(item, Skipped):
            return item
        try:
            values = self.metadata.input.load_for_file(item.id, item.source, fixed_size=self.fixed_size)
            return _Loaded(item.id, values, extras_of(item.id, item.extras, self.metadata.extra_inputs))
        except Unreadable as error:
            return Skipped(item.id, error.reason)

    def _batched(self, items: Iterable[_Loaded | Skipped]) -> Iterator[list[_Loaded] | Skipped]:
        batch: list[_Loaded] = []
        for item in items:
            if batch and (
                isinstance(item, Skipped)
                or item.values.shape != batch[0].values.shape
                or len(batch) >= min(self._batch_values // item.values.size, _LARGEST_BATCH)
            ):
                yield batch
                batch = []
            if isinstance(item, Skipped):
                yield item
            else:
                batch.append(item)
        if batch:
            yield batch

    @property
    def is_unchanged(self) -> bool:
        """False if the file has been replaced or moved since it was loaded."""
        with suppress(OSError):
            return _stamp(self._source) == self._stamp
        return False

    @cached_property
    def _one_core_session(self) -> InferenceSession:
        return open_session(self._source, "cpu", threads=1) if self.is_unchanged else self._session

    def _run(
        self, session: InferenceSession, batch: NDArray[Any], extras: Mapping[str, NDArray[Any]]
    ) -> dict[str, NDArray[Any]]:
        outputs = run_session(session, self.metadata.input.name, batch, extras)
        if not all(np.isfinite(output).all() for output in outputs):
            raise ZooError(
                f"{self.path} gives values that are not numbers (NaN). The file is damaged, or an input is far out of "
                "its range. Copy it again, or train or export it again."
            )
        return dict(zip(self.output_names, outputs, strict=True))

    def _answer(self, session: InferenceSession, batch: list[_Loaded] | Skipped) -> list[Outputs | Skipped]:
        if isinstance(batch, Skipped):
            return [batch]
        outputs = self._run(
            session, np.stack([item.values for item in batch]), stacked([item.extras for item in batch])
        )
        return [
            Outputs(item.path, {name: values[row] for name, values in outputs.items()})
            for row, item in enumerate(batch)
        ]


def _stamp(source: Path | bytes) -> tuple[int, ...]:
    """What changes when a file is replaced."""
    if isinstance(source, bytes):
        return ()
    facts = source.stat()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns
