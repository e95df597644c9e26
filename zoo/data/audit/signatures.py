"""The little that the audit keeps of each picture."""

import hashlib
import zlib
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from zoo.data.audit import keypoints
from zoo.data.pictures.bands import Decoding
from zoo.data.pictures.decode import Picture, read, reading
from zoo.data.samples import Source

SIDE = 8
SIGNATURE = np.dtype(
    [
        ("size", "<u4", 2),
        ("orientation", "u1"),
        ("coarseness", "<f4"),
        ("extent", "<f8", 3),  # Not numbers unless the picture has more than 8 bits.
        ("traits", "u1"),
        ("camera", "<u4"),
        ("time", "<f8"),  # In seconds; 0 if not known.
        ("thumbnail", "u1", (SIDE, SIDE, 3)),
    ]
)
Signatures = NDArray[np.void]

_TAG = ExifTags.Base


def content_digest(source: Source) -> bytes:
    """A hash of a file's bytes, or of an array's shape and values. Raises `Unreadable`."""
    if isinstance(source, np.ndarray):
        digest = hashlib.sha256(f"{source.dtype.str}{source.shape}".encode())
        digest.update(source.tobytes())
        return digest.digest()
    with reading(source), Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def audited(source: Source, decoding: Decoding, digest: bytes | None = None) -> Picture:
    """A picture as the audit sees it. All of it is decoded, so that this raises `Unreadable` if training would."""
    return read(source, decoding, at_least=(keypoints.SIDE, keypoints.SIDE), audit=True, digest=digest)


def signature(picture: Picture, with_keypoints: bool) -> bytes:
    """One `SIGNATURE`, and then the picture's keypoints."""
    thumbnail = picture.image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, picture.box)
    record = (
        picture.size,
        picture.orientation,
        picture.coarseness,
        picture.extent or (np.nan,) * 3,
        picture.traits,
        *_shot(picture.exif),
        np.asarray(thumbnail),
    )
    points = keypoints.keypoints(keypoints.grey_view(picture)).tobytes() if with_keypoints else b""
    return np.array(record, SIGNATURE).tobytes() + points


def array_signatures(pictures: NDArray[np.uint8]) -> Signatures:
    """As `signature`, for `[count, height, width, 3]` at once, which is many times faster."""
    count, height, width, _ = pictures.shape
    rows = _shrinking(height) @ pictures.reshape(count, height, -1).astype(np.float32)
    thumbnails = rows.reshape(count * SIDE, -1) @ np.kron(_shrinking(width).T, np.eye(3, dtype=np.float32))
    result = np.zeros(count, SIGNATURE)
    result["size"], result["orientation"], result["extent"] = (width, height), 1, np.nan
    result["thumbnail"] = thumbnails.round().reshape(count, SIDE, SIDE, 3)
    return result


@lru_cache(maxsize=8)
def _shrinking(length: int) -> NDArray[np.float32]:
    """The matrix by which Pillow shrinks `length` values to `SIDE`."""
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    return np.asarray(identity.resize((length, SIDE), Image.Resampling.BILINEAR))


def _shot(exif: Image.Exif) -> tuple[int, float]:
    """Which camera took a picture, and when."""
    try:
        tags: dict[int, Any] = {**exif.get_ifd(ExifTags.IFD.Exif)}
        camera = [exif.get(_TAG.Make), exif.get(_TAG.Model), tags.get(_TAG.BodySerialNumber)]
        written = tags.get(_TAG.DateTimeOriginal) or exif.get(_TAG.DateTimeOriginal)
        # With no camera named, the plain date is when some program saved the file.
        written = written or (exif.get(_TAG.DateTime) if any(camera) else None)
        taken = datetime.fromisoformat(str(written)[:19].replace(":", "-", 2)).replace(tzinfo=UTC)
    except Exception:  # Missing, blank and damaged tags are all common.
        return 0, 0
    return zlib.crc32(ascii(camera).encode()), taken.timestamp()
