"""A table's rows as a model's input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from zoo.data.pictures.decode import Unreadable
from zoo.data.samples import Dataset, Sample, Skipped, Source
from zoo.errors import UsageError
from zoo.text import some

if TYPE_CHECKING:
    from zoo.data.audit.survey import Survey
    from zoo.options import Choice
    from zoo.protocols import Reshaper

_ROUNDING = 1e-4
"""The share of a column's spread that float32 may lose."""


@dataclass(frozen=True)
class Rows:
    """An `Input`."""

    columns: tuple[str, ...]
    decimal_marks: Mapping[str, str] = field(default_factory=dict)
    """How the training table wrote each column's numbers, for files that don't show it themselves."""
    dtype: type[np.generic] = np.float32

    name: ClassVar[str] = "features"
    noun: ClassVar[str] = "row"
    default_backbone: ClassVar[str] = "identity"
    default_preprocessor: ClassVar[str] = "standardise"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    def survey(
        self, dataset: Dataset, group: str | None, *, settle: bool, find_related: bool, unlabelled: bool
    ) -> tuple[Survey, Self]:
        from zoo.data.audit.survey import survey_rows

        return survey_rows(dataset, group), self

    def in_own_terms(self, dataset: Dataset) -> Dataset:
        if not dataset.columns:
            raise UsageError("The model takes a table, and the data is pictures.")
        if missing := [name for name in self.columns if name not in dataset.columns]:
            raise UsageError(f"The table lacks columns that the model needs: {some(missing)}.")
        order = [dataset.columns.index(name) for name in self.columns]
        ordered = dataset.with_splits(
            lambda split: (replace(s, source=np.asarray(s.source)[order]) for s in split)
        )
        return replace(ordered, columns=self.columns)

    def recurs_by_chance(self, samples: Sequence[Sample]) -> bool:
        from zoo.data.audit.groups import rows_are_distinctive

        return not rows_are_distinctive([sample.source for sample in samples])

    def network_shape(self, size: tuple[int, int] | None) -> tuple[int, ...]:
        return self.shape

    def for_network(self, shape: tuple[int, ...], reshapers: Sequence[tuple[Choice, Reshaper]]) -> Self:
        if shape != self.shape:
            raise UsageError(
                f"The network takes {shape}, and the data is rows of {len(self.columns)} numbers."
            )
        if reshapers:
            name = reshapers[0][0].name
            raise UsageError(f"The preprocessor {name!r} is for pictures, and the data is a table.")
        return self

    def fitted(self, samples: Sequence[Sample], first_step: str) -> Self:
        """Only the default preprocessor takes float64."""
        precise = first_step == self.default_preprocessor and _needs_float64(samples)
        return replace(self, dtype=np.float64) if precise else self

    def sources(self, path: str) -> Iterator[tuple[str, Source] | Skipped]:
        from zoo.data.sources.tables import read_rows

        return ((row.id, row.source) for row in read_rows(Path(path), self.columns, self.decimal_marks))

    def load(self, source: Any, digest: bytes | None = None) -> NDArray[Any]:
        return np.asarray(source, self.dtype)

    def load_for_file(self, name: str, source: Any, *, fixed_size: bool) -> NDArray[Any]:
        row = self.load(source)
        if row.shape != self.shape:
            raise Unreadable(f"a row must be {len(self.columns)} numbers: {', '.join(self.columns)}", name)
        if not (finite := np.isfinite(row)).all():
            raise Unreadable(f"{self.columns[finite.argmin()]!r} has no value", name)
        return row

    def input_graph(self) -> None:
        return None

    def parity_batch(self, samples: Sequence[Sample]) -> tuple[NDArray[Any], NDArray[Any]]:
        rows = np.stack([self.load(sample.source) for sample in samples])
        return rows, rows

    def as_properties(self) -> dict[str, Any]:
        return {"columns": self.columns, "decimal_marks": dict(self.decimal_marks)}


def _needs_float64(samples: Sequence[Sample]) -> bool:
    """Whether a column, such as a time stamp, lies so far from zero that float32 would round its differences away."""
    rows = np.array([sample.source for sample in samples[:: 1 + len(samples) // 4096]], np.float64)
    low, high = np.quantile(rows, [0.1, 0.9], axis=0)
    spread = np.where(high > low, high - low, np.ptp(rows, axis=0))
    return bool((np.abs(rows - rows.astype(np.float32)).mean(0) > _ROUNDING * spread)[spread > 0].any())
