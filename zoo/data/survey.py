"""What is known before any training: what can't be read, what is a copy, what belongs together."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from zoo.cache import Store
from zoo.data.bands import Decoding, Trait
from zoo.data.decode import Unreadable, read
from zoo.data.fingerprints import Fingerprints, content_digest
from zoo.data.groups import bursts, exported_versions, named_groups, sharing
from zoo.data.levels import Extent, misfit
from zoo.data.partition import Partition
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.scanning import Scan, look_alikes, opencv_on_one_thread, scan
from zoo.data.settling import settled_decoding
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some


@dataclass(frozen=True)
class Survey:
    """Every sample named here is one of `dataset`'s."""

    dataset: Dataset
    """Without its unreadable files, which are in `skipped`. Each sample of the three splits has a group."""
    decoding: Decoding
    traits: Trait
    """All that any of the pictures has."""
    typical_size: tuple[int, int]
    """The training pictures' median width and height. Zeros for a table."""
    duplicates: list[list[Sample]]
    """The sets of exact and near copies, over all splits."""
    conflicts: list[list[Sample]]
    """The sets of copies that have more than one label."""
    related: list[list[Sample]]
    """The sets of versions of one picture, or frames of one clip, that are more than copies."""
    leaks: list[list[Sample]]
    """The sets of copies or related pictures that are in more than one split."""
    one_scene: list[str]
    """The classes that are split although all their pictures show one scene, or come from one run of shots."""
    grouping: str
    """As in "12 sets of copies and 3 bursts kept together". Empty if every sample stands alone."""
    _kin: list[list[Sample]] = field(repr=False)
    _digests: dict[Hashable, bytes] = field(repr=False)

    def digest(self, sample: Sample) -> bytes:
        """A hash of the sample's content."""
        return self._digests.get(_identity(sample)) or content_digest(sample.source)

    def seen(self, learnt: Iterable[Sample]) -> set[Sample]:
        """These samples, with their copies, their related pictures and the members of their named groups."""
        own = set(learnt)
        return own.union(*(members for members in self._kin if not own.isdisjoint(members)))


def survey(
    dataset: Dataset,
    group: str | None = None,
    decoding: Decoding | None = None,
    *,
    settle: bool = True,
    find_related: bool = True,
    unlabelled: bool = False,
) -> Survey:
    """Read every sample once. `group` is a column, "subfolder" or a regular expression on file names.

    With `settle`, the training pictures complete `decoding`. Without, it is a finished model's. Unlabelled pictures
    play no part in training, so they are tried only if `unlabelled` is set.
    """
    decoding = decoding or Decoding()
    samples = [sample for split in dataset.splits.values() for sample in split]
    splits = [name for name, split in dataset.splits.items() for _ in split]
    # Before the pass, so that a mistake in `group` is reported at once.
    named = sharing(sample.group for sample in samples) + (named_groups(samples, group) if group else [])
    with Store() as store, opencv_on_one_thread():
        found = scan([sample.source for sample in samples], decoding, store, with_keypoints=find_related)
        if settle:
            train = [i for i in range(len(dataset.train) or len(samples)) if i not in found.failures]
            decoding = settled_decoding(decoding, [samples[i] for i in train], found.prints[train])
        failures = found.failures | _out_of_range(found, decoding)
        skipped = [Skipped(samples[index].id, reason) for index, reason in sorted(failures.items())]
        readable = [index for index in range(len(samples)) if index not in failures]
        samples, splits, found = (
            [samples[i] for i in readable],
            [splits[i] for i in readable],
            found.at(readable),
        )
        copies, (versions, one_scene) = look_alikes(found, [sample.label for sample in samples], store)
        others = dataset.unlabelled
        failures = (
            scan([sample.source for sample in others], decoding, store, with_keypoints=False).failures
            if unlabelled
            else {}
        )
        skipped += [Skipped(others[index].id, reason) for index, reason in sorted(failures.items())]

    place = {index: position for position, index in enumerate(readable)}
    named = [[place[index] for index in members if index in place] for members in named]
    n_train = splits.count("train")
    whole_bursts, stretches = bursts(samples[:n_train], found.prints, found.digests)
    alike = _joined(len(samples), [*copies, *versions, *exported_versions(samples)])
    only_copies = set(map(tuple, copies))
    versions = [members for members in alike if tuple(members) not in only_copies]
    samples = _grouped(samples, found.digests, [*alike, *named, *whole_bursts, *stretches])
    if settle:
        _check_groups(samples[:n_train], group)
    if len(paged := np.flatnonzero(found.prints["traits"] & Trait.PAGES)):
        names = some([samples[index].id for index in paged], 3)
        notice(f"Only the first page or frame is used of {counted(len(paged), 'picture')}: {names}.")

    def of(sets: Iterable[list[int]]) -> list[list[Sample]]:
        return [[samples[index] for index in members] for members in sets]

    by_split = {
        name: [s for s, own in zip(samples, splits, strict=True) if own == name] for name in dataset.splits
    }
    return Survey(
        dataset=replace(
            dataset,
            **by_split,  # type: ignore[arg-type]
            unlabelled=[sample for index, sample in enumerate(others) if index not in failures],
            skipped=[*dataset.skipped, *skipped],
        ),
        decoding=decoding,
        traits=Trait(int(np.bitwise_or.reduce(found.prints["traits"]))),
        typical_size=_typical_size(found.prints[: n_train or None]),
        duplicates=of(copies),
        conflicts=[same for same in of(copies) if len({sample.label for sample in same}) > 1],
        related=of(versions),
        leaks=of(members for members in alike if len({splits[index] for index in members}) > 1),
        one_scene=sorted(map(str, {*one_scene, *(samples[members[0]].label for members in stretches)})),
        grouping=_phrase(
            [m for m in alike if tuple(m) in only_copies], versions, whole_bursts, stretches, named
        ),
        _kin=of(_joined(len(samples), [*alike, *named])),
        _digests=dict(zip(map(_identity, samples), found.digests, strict=True)),
    )


