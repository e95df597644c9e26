"""Files and folders that appear whole or not at all."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PAUSES = (0.05, 0.1, 0.25, 0.5, 1, 2, 4)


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
        partial.touch()  # so that a place that can't be written is known before the work
        yield partial
        flush(partial)
        rename(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Put a file's bytes on the disk, so that a power cut after its rename can't leave it empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def rename(source: Path, target: Path) -> None:
    """Replace `target`. Windows refuses while a virus scanner has a new file open, so this waits some seconds."""
    for pause in _PAUSES:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(pause)
    source.replace(target)
