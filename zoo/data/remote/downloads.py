"""Fetches public datasets and other files, with progress, retries and checksums."""

import errno
import os
import ssl
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http.client import responses
from pathlib import Path

from zoo.data.sources.archives import is_archive, unpack
from zoo.data.sources.store import stored
from zoo.errors import ZooError
from zoo.progress import shows_bars, status

RETRIES = 3
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
            path = fetch(
                file,
                folder,
                "ZOO_CACHE",
                "fetch the set by other means and give its folder or archive as DATA",
            )
            if is_archive(path):
                unpack(path, folder)
                path.unlink()

    return stored(name, fill)


def fetch(file: Download, folder: Path, variable: str, way_out: str) -> Path:
    """The file appears in the folder only if it is whole.

    The message of a failure may name `variable`, which moves the folder, and ends with `way_out`.
    """
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")  # It would print, and only zoo.progress may.

    def attempt(url: str, target: str, owner: pooch.Pooch) -> None:
        status(f"Downloading {url}")
        pooch.HTTPDownloader(progressbar=shows_bars(), chunk_size=2**16)(url, target, owner)
        algorithm, _, digest = file.checksum.partition(":")
        if not pooch.file_hash(target, algorithm).startswith(digest):
            raise _WrongChecksum  # at which pooch tries again

    source = pooch.Pooch(folder, "", {file.name: None}, {file.name: file.url}, RETRIES)
    try:
        return Path(source.fetch(file.name, downloader=attempt))
    except (OSError, ValueError) as error:
        tries = (
            f" in {RETRIES + 1} tries" if isinstance(error, requests.RequestException | ValueError) else ""
        )
        cause, cure = diagnosis(error, folder, variable)
        raise ZooError(
            f"{file.url} could not be downloaded{tries}: {cause}. {cure}, or {way_out}."
        ) from error


class _WrongChecksum(ValueError):
    pass


def diagnosis(error: BaseException, folder: Path, variable: str) -> tuple[str, str]:
    """Why a download into a folder failed, and the cure. `variable` is the one that moves the folder."""
    for fault in causes(error):
        # Downloaders that are not written in Python pass on no more than the system's words.
        if full := next((text for text in map(os.strerror, _NO_ROOM) if text in str(fault)), None):
            return (
                f"there is no room in {folder} ({full})",
                f"Make room there, set {variable} to another disk",
            )
        if (isinstance(fault, OSError) and fault.filename) or os.strerror(errno.EROFS) in str(fault):
            reason = getattr(fault, "strerror", None) or os.strerror(errno.EROFS)
            return (
                f"{folder} can't be written to ({reason})",
                f"Set {variable} to a folder that you can write to",
            )
        if code := getattr(getattr(fault, "response", None), "status_code", None):
            return f"the server answered {code} ({responses.get(code, 'no standard answer')})", _cure_for(
                code
            )
        if isinstance(fault, ssl.SSLCertVerificationError):
            return (
                "the server's certificate is not trusted",
                "Set SSL_CERT_FILE and REQUESTS_CA_BUNDLE to your network's certificates",
            )
    if isinstance(error, _WrongChecksum):
        return "what arrived has the wrong checksum", "Check that no proxy or login page answers in its place"
    packages = {type(fault).__module__.partition(".")[0] for fault in causes(error)}
    if any(package.startswith(("requests", "urllib3", "http", "socket", "ssl")) for package in packages):
        return "the connection failed or was cut off", "Check the connection and any proxy"
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__, "Try again"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _cure_for(code: int) -> str:
    if code in (401, 403, 407):
        return "Ask for access to that address, from its owner or your proxy's"
    if code in (404, 410):
        return "The file is no longer at that address: choose another"
    return "The server is busy or at fault: try again later"
