"""One threaded pass over all samples, for their hashes and fingerprints."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import PIL

from zoo.cache import Store
from zoo.data.decode import Unreadable
from zoo.data.duplicates import near_copies
from zoo.data.fingerprints import FINGERPRINT, Fingerprints, array_fingerprints, content_digest, fingerprint
from zoo.data.groups import sharing
from zoo.data.samples import Source, is_row
from zoo.parallel import ordered_map
from zoo.progress import bar
from zoo.resources import cpu_count

# Raise the number with any change to decoding, fingerprints or what counts as a copy.
_VERSION = f"survey 2 {PIL.__version__} ".encode()
_FILES_A_BATCH = 64
_ARRAYS_A_BATCH = 256
_SMALL_ARRAY = 128


@dataclass(frozen=True)
class Scan:
    """An entry for each source. A table's rows have blank fingerprints."""

    digests: list[bytes]
    prints: Fingerprints
    failures: dict[int, str]
    """Why a source can't be read."""


def scan(sources: Sequence[Source], store: Store) -> Scan:
    result = Scan([b""] * len(sources), np.zeros(len(sources), FINGERPRINT), {})
    most = _ARRAYS_A_BATCH if all(map(_is_small_array, sources)) else _FILES_A_BATCH
    size = max(1, min(most, len(sources) // (4 * cpu_count())))
    batches = (range(start, min(start + size, len(sources))) for start in range(0, len(sources), size))
    # Batches look at this, so that Ctrl-C waits for one picture and not for all of them.
    stopped = False

    def scan_batch(batch: range) -> int:
        pictures = []
        for index in batch:
            if stopped:
                return 0
            try:
                result.digests[index] = content_digest(sources[index])
            except Unreadable as error:
                result.failures[index] = error.reason
            else:
                if not is_row(sources[index]):
                    pictures.append(index)
        arrays = cast("list[np.ndarray]", [sources[index] for index in pictures])
        if all(map(_is_small_array, arrays)) and len({array.shape for array in arrays}) == 1:
            result.prints[pictures] = array_fingerprints(np.stack(arrays))
        elif pictures:
            decode_batch(pictures)
        return len(batch)

    def decode_batch(batch: list[int]) -> None:
        keys = [_key(b"fingerprint", result.digests[index]) for index in batch]
        new = []
        for index, key, value in zip(batch, keys, store.get_many(keys), strict=True):
            if stopped:
                return
            try:
                if value is None:
                    value = fingerprint(sources[index])
                    new.append((key, value))
                result.prints[index] = np.frombuffer(value, FINGERPRINT)[0]
            except Unreadable as error:
                result.failures[index] = error.reason
        store.put_many(new)

    try:
        with bar("Checking the data", len(sources)) as advance:
            for done in ordered_map(scan_batch, batches):
                advance(done)
    finally:
        stopped = True
    return result


def _is_small_array(source: Source) -> bool:
    return (
        isinstance(source, np.ndarray)
        and source.dtype == np.uint8
        and source.shape[2:] == (3,)
        and 0 < min(source.shape) <= max(source.shape) <= _SMALL_ARRAY
    )


def copies(
    sources: Sequence[Source], digests: Sequence[bytes], prints: Fingerprints, store: Store
) -> list[list[int]]:
    """The sets of exact and near copies among readable sources, as indices."""
    # In the order of their hashes, so that neither names nor order can change the result.
    exact = sorted(sharing(digests), key=lambda same: digests[same[0]])
    is_picture = (prints["size"][:, 0] > 0).tolist()
    pictures = [same for same in exact if is_picture[same[0]]]
    firsts = [same[0] for same in pictures]
    key = _key(b"copies", b"".join(digests[index] for index in firsts))
    near: list[list[int]] = []
    if len(firsts) > 1:
        if (known := store.get_many([key])[0]) is None:
            known = json.dumps(near_copies([sources[index] for index in firsts], prints[firsts])).encode()
            store.put_many([(key, known)])
        near = json.loads(known)
    joined = [sorted(index for place in places for index in pictures[place]) for places in near]
    taken = {index for members in joined for index in members}
    return sorted(joined + [same for same in exact if len(same) > 1 and same[0] not in taken])


def _key(kind: bytes, content: bytes) -> bytes:
    return hashlib.sha256(_VERSION + kind + content).digest()