def _out_of_range(found: Scan, decoding: Decoding) -> dict[int, str]:
    """The deep pictures that the model's range can't show, with the reason."""
    reasons = {}
    for index in np.flatnonzero(~np.isnan(found.prints["extent"][:, 0])).tolist():
        try:
            if not decoding.deep:  # what an ordinary model takes depends on the values' type too
                read(found.sources[index], decoding)
            elif reason := misfit(Extent(*found.prints["extent"][index]), decoding.black, decoding.white):
                reasons[index] = reason
        except Unreadable as error:
            reasons[index] = error.reason
    return reasons


def _identity(sample: Sample) -> Hashable:
    """The same for a sample and for a copy of it with another label or group."""
    return id(sample.source) if isinstance(sample.source, np.ndarray) else sample.source


def _joined(count: int, sets: Iterable[list[int]]) -> list[list[int]]:
    """The sets of two or more that are left once those that overlap are joined."""
    partition = Partition(count)
    for members in sets:
        partition.join(members)
    return [members for members in partition.parts() if len(members) > 1]


def _grouped(samples: Sequence[Sample], digests: Sequence[bytes], sets: list[list[int]]) -> list[Sample]:
    """A group is named by its content, so moving the data changes no split. Equal rows are numbered."""
    names, met = [], Counter[bytes]()
    for digest in digests:
        names.append(f"{digest[:12].hex()}{met[digest] or ''}")
        met[digest] += 1
    for members in _joined(len(samples), sets):
        name = min(names[index] for index in members)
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
            f"All training samples of {some(stuck)} belong together, as related pictures or a group, so no "
            "split can both learn and measure such a class. Add samples from another source."
        )


def _typical_size(prints: Fingerprints) -> tuple[int, int]:
    width, height = np.median(prints["size"], axis=0) if len(prints) else (0, 0)
    return round(width), round(height)


def _phrase(*kinds: list[list[int]]) -> str:
    nouns = [
        ("set of copies", "sets of copies"),
        ("set of related pictures", "sets of related pictures"),
        ("burst", "bursts"),
        ("stretch of an unbroken run", "stretches of unbroken runs"),
        ("named group", "named groups"),
    ]
    counts = [sum(len(members) > 1 for members in sets) for sets in kinds]
    parts = [counted(count, *noun) for count, noun in zip(counts, nouns, strict=True) if count]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]])) + " kept together" if parts else ""
