"""Text whose encoding is not stated."""

from charset_normalizer import CharsetMatch, from_bytes


def best_reading(data: bytes, encodings: list[str]) -> CharsetMatch | None:
    """The likeliest of the encodings. Bytes that are valid UTF-8 hardly ever are anything else."""
    readings = from_bytes(data, threshold=9, cp_isolation=encodings)  # File names need not look like prose.
    return min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
