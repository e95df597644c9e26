"""The cache's folders of downloaded, unpacked and generated data."""

import hashlib
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from zoo.cache import cache_folder
from zoo.errors import ZooError
from zoo.files import rename


def stored(name: str, fill: Callable[[Path], object]) -> Path:
    """The cache's folder of this name, which `fill` writes if it is missing.

    It appears whole or not at all. Of two runs that want it at once, one fills it and the other waits.
    """
    folder = cache_folder() / "datasets" / name
    if folder.is_dir():
        return folder
    partial, lock = folder.with_name(f".{name}.partial"), folder.with_name(f".{name}.lock")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)  # A killed run leaves one.
                partial.with_suffix(".ours").touch()  # `zoo cache clear` deletes only what is marked.
                partial.mkdir()
                try:
                    fill(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise _unwritable(folder.parent, error) from error
    return folder


def stored_for(file: Path, kind: str, fill: Callable[[Path], object], setting: str | None = None) -> Path:
    """As `stored`, for what is unpacked from a file. It is unpacked again if the file or the setting changes."""
    facts = file.stat()
    identity = (file.resolve(), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, setting)
    return stored(f"{kind}-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}", fill)


def added(file: Path, write: Callable[[Path], object]) -> None:
    """Add a file to a stored folder, whole or not at all. Unlike `whole_file`, it does not wait for the disk."""
    partial = file.with_name(f".{secrets.token_hex(4)}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write(partial)
        rename(partial, file)
    except OSError as error:
        raise _unwritable(file.parent, error) from error
    finally:
        partial.unlink(missing_ok=True)


def _unwritable(folder: Path, error: OSError) -> ZooError:
    return ZooError(
        f"Can't write to {folder}: {error.strerror or error}. "
        "Make room there, or set ZOO_CACHE to another folder."
    )
