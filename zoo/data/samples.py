"""What a dataset plugin returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

type Source = Path | NDArray[Any]
"""A picture file, a uint8 RGB array `[height, width, 3]`, or a table's row as float64 `[features]`."""
type Target = str | float | frozenset[str]
"""What one column says of a sample: its class, a number, or its tags."""
NO_TAGS = "(none)"


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    id: str
    """What the user is shown: for a file, its path."""
    source: Source
    label: str | None
    """The class's name, or `targets` as text. None marks a stray, which belongs to no class. A plugin may give a
    number or a bool, a list of tags, or a mapping of columns to any of these, and the registry sorts that out."""
    group: str | None = None
    """Samples of one group stay on one side of every split and fold."""
    fields: Mapping[str, str] | None = None
    """What `--group` can name: a list's other columns, or `subfolder`."""
    targets: Mapping[str, Target] | None = field(default=None, kw_only=True)
    """By column, for any label that is not a single class."""
    extras: Mapping[str, float] | None = field(default=None, kw_only=True)
    """By column, the numbers that a network's further inputs take."""
    mask: Path | None = field(default=None, kw_only=True)
    """A picture that is not black where this one shows a defect."""
    cut_from: bytes | None = field(default=None, kw_only=True)
    """For a crop, the SHA-256 of the file that it was cut from."""

    @property
    def class_name(self) -> str | None:
        """None for a stray, and for a sample that has tags or numbers."""
        return None if self.targets else self.label

    @property
    def names(self) -> set[str]:
        """Its classes and tags."""
        own = self.targets.values() if self.targets else [self.label]
        return {
            name
            for each in own
            for name in (each if isinstance(each, frozenset) else [each])
            if isinstance(name, str)
        }

    def with_targets(self, targets: Mapping[str, Target]) -> Self:
        """A lone class needs no more than `label`."""
        first, *others = targets.values()
        return replace(
            self, label=label_text(targets), targets=targets if others or not isinstance(first, str) else None
        )


def label_text(targets: Mapping[str, Target]) -> str:
    def text(target: Target) -> str:
        if isinstance(target, frozenset):
            return "; ".join(sorted(target)) or NO_TAGS
        return target if isinstance(target, str) else f"{target:.15g}"

    return ", ".join(
        f"{column}: {text(own)}" if len(targets) > 1 else text(own) for column, own in targets.items()
    )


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
        """The training split's classes or tags, in the order of a model's outputs."""
        return sorted(names_of(self.train))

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


def names_of(samples: Iterable[Sample]) -> set[str]:
    """All their classes and tags."""
    return set[str]().union(*(sample.names for sample in {each.label: each for each in samples}.values()))
