"""Which crops belong together. Each function gives sets of indices.

A link between two crops joins all the other crops of their two pictures, so a few chance links can join everything.
"""

from collections.abc import Sequence

from zoo.data.audit.groups import sharing
from zoo.data.audit.signatures import Signatures
from zoo.data.disjoint_set import DisjointSet
from zoo.data.samples import Sample
from zoo.progress import notice

_TINY = 16
"""Crops with no side this long show too little for a likeness to mean anything."""


def of_one_picture(samples: Sequence[Sample], digests: Sequence[bytes]) -> list[list[int]]:
    """The crops of each picture, with the picture itself if it is a sample too."""
    cut = {sample.cut_from for sample in samples}
    wholes = (sample.cut_from or digest for sample, digest in zip(samples, digests, strict=True))
    return sharing(whole if whole in cut else None for whole in wholes)


def without_tiny(sets: list[list[int]], samples: Sequence[Sample], signatures: Signatures) -> list[list[int]]:
    return [
        members
        for members in sets
        if not all(samples[index].cut_from and signatures["size"][index].max() < _TINY for index in members)
    ]


def without_recurring(
    related: list[list[int]], groups: Sequence[list[int]], samples: Sequence[Sample]
) -> list[list[int]]:
    """Things of one make, such as pawns, look related in any picture. That shows when they join most of the crops."""
    others = [members for members in related if not all(samples[index].cut_from for index in members)]
    if not _holds_most([*groups, *related], samples) or _holds_most([*groups, *others], samples):
        return related
    notice(
        "Things that look alike recur in most of the pictures. Crops are kept together only if they are copies, or "
        "if their whole pictures are related."
    )
    return others


def _holds_most(sets: Sequence[list[int]], samples: Sequence[Sample]) -> bool:
    """Whether the sets, joined, have more than half of the crops in one."""
    partition = DisjointSet(len(samples))
    for members in sets:
        partition.join(members)
    sizes = [sum(bool(samples[index].cut_from) for index in part) for part in partition.parts()]
    return 2 * max(sizes) > sum(sizes)
