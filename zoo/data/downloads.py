"""Fetches public datasets and other files, with progress, retries and checksums."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from zoo.data.archives import is_archive, unpack
from zoo.data.store import stored
from zoo.errors import ZooError
from zoo.progress import bar, status

RETRIES = 3
_CHUNK = 2**16


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str
    """As in `sha256:2d01...`. The start of a digest will do."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def downloaded(name: str, files: Sequence[Download]) -> Path:
    """The cache's folder of this name, which holds the files. Archives are replaced by their contents."""

    def fill(folder: Path) -> None:
        for file in files:
            path = fetch(file, folder, "fetch the set by other means and give its folder or archive as DATA")
            if is_archive(path):
                unpack(path, folder)
                path.unlink()

    return stored(name, fill)


def fetch(file: Download, folder: Path, way_out: str) -> Path:
    """The file appears in the folder only if it is whole. `way_out` ends the message of a failure."""
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")  # It would print, and only zoo.progress may.

    def attempt(url: str, target: str, owner: pooch.Pooch) -> None:
        status(f"Downloading {url}")
        with ExitStack() as stack:
            progress = _Progress(file.name, stack)
            pooch.HTTPDownloader(progressbar=progress, chunk_size=_CHUNK)(url, target, owner)
        algorithm, _, digest = file.checksum.partition(":")
        if not pooch.file_hash(target, algorithm).startswith(digest):
            raise ValueError  # at which pooch tries again

    source = pooch.Pooch(folder, "", {file.name: None}, {file.name: file.url}, RETRIES)
    try:
        return Path(source.fetch(file.name, downloader=attempt))
    except requests.HTTPError as error:
        cause = f"the server answered {str(error).partition(' for url')[0]}"
    except requests.RequestException:
        cause = "the connection failed or was cut off"
    except ValueError:
        cause = "what arrived has the wrong checksum"
    raise ZooError(
        f"{file.url} could not be downloaded in {RETRIES + 1} tries: {cause}. Try again later, or {way_out}."
    )


class _Progress:
    """Our bar in the shape that pooch drives. It opens at the first bytes, when the total is known."""

    def __init__(self, name: str, stack: ExitStack) -> None:
        self.total = 0
        self._name, self._stack = name, stack
        self._advance: Callable[[float], None] | None = None

    def update(self, count: int) -> None:
        if self._advance is None:
            self._advance = self._stack.enter_context(bar(self._name, self.total // 1024 or None, "kB"))
        self._advance(count / 1024)

    def reset(self) -> None:
        """pooch calls this at the end, to fill the bar. Ours vanishes instead."""
        self._advance = lambda _count: None

    close = reset
