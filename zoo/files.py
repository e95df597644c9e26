"""Files and folders that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MANIFEST_FILE = "zoo.json"
"""It marks a model folder, which is never read as data."""


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a path beside `target` to write to. It becomes `target` if the block succeeds."""
    if target.exists() and not target.is_file():  # such as /dev/stdout, which a rename would replace
        yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield partial
        flush(partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Put a file's bytes on the disk, so that a power cut after its rename can't leave it empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
