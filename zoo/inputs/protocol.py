"""All that differs between a model of pictures and a model of a table's rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Dataset, Sample, Skipped, Source

if TYPE_CHECKING:
    import onnx

    from zoo.data.audit.survey import Survey
    from zoo.options import Choice
    from zoo.protocols import Reshaper


class Input(Protocol):
    """A value: each method that settles something returns a new one. `Pictures` and `Rows` are the two kinds."""

    name: ClassVar[str]
    """Of the exported file's input."""
    noun: ClassVar[str]
    """What messages call one sample."""
    default_backbone: ClassVar[str]
    default_preprocessor: ClassVar[str]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one sample as `load` gives it."""

    @property
    def dtype(self) -> type[np.generic]: ...

    def survey(
        self, dataset: Dataset, group: str | None, *, settle: bool, find_related: bool, unlabelled: bool
    ) -> tuple[Survey, Self]:
        """Audit a dataset. With `settle`, the input that comes back is decoded to suit its training samples."""

    def in_own_terms(self, dataset: Dataset) -> Dataset:
        """A dataset as a finished model takes it. Data of the other kind is an error."""

    def recurs_by_chance(self, samples: Sequence[Sample]) -> bool:
        """Whether different samples may be equal, so that an equal pair is no leak."""

    def network_shape(self, size: tuple[int, int] | None) -> tuple[int, ...] | None:
        """What to build a network for. None leaves that to the backbone."""

    def for_network(self, shape: tuple[int, ...], reshapers: Sequence[tuple[Choice, Reshaper]]) -> Self:
        """The input that feeds a network of this shape. The wrong kind of network is an error."""

    def fitted(self, samples: Sequence[Sample], first_step: str) -> Self:
        """The input with what the training samples settle. `first_step` names the first preprocessor."""

    def sources(self, path: str) -> Iterator[tuple[str, Source] | Skipped]:
        """The name and source of each sample at a path that is given to `predict`."""

    def load(self, source: Any, digest: bytes | None = None) -> NDArray[Any]:
        """A sample as preprocessing takes it. A file whose bytes don't have `digest` raises `Changed`."""

    def load_for_file(self, name: str, source: Any, *, fixed_size: bool) -> NDArray[Any]:
        """A sample as the exported file takes it. Raises `Unreadable`."""

    def input_graph(self) -> onnx.ModelProto | None:
        """The graph that turns what the file takes into what `load` gives. None if they are the same."""

    def parity_batch(self, samples: Sequence[Sample]) -> tuple[NDArray[Any], NDArray[Any]]:
        """A batch to check the exported file with, and what its input graph should make of it."""

    def as_properties(self) -> dict[str, Any]:
        """Its part of the file's metadata."""
