"""Runs an exported file on pictures or table rows. Nothing here imports torch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from PIL import Image

from zoo.data.bands import Trait
from zoo.data.decode import Unreadable
from zoo.data.samples import Sample, Skipped
from zoo.data.walking import picture_files
from zoo.deploy.contract import MODEL_FILE, OUTPUTS, Metadata
from zoo.deploy.runtime import CPU_BATCH_VALUES, CUDA, GPU_BATCH_VALUES, open_session, run_session
from zoo.errors import UsageError, ZooError
from zoo.parallel import ordered_map
from zoo.progress import notice
from zoo.resources import cpu_count

Input: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any] | Sample
"""A picture, a folder of pictures, or for a table model a row or a CSV file."""
_LARGEST_BATCH = 256
_BATCHES_PER_CORE = 4
_INPUT_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32, "tensor(double)": np.float64}


class Ranked(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True, eq=False)
class Prediction:
    path: str
    """The input's path, or its position if it has none."""
    top: tuple[Ranked, ...]
    """The likeliest classes, best first."""
    unknown: bool
    """True if the input seems to belong to no class. `label` is then only the best guess."""
    probabilities: NDArray[np.float32]
    """In the order of the model's labels."""
    embedding: NDArray[np.float32]

    @property
    def label(self) -> str:
        return self.top[0].label

    @property
    def confidence(self) -> float:
        return self.top[0].probability

    def as_dict(self) -> dict[str, Any]:
        answer = {"path": self.path, "label": self.label, "confidence": self.confidence}
        return {**answer, "unknown": self.unknown, "top": [ranked._asdict() for ranked in self.top]}

    def __repr__(self) -> str:
        return f"Prediction({self.path!r}, {self.label!r}, {self.confidence:.3f}, unknown={self.unknown})"


class _Loaded(NamedTuple):
    path: str
    values: NDArray[Any]


