"""One threaded pass over all samples, for their hashes and signatures, and the cached searches among them."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import cv2
import numpy as np
import PIL

from zoo.cache import Store
from zoo.data.audit.duplicates import near_copies
from zoo.data.audit.groups import sharing
from zoo.data.audit.keypoints import KEYPOINT, Keypoints
from zoo.data.audit.related import Related, related
from zoo.data.audit.signatures import (
    SIGNATURE,
    Signatures,
    array_signatures,
    audited,
    content_digest,
    signature,
)
from zoo.data.pictures.bands import Decoding
from zoo.data.pictures.decode import Unreadable
from zoo.data.samples import Source
from zoo.parallel import ordered_map
from zoo.progress import bar
from zoo.resources import cpu_count

# Raise the number with any change to decoding, signatures or what counts as a copy or as related.
_VERSION = f"survey 6 {PIL.__version__} {cv2.__version__}"
_BATCH = 64
_SMALL_ARRAY = 128


@dataclass(frozen=True)
class Scan:
    """An entry for each picture."""

    sources: Sequence[Source]
    decoding: Decoding
    digests: list[bytes]
    signatures: Signatures
    points: list[Keypoints]
    failures: dict[int, str]
    """Why a source can't be read."""

    def at(self, indices: list[int]) -> "Scan":
        """The entries of some readable sources."""
        sources, digests = [self.sources[i] for i in indices], [self.digests[i] for i in indices]
        return Scan(
            sources, self.decoding, digests, self.signatures[indices], [self.points[i] for i in indices], {}
        )

    def key(self, *facts: object) -> bytes:
        return hashlib.sha256(
            repr((_VERSION, self.decoding.bands, self.decoding.page, facts)).encode()
        ).digest()


def scan(sources: Sequence[Source], decoding: Decoding, store: Store, *, with_keypoints: bool) -> Scan:
    count = len(sources)
    signatures = np.zeros(count, SIGNATURE)
    signatures["extent"] = np.nan
    result = Scan(sources, decoding, [b""] * count, signatures, [np.zeros(0, KEYPOINT)] * count, {})
    size = max(1, min(_BATCH, count // (4 * cpu_count())))
    batches = (range(start, min(start + size, count)) for start in range(0, count, size))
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
                pictures.append(index)
        arrays = cast("list[np.ndarray]", [sources[index] for index in pictures])
        if not with_keypoints and all(map(_is_small_array, arrays)) and len({a.shape for a in arrays}) == 1:
            signatures[pictures] = array_signatures(np.stack(arrays))
        elif pictures:
            decode_batch(pictures)
        return len(batch)

    def decode_batch(batch: list[int]) -> None:
        keys = [result.key(result.digests[index], with_keypoints) for index in batch]
        new = []
        for index, key, value in zip(batch, keys, store.get_many(keys), strict=True):
            if stopped:
                return
            try:
                if value is None:
                    value = signature(
                        audited(sources[index], decoding, result.digests[index]), with_keypoints
                    )
                    new.append((key, value))
                signatures[index] = np.frombuffer(value, SIGNATURE, 1)[0]
                result.points[index] = np.frombuffer(value, KEYPOINT, offset=SIGNATURE.itemsize)
            except Unreadable as error:
                result.failures[index] = error.reason
        store.put_many(new)

    try:
        with bar("Checking the data", count) as advance:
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


@contextmanager
def opencv_on_one_thread() -> Iterator[None]:
    """Each core has a picture of its own here, and OpenCV's idle workers would spin on them."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def look_alikes(scanned: Scan, labels: Sequence[str | None], store: Store) -> tuple[list[list[int]], Related]:
    """The sets of exact and near copies among readable pictures, and the sets of related ones, as indices."""
    # In the order of their hashes, so that neither names nor order can change the result.
    exact = sharing(scanned.digests)
    exact.sort(key=lambda same: scanned.digests[same[0]])
    if not exact:
        return [], Related([], [])
    distinct = scanned.at([same[0] for same in exact])
    own_labels = [min(labels[index] or "" for index in same) for same in exact]

    def cached(search: Callable[[], object], *facts: object) -> Any:
        key = distinct.key(hashlib.sha256(b"".join(distinct.digests)).digest(), facts)
        if (known := store.get_many([key])[0]) is None:
            store.put_many([(key, known := json.dumps(search()).encode())])
        return json.loads(known)

    def unfolded(sets: list[list[int]]) -> list[list[int]]:
        return [sorted(index for place in places for index in exact[place]) for places in sets]

    near = unfolded(cached(lambda: near_copies(distinct.sources, distinct.signatures, scanned.decoding)))
    taken = {index for members in near for index in members}
    copies = sorted(near + [same for same in exact if len(same) > 1 and same[0] not in taken])
    if not any(map(len, distinct.points)):
        return copies, Related([], [])
    sets, one_scene = cached(
        lambda: related(
            distinct.points, own_labels, lambda i: audited(distinct.sources[i], scanned.decoding)
        ),
        own_labels,
    )
    return copies, Related(sorted(unfolded(sets)), [label for label in one_scene if label])
