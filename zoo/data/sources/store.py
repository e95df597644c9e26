"""The cache's folders of downloaded, unpacked and generated data."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from zoo.cache import cache_folder
from zoo.errors import ZooError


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
        raise ZooError(
            f"Can't write to {folder.parent}: {error.strerror or error}. "
            "Make room there, or set ZOO_CACHE to another folder."
        ) from error
    return folder
