"""Knows pictures by their bytes, wherever they have been moved and whatever they are called."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from zoo.data.audit.signatures import content_digest
from zoo.data.pictures.decode import Unreadable
from zoo.data.samples import Sample, Source
from zoo.parallel import ordered_map

_CROP_FILE = re.compile(r".*[/\\]([0-9a-f]{2})[/\\]([0-9a-f]{22})[/\\].*(#xywh=[\d,]+)\.png", re.DOTALL)


def size_of(source: Source) -> int:
    """In bytes, and -1 for a file that is not there."""
    with suppress(OSError, ValueError):
        return source.stat().st_size if isinstance(source, Path) else source.nbytes
    return -1


def sha256_of(source: Source) -> str:
    """Empty for a file that can't be read."""
    with suppress(Unreadable):
        return content_digest(source).hex()
    return ""


def box_of(file: str) -> str:
    """For a file that `crops.cut` wrote, in any cache: its picture's digest and its window. Empty for any other."""
    return "".join(match.groups()) if (match := _CROP_FILE.fullmatch(file)) else ""


def hashes_among(samples: Sequence[Sample], sizes: Container[int]) -> dict[Sample, str]:
    """The SHA-256 of each sample that has one of these sizes. The others need not be read."""
    likely = [sample for sample in samples if size_of(sample.source) in sizes]
    hashes = zip(likely, ordered_map(sha256_of, (sample.source for sample in likely)), strict=True)
    return {sample: own for sample, own in hashes if own}
