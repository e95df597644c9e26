"""What a dataset plugin returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

Source: TypeAlias = Path | NDArray[Any]
"""A picture file, a uint8 RGB array `[height, width, 3]`, or a table's row as float64 `[features]`."""


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    id: str
    """What the user is shown: for a file, its path."""
    source: Source
    label: str | None
    """The class's name. None marks a stray, which belongs to no class. A plugin may give a number or a bool,
    here and as the group, and the registry makes text of it."""
    group: str | None = None
    """Samples of one group stay on one side of every split and fold."""
    fields: Mapping[str, str] | None = None
    """What `--group` can name: a list's other columns, or `subfolder`."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that was left out, and why."""

    path: str
    reason: str


@dataclass(frozen=True)
class Dataset:
    """Samples in the splits that their owner made. Data without splits is all `train`."""

    train: Sequence[Sample] = ()
    valid: Sequence[Sample] = ()
    test: Sequence[Sample] = ()
    unlabelled: Sequence[Sample] = ()
    """Pictures whose class is not given, such as a competition's `test` folder. They are never scored."""
    skipped: Sequence[Skipped] = ()
    columns: Sequence[str] = field(default=(), kw_only=True)
    """A table's feature names. Empty for pictures."""
    decimal_marks: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    """The decimal mark that each feature of a table was read with. Empty if no number had a separator."""
    labelled_by: str = field(default="", kw_only=True)
    """Where the labels came from, as in "folder names" or "the column 'species'". A run opens by saying it."""
    reader: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    """The options that the plugin settled by itself, such as `label`. They are stored with the model. The
    registry adds the plugin's `name`, and the options that the user gave."""

    @property
    def classes(self) -> list[str]:
        """The training split's classes, in the order of a model's outputs."""
        return sorted({sample.label for sample in self.train if sample.label is not None})

    @property
    def splits(self) -> dict[str, Sequence[Sample]]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    @property
    def samples(self) -> list[Sample]:
        """Those of all three splits, in that order."""
        return [*self.train, *self.valid, *self.test]

    def with_splits(self, change: Callable[[Sequence[Sample]], Iterable[Sample]]) -> Self:
        """A copy in which each of the three splits is changed."""
        train, valid, test = (list(change(split)) for split in self.splits.values())
        return replace(self, train=train, valid=valid, test=test)
