"""What is known before any training: what can't be read, what is a copy, what belongs together."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from zoo.cache import Store
from zoo.data.colour import FULL_WHITE, white_for
from zoo.data.fingerprints import Fingerprints, content_digest
from zoo.data.groups import bursts, named_groups, sharing
from zoo.data.partition import Partition
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.scanning import copies, scan
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some

_EARLIER = {"train": set(), "valid": {"train"}, "test": {"train", "valid"}}


@dataclass(frozen=True)
class Survey:
    """Every sample named here is one of `dataset`'s."""

    dataset: Dataset
    """Without its unreadable files, which are in `skipped`. Each sample of the three splits has a group."""
    white: int
    """The value that means white in the model's 16-bit pictures."""
    typical_size: tuple[int, int]
    """The training pictures' median width and height. Zeros for a table."""
    duplicates: list[list[Sample]]
    """The sets of exact and near copies, over all splits."""
    conflicts: list[list[Sample]]
    """The sets of copies that have more than one label."""
    leaks: list[list[Sample]]
    """The sets of copies that are in more than one split."""
    grouping: str
    """As in "12 sets of copies and 3 bursts kept together". Empty if every sample stands alone."""
    _leaked: dict[str, set[Sample]] = field(repr=False)
    _digests: dict[Hashable, bytes] = field(repr=False)

    def digest(self, sample: Sample) -> bytes:
        """A hash of the sample's content."""
        return self._digests.get(_identity(sample)) or content_digest(sample.source)

    def leaked(self, split: str) -> set[Sample]:
        """The split's samples that have a copy, or a member of their named group, in an earlier split."""
        return self._leaked[split]


def survey(dataset: Dataset, group: str | None = None, *, unlabelled: bool = False) -> Survey:
    """Read every sample once. `group` is a column, "subfolder" or a regular expression on file names.

    Unlabelled pictures play no part in training, so they are tried only if `unlabelled` is set.
    """
    samples = [sample for split in dataset.splits.values() for sample in split]
    splits = [name for name, split in dataset.splits.items() for _ in split]
    # Before the pass, so that a mistake in `group` is reported at once.
    named = sharing(sample.group for sample in samples) + (named_groups(samples, group) if group else [])
    with Store() as store:
        found = scan([sample.source for sample in samples], store)
        skipped = [Skipped(samples[index].id, reason) for index, reason in sorted(found.failures.items())]
        readable = [index not in found.failures for index in range(len(samples))]
        samples, splits = list(compress(samples, readable)), list(compress(splits, readable))
        digests, prints = list(compress(found.digests, readable)), found.prints[np.array(readable, bool)]
        copy_sets = copies([sample.source for sample in samples], digests, prints, store)
        others = dataset.unlabelled
        failures = scan([sample.source for sample in others], store).failures if unlabelled else {}
        skipped += [Skipped(others[index].id, reason) for index, reason in sorted(failures.items())]

    place = (np.cumsum(readable) - 1).tolist()
    named = [[place[index] for index in members if readable[index]] for members in named]
    n_train = splits.count("train")
    whole_bursts, stretches = bursts(samples[:n_train], prints, digests)
    samples = _grouped(samples, digests, [*copy_sets, *named, *whole_bursts, *stretches])
    _check_groups(samples[:n_train], group)
    by_split = {
        name: [s for s, split in zip(samples, splits, strict=True) if split == name] for name in _EARLIER
    }
    duplicates = [[samples[index] for index in members] for members in copy_sets]
    return Survey(
        dataset=Dataset(
            **by_split,
            unlabelled=[sample for index, sample in enumerate(others) if index not in failures],
            skipped=[*dataset.skipped, *skipped],
            columns=dataset.columns,
        ),
        white=_white(prints[:n_train]),
        typical_size=_typical_size(prints[: n_train or None]),
        duplicates=duplicates,
        conflicts=[same for same in duplicates if len({sample.label for sample in same}) > 1],
        leaks=list(compress(duplicates, (len({splits[i] for i in members}) > 1 for members in copy_sets))),
        grouping=_phrase(copy_sets, whole_bursts, stretches, named),
        _leaked=_leaked(samples, splits, [*copy_sets, *named]),
        _digests=dict(zip(map(_identity, samples), digests, strict=True)),
    )


def _identity(sample: Sample) -> Hashable:
    """The same for a sample and for a copy of it with another label or group."""
    return id(sample.source) if isinstance(sample.source, np.ndarray) else sample.source


def _grouped(samples: Sequence[Sample], digests: Sequence[bytes], sets: list[list[int]]) -> list[Sample]:
    """Join the sets that overlap. A group is named by its content, so moving the data changes no split."""
    partition = Partition(len(samples))
    for members in sets:
        partition.join(members)
    names = [""] * len(samples)
    for members in partition.parts():
        name = min(digests[index] for index in members)[:12].hex()
        for index in members:
            names[index] = name
    return [replace(sample, group=name) for sample, name in zip(samples, names, strict=True)]


def _check_groups(train: Sequence[Sample], by: str | None) -> None:
    groups = defaultdict(list)
    for sample in train:
        groups[sample.label].append(sample.group)
    if by and len(train) > 1 and len({sample.group for sample in train}) == 1:
        raise UsageError(
            f"--group {by!r} puts all the training samples in one group, which can't be split. "
            "Name what differs from one subject or session to the next."
        )
    if stuck := sorted(name for name, own in groups.items() if name and len(own) > 1 and len(set(own)) == 1):
        notice(
            f"All training samples of {some(stuck)} belong together, as copies, a burst or a group, so no "
            "split can both learn and measure such a class. Add samples from another source."
        )


def _leaked(
    samples: Sequence[Sample], splits: Sequence[str], sets: list[list[int]]
) -> dict[str, set[Sample]]:
    leaked: dict[str, set[Sample]] = {name: set() for name in _EARLIER}
    for members in sets:
        present = {splits[index] for index in members}
        for index in members:
            if present & _EARLIER[splits[index]]:
                leaked[splits[index]].add(samples[index])
    return leaked


def _white(prints: Fingerprints) -> int:
    peaks = prints["peak"][(prints["peak"] >= 0) & prints["size"].any(axis=1)]
    if not len(peaks):
        return FULL_WHITE
    brightest, usual = white_for(int(peaks.max())), white_for(int(np.quantile(peaks, 0.9, method="higher")))
    # A stuck pixel, or a few files from another sensor, must not turn all the rest black.
    if brightest < 8 * usual:
        return brightest
    clipped = counted(int((peaks > usual).sum()), "picture")
    notice(
        f"{usual:,} is taken as white, as in most of the pictures. Brighter values are clipped in {clipped}."
    )
    return usual


def _typical_size(prints: Fingerprints) -> tuple[int, int]:
    width, height = np.median(prints["size"], axis=0) if len(prints) else (0, 0)
    return round(width), round(height)


def _phrase(*kinds: list[list[int]]) -> str:
    nouns = [
        ("set of copies", "sets of copies"),
        ("burst", "bursts"),
        ("stretch of an unbroken run", "stretches of unbroken runs"),
        ("named group", "named groups"),
    ]
    counts = [sum(len(members) > 1 for members in sets) for sets in kinds]
    parts = [counted(count, *noun) for count, noun in zip(counts, nouns, strict=True) if count]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]])) + " kept together" if parts else ""