class Predictor:
    """A model folder or an `.onnx` file, loaded on onnxruntime."""

    def __init__(self, model: str | os.PathLike[str], device: str | None = None) -> None:
        self.path = Path(model).expanduser()
        if self.path.is_dir():
            self.path /= MODEL_FILE
        if not self.path.is_file():
            raise UsageError(f"{self.path} does not exist. Give a model folder or an .onnx file.")
        self._file = self.path.absolute()
        self._loaded = _stamp(self._file)
        try:
            self._session = open_session(self.path, device)
        except ZooError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class
            raise ZooError(
                f"{self.path} is damaged, or is not an ONNX file. Copy it again. ({error})"
            ) from error
        self.metadata = Metadata.from_properties(
            self._session.get_modelmeta().custom_metadata_map, str(self.path)
        )
        self.labels = self.metadata.labels
        self.provider: str = self._session.get_providers()[0]
        self.fixed_size = self._session.get_inputs()[0].shape[0] == 1
        """Whether the file takes just one input at a time, at the network's size."""
        self.dtype = _INPUT_TYPES[self._session.get_inputs()[0].type]
        # Pictures of one size can share a batch, and the file leaves them as they are. But it would cut a
        # region from them a second time, so then it gets the whole picture.
        self._cuts_region = bool(
            self.metadata.geometry and self.metadata.geometry.region and not self.fixed_size
        )
        budget = GPU_BATCH_VALUES if self.provider == CUDA else CPU_BATCH_VALUES
        self._batch_values = 0 if self.fixed_size else budget

    def predict(self, inputs: Input | Iterable[Input], top: int = 5) -> list[Prediction]:
        """An answer for each input. An unreadable one raises an error; `stream` goes on instead."""
        answers = []
        for answer in self.stream(inputs, top):
            if isinstance(answer, Skipped):
                raise ZooError(f"{answer.path} can't be read: {answer.reason}")
            answers.append(answer)
        return answers

    def stream(self, inputs: Input | Iterable[Input], top: int = 5) -> Iterator[Prediction | Skipped]:
        """Answers in the inputs' order, in constant memory."""
        if top < 1:
            raise UsageError(f"top must be 1 or more, not {top}.")
        items = self._expand(inputs)
        start = list(islice(items, 2))
        if len(start) < 2:  # starting threads would take longer than a small network does
            for batch in self._batched(map(self._load, start)):
                yield from self._answer(self._session, top, batch)
            return
        batches = self._batched(ordered_map(self._load, chain(start, items)))
        answered: Iterable[list[Prediction | Skipped]]
        if self.provider == CUDA:  # one batch is copied while the other runs
            answered = ordered_map(partial(self._answer, self._session, top), batches, ahead=2)
        # A few batches finish soonest if all cores share each; many, if each core takes its own.
        elif len(first := list(islice(batches, many := _BATCHES_PER_CORE * cpu_count()))) < many:
            answered = map(partial(self._answer, self._session, top), first)
        else:
            answered = ordered_map(partial(self._answer, self._one_core_session, top), chain(first, batches))
        yield from chain.from_iterable(answered)

    def run(self, batch: NDArray[Any]) -> Sequence[NDArray[Any]]:
        """The file's own outputs for its own input: probabilities, unknown and embedding."""
        return self._run(self._session, batch)

    def pixels(self, picture: Image.Image) -> NDArray[np.uint8]:
        """What to give the file for a decoded picture."""
        geometry = self.metadata.geometry
        assert geometry
        return np.asarray(picture) if self._cuts_region else geometry.apply(picture)

    def _expand(self, inputs: Input | Iterable[Input]) -> Iterator[tuple[str, Any] | Skipped]:
        """Each input's name and source, with folders and tables opened."""
        rank = 3 if self.metadata.geometry else 1
        single = inputs.ndim <= rank if isinstance(inputs, np.ndarray) else isinstance(inputs, str)
        items = [inputs] if single or not isinstance(inputs, Iterable) else inputs
        for position, item in enumerate(items):
            if isinstance(item, Sample):
                yield item.id, item.source
            elif not isinstance(item, str | os.PathLike):
                yield str(position), item
            elif not self.metadata.geometry:
                from zoo.data.tables import read_rows

                rows = read_rows(Path(item), self.metadata.columns, self.metadata.decimal_marks)
                yield from ((row.id, row.source) for row in rows)
            elif Path(item).is_dir():
                empty = True
                for file in picture_files(Path(item)):
                    empty = False
                    yield str(file), file
                if empty:
                    yield Skipped(os.fspath(item), "the folder holds no pictures")
            else:
                yield os.fspath(item), Path(item)

    def _load(self, item: tuple[str, Any] | Skipped) -> _Loaded | Skipped:
        if isinstance(item, Skipped):
            return item
        name, source = item
        geometry, columns = self.metadata.geometry, self.metadata.columns
        if geometry is None:
            row = np.asarray(source, self.dtype)
            if row.shape != (len(columns),):
                return Skipped(name, f"a row must be {len(columns)} numbers: {', '.join(columns)}")
            if not (finite := np.isfinite(row)).all():
                return Skipped(name, f"{columns[finite.argmin()]!r} has no value")
            return _Loaded(name, row)
        try:
            picture = geometry.decoded(source)
        except Unreadable as error:
            return Skipped(name, error.reason)
        if Trait.PAGES in picture.traits:
            notice(f"{name} has several pages or frames. The answer is for the first.")
        return _Loaded(name, np.asarray(picture.image) if self._cuts_region else geometry.pixels(picture))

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

    @cached_property
    def _one_core_session(self) -> InferenceSession:
        # If the file has been replaced or moved since it was loaded, the first session must do.
        with suppress(OSError):
            if _stamp(self._file) == self._loaded:
                return open_session(self._file, "cpu", threads=1)
        return self._session

    def _run(self, session: InferenceSession, batch: NDArray[Any]) -> Sequence[NDArray[Any]]:
        given = batch if self.metadata.geometry else batch.astype(self.dtype, copy=False)
        outputs = run_session(session, self.metadata.input, given, OUTPUTS)
        if not all(np.isfinite(output).all() for output in outputs):
            raise ZooError(
                f"{self.path} gives values that are not numbers (NaN). The file is damaged, or an input is far out of "
                "its range. Copy it again, or train or export it again."
            )
        return outputs

    def _answer(
        self, session: InferenceSession, top: int, batch: list[_Loaded] | Skipped
    ) -> list[Prediction | Skipped]:
        if isinstance(batch, Skipped):
            return [batch]
        outputs = self._run(session, np.stack([item.values for item in batch]))
        answers: list[Prediction | Skipped] = []
        for item, probabilities, unknown, embedding in zip(batch, *outputs, strict=True):
            order = np.argsort(-probabilities, kind="stable")[:top]
            ranked = tuple(Ranked(self.labels[index], float(probabilities[index])) for index in order)
            answers.append(Prediction(item.path, ranked, bool(unknown), probabilities, embedding))
        return answers


def _stamp(file: Path) -> tuple[int, int, int]:
    found = file.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns
