"""What is known before any training: what can't be read, what is a copy, what belongs together."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from zoo.cache import Store
from zoo.data.audit.groups import (
    bursts,
    exported_versions,
    named_groups,
    rows_are_distinctive,
    sharing,
)
from zoo.data.audit.scanning import Scan, look_alikes, opencv_on_one_thread, scan
from zoo.data.audit.settling import settled_decoding
from zoo.data.audit.signatures import Signatures, content_digest
from zoo.data.crop_groups import of_one_picture, without_recurring, without_tiny
from zoo.data.disjoint_set import DisjointSet
from zoo.data.pictures.bands import Decoding, Trait
from zoo.data.pictures.decode import Unreadable, read
from zoo.data.pictures.levels import Extent, misfit
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.progress import notice
from zoo.text import counted, some

type Sets = Sequence[Sequence[Sample]]


@dataclass(frozen=True, kw_only=True)
class Survey:
    """Every sample named here is one of `dataset`'s."""

    dataset: Dataset
    """Without its unreadable files, which are in `skipped`. Each sample of the three splits has a group."""
    duplicates: Sets
    """The sets of exact and near copies, over all splits."""
    conflicts: Sets
    """The sets of copies that have more than one label."""
    related: Sets
    """The sets of versions of one picture, or frames of one clip, that are more than copies."""
    leaks: Sets
    """The sets of copies or related pictures that are in more than one split."""
    grouping: str
    """As in "12 sets of copies and 3 bursts". Empty if every sample stands alone."""
    one_scene: Sequence[str] = ()
    """The labels that are split although all their pictures show one scene, or come from one run of shots."""
    decoding: Decoding = field(default_factory=Decoding)
    traits: Trait = Trait(0)  # noqa: RUF009 (it is immutable)
    """All that any of the pictures has."""
    typical_size: tuple[int, int] = (0, 0)
    """The training pictures' median width and height."""
    _linked: Sets = field(repr=False)
    _digests: dict[Hashable, bytes] = field(repr=False)

    def digest(self, sample: Sample) -> bytes:
        """A hash of the sample's content."""
        return self._digests.get(_identity(sample)) or content_digest(sample.source)

    def seen(self, learnt: Iterable[Sample]) -> set[Sample]:
        """These samples, with their copies, their related pictures and the members of their named groups."""
        own = set(learnt)
        return own.union(*(members for members in self._linked if not own.isdisjoint(members)))


def survey_pictures(
    dataset: Dataset,
    group: str | None = None,
    decoding: Decoding | None = None,
    *,
    settle: bool = True,
    find_related: bool = True,
    unlabelled: bool = False,
) -> Survey:
    """Read every picture once. `group` is a column, "subfolder" or a regular expression on file names.

    With `settle`, the training pictures complete `decoding`. Without, it is a finished model's. Unlabelled pictures
    play no part in training, so they are tried only if `unlabelled` is set.
    """
    decoding, given = decoding or Decoding(), dataset.samples
    named = _named(given, group)  # before the pass, so that a mistake in `group` is reported at once
    with Store() as store, opencv_on_one_thread():
        scanned = scan([sample.source for sample in given], decoding, store, with_keypoints=find_related)
        if settle:
            train = [i for i in range(len(dataset.train) or len(given)) if i not in scanned.failures]
            decoding = settled_decoding(decoding, [given[i] for i in train], scanned.signatures[train])
        failures = scanned.failures | _out_of_range(scanned, decoding)
        reasons = {given[index]: reason for index, reason in sorted(failures.items())}
        if unlabelled:
            others = scan([s.source for s in dataset.unlabelled], decoding, store, with_keypoints=False)
            reasons |= {dataset.unlabelled[i]: reason for i, reason in sorted(others.failures.items())}
        dataset = _without(dataset, reasons)
        readable = [index for index in range(len(given)) if given[index] not in reasons]
        samples, scanned = dataset.samples, scanned.at(readable)
        copies, (versions, one_scene) = look_alikes(scanned, [sample.class_name for sample in samples], store)

    signatures, place = scanned.signatures, {index: position for position, index in enumerate(readable)}
    named = [[place[index] for index in members if index in place] for members in named]
    if crops := of_one_picture(samples, scanned.digests):
        named = _joined(len(samples), [*named, *crops])
        copies = without_tiny(copies, samples, signatures)
        alike = without_tiny(versions, samples, signatures)
        versions = without_recurring(alike, [*named, *copies], samples)
        if len(versions) < len(alike):  # They may also be one thing that lies still, so the headline says so.
            one_scene = [
                *one_scene,
                *{samples[index].class_name for members in alike for index in members} - {None},
            ]
    shots = bursts(dataset.train, signatures, scanned.digests)
    if len(paged := np.flatnonzero(signatures["traits"] & Trait.PAGES)):
        names = some([samples[index].id for index in paged], 3)
        notice(f"Only the first page or frame is used of {counted(len(paged), 'picture')}: {names}.")
    return replace(
        _survey(dataset, scanned.digests, named, copies, versions + exported_versions(samples), *shots),
        one_scene=sorted(map(str, {*one_scene, *(samples[members[0]].class_name for members in shots[1])})),
        decoding=decoding,
        traits=Trait(int(np.bitwise_or.reduce(signatures["traits"]))),
        typical_size=_typical_size(signatures[: len(dataset.train) or None]),
    )


def survey_rows(dataset: Dataset, group: str | None = None) -> Survey:
    """A table's equal rows are copies only if chance does not explain them."""
    rows = [sample.source for sample in dataset.samples]
    digests = list(map(content_digest, rows))
    equal = sharing(digests) if rows and rows_are_distinctive(rows) else []
    copies = [members for members in equal if len(members) > 1]
    return _survey(dataset, digests, _named(dataset.samples, group), copies, [], [], [])


def _survey(
    dataset: Dataset,
    digests: Sequence[bytes],
    named: list[list[int]],
    copies: list[list[int]],
    versions: list[list[int]],
    whole_bursts: list[list[int]],
    stretches: list[list[int]],
) -> Survey:
    """Put the samples in groups. The sets hold positions in `dataset.samples`."""
    splits = [name for name, split in dataset.splits.items() for _ in split]
    alike, copy_sets = _joined(len(splits), [*copies, *versions]), set(map(tuple, copies))
    mere_copies = [members for members in alike if tuple(members) in copy_sets]
    versions = [members for members in alike if tuple(members) not in copy_sets]
    samples = _grouped(dataset.samples, digests, [*alike, *named, *whole_bursts, *stretches])

    def of(sets: Iterable[list[int]]) -> Sets:
        return [[samples[index] for index in members] for members in sets]

    in_order = iter(samples)
    return Survey(
        dataset=dataset.with_splits(lambda split: islice(in_order, len(split))),
        duplicates=of(copies),
        conflicts=[same for same in of(copies) if len({sample.label for sample in same}) > 1],
        related=of(versions),
        leaks=of(members for members in alike if len({splits[index] for index in members}) > 1),
        grouping=_phrase(
            mere_copies, versions, whole_bursts, stretches, named, of_crops=any(s.cut_from for s in samples)
        ),
        _linked=of(_joined(len(samples), [*alike, *named])),
        _digests=dict(zip(map(_identity, samples), digests, strict=True)),
    )


def _named(samples: Sequence[Sample], group: str | None) -> list[list[int]]:
    return sharing(sample.group for sample in samples) + (named_groups(samples, group) if group else [])


def _without(dataset: Dataset, reasons: Mapping[Sample, str]) -> Dataset:
    return replace(
        dataset.with_splits(lambda split: (sample for sample in split if sample not in reasons)),
        unlabelled=[sample for sample in dataset.unlabelled if sample not in reasons],
        skipped=[*dataset.skipped, *(Skipped(sample.id, reason) for sample, reason in reasons.items())],
    )


def _out_of_range(scanned: Scan, decoding: Decoding) -> dict[int, str]:
    """The deep pictures that the model's range can't show, with the reason."""
    reasons = {}
    for index in np.flatnonzero(~np.isnan(scanned.signatures["extent"][:, 0])).tolist():
        try:
            if not decoding.deep:  # what an ordinary model takes depends on the values' type too
                read(scanned.sources[index], decoding)
            elif reason := misfit(
                Extent(*scanned.signatures["extent"][index]), decoding.black, decoding.white
            ):
                reasons[index] = reason
        except Unreadable as error:
            reasons[index] = error.reason
    return reasons


def _identity(sample: Sample) -> Hashable:
    """The same for a sample and for a copy of it with another label or group."""
    return id(sample.source) if isinstance(sample.source, np.ndarray) else sample.source


def _joined(count: int, sets: Iterable[list[int]]) -> list[list[int]]:
    """The sets of two or more that are left once those that overlap are joined."""
    partition = DisjointSet(count)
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


def _typical_size(signatures: Signatures) -> tuple[int, int]:
    width, height = np.median(signatures["size"], axis=0) if len(signatures) else (0, 0)
    return round(width), round(height)


def _phrase(*kinds: list[list[int]], of_crops: bool) -> str:
    nouns = [
        ("set of copies", "sets of copies"),
        ("set of related pictures", "sets of related pictures"),
        ("burst", "bursts"),
        ("stretch of an unbroken run", "stretches of unbroken runs"),
        ("group of crops", "groups of crops") if of_crops else ("named group", "named groups"),
    ]
    counts = [sum(len(members) > 1 for members in sets) for sets in kinds]
    parts = [counted(count, *noun) for count, noun in zip(counts, nouns, strict=True) if count]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]])) if parts else ""
