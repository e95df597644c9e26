"""Unpacks zip and tar archives, within limits and never outside their folder."""

import json
import lzma
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bs4.dammit import UnicodeDammit

from zoo.data.samples import Skipped
from zoo.data.sources.store import stored_for
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError, ZooError
from zoo.progress import bar

MAX_BYTES = 500 * 10**9
MAX_MEMBERS = 5_000_000
MAX_DEPTH = 64
MAX_RATIO = 200
"""Past `RATIO_FREE_BYTES`, an archive may hold this many times its own size. Pictures barely compress."""
RATIO_FREE_BYTES = 10**9

_SUFFIXES = tuple(".zip .tar .tgz .tbz .tbz2 .txz .tzst .tar.gz .tar.bz2 .tar.xz .tar.zst".split())
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1
_WESTERN, _WESTERN_TEXT = "cp850", re.compile("[\0-\x7fÀ-ÿ°]*")
_DAMAGE: tuple[type[Exception], ...] = (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError)
_DAMAGE += (zlib.error, lzma.LZMAError)
with suppress(ImportError):  # Python can be built without Zstandard.
    from compression.zstd import ZstdError

    _DAMAGE += (ZstdError,)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def unpacked(archive: Path, encoding: str | None = None) -> tuple[Folder, list[Skipped]]:
    """An archive's contents, unpacked into the cache once, and the members that could not be written."""
    # The archive's name is kept, because `test.zip` means what a folder called `test` does.
    name = archive.name.lstrip(".").partition(".")[0]

    def fill(folder: Path) -> None:
        left_out = unpack(archive, folder / name, encoding)
        (folder / "skipped.json").write_text(json.dumps(left_out), encoding="ascii")

    folder = stored_for(archive, "archive", fill, encoding)
    root = Folder(folder / name, str(archive))
    left_out = json.loads((folder / "skipped.json").read_bytes())
    return root, [Skipped(root.show(member), reason) for member, reason in left_out]


def unpack(archive: Path, folder: Path, encoding: str | None = None) -> list[tuple[str, str]]:
    """Write an archive's files into `folder`. Returns the members that were left out, each with a reason."""
    folder.mkdir(exist_ok=True)
    guard = _Guard(archive, folder)
    try:
        with bar("Unpacking", None, "files") as advance:
            for _ in (_unzip if archive.suffix.lower() == ".zip" else _untar)(guard, encoding):
                advance(1)
    except NotImplementedError as error:
        raise ZooError(
            f"{archive} can't be unpacked here ({error}). Unpack it and give the folder."
        ) from None
    except UnicodeError:
        raise UsageError(
            f"The names in {archive} are not in {encoding or 'UTF-8'}. Name their encoding, as in `--dataset "
            "archive:encoding=cp949` for Korean Windows, or unpack it and give the folder."
        ) from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bz2 report damage with no number.
            raise ZooError(f"Can't unpack {archive} into {folder.parent}: {error.strerror}.") from error
        cause = str(error).partition("\n")[0].rstrip(":")
        raise ZooError(f"{archive} is damaged or cut short ({cause}). Copy or download it again.") from None
    return guard.left_out


class _Guard:
    """Holds an archive's members to the limits, before any of their bytes is read."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self.archive, self.folder = archive, folder
        self.left_out: list[tuple[str, str]] = []
        self._bytes = self._members = 0
        self._packed, self._room = archive.stat().st_size, shutil.disk_usage(folder).free

    def admits(self, name: str, size: int, *, is_folder: bool) -> bool:
        """False for a member whose place is taken."""
        self._count(size)
        parts = name.split("/")
        if ".." in parts:
            raise ZooError(f"{self.archive} is refused: its member {name} would land outside its folder.")
        if len(parts) > MAX_DEPTH:
            raise ZooError(f"{self.archive} is refused: its folders are more than {MAX_DEPTH} deep.")
        taken = not is_folder and self.folder.joinpath(*parts).exists()
        if taken:
            self.left_out.append((name, "an earlier member of the archive has the same name"))
        return not taken

    def _count(self, size: int) -> None:
        """Count a member, before any of it is read."""
        self._bytes += size
        self._members += 1
        if self._members > MAX_MEMBERS:
            excess = f"holds more than {MAX_MEMBERS:,} files"
        elif self._bytes > MAX_BYTES:
            excess = f"unpacks to more than {MAX_BYTES // 10**9} GB"
        elif self._bytes > max(RATIO_FREE_BYTES, MAX_RATIO * self._packed):
            excess = f"unpacks to more than {MAX_RATIO} times its size"
        elif self._bytes > self._room:
            raise ZooError(
                f"{self.archive} unpacks to more than the {self._room / 1e9:.1f} GB that are free in the "
                "cache. Make room, or set ZOO_CACHE to another disk."
            )
        else:
            return
        raise ZooError(
            f"{self.archive} {excess}, which is the limit. If you trust it, unpack it and give the folder."
        )


def _unzip(guard: _Guard, encoding: str | None) -> Iterator[str]:
    """Yields each member once it is written."""
    with zipfile.ZipFile(
        guard.archive, metadata_encoding=encoding or _zip_encoding(guard.archive)
    ) as archive:
        for member in archive.infolist():
            if member.flag_bits & _ENCRYPTED_FLAG:
                raise UsageError(f"{guard.archive} needs a password. Unpack it and give the folder.")
            name = member.filename = member.filename.replace("\\", "/")
            if stat.S_ISLNK(member.external_attr >> 16):
                guard.left_out.append((name, "a link, which is not followed in a zip file"))
            elif guard.admits(name, member.file_size, is_folder=member.is_dir()):
                yield archive.extract(member, guard.folder)


def _zip_encoding(path: Path) -> str:
    """Of the names that state none: UTF-8, as macOS writes them, or Western Windows' code page."""
    with zipfile.ZipFile(path) as archive:
        names = [member.orig_filename for member in archive.infolist() if not member.flag_bits & _UTF8_FLAG]
    decoded = UnicodeDammit("/".join(["", *names]).encode("cp437"), user_encodings=["utf-8", _WESTERN])
    if decoded.original_encoding == _WESTERN and not _WESTERN_TEXT.fullmatch(decoded.unicode_markup or ""):
        raise UnicodeError
    return decoded.original_encoding or "utf-8"


def _untar(guard: _Guard, encoding: str | None) -> Iterator[str]:
    """Yields each member once it is written."""
    with tarfile.open(guard.archive, encoding=encoding or "utf-8") as archive:
        for member in archive:
            name = member.name = member.name.replace("\\", "/")
            try:
                if guard.admits(name, member.size, is_folder=member.isdir()):
                    archive.extract(member, guard.folder, set_attrs=False, filter="data")
                    yield name
            except (tarfile.FilterError, KeyError):  # the second for a hard link to no member
                guard.left_out.append((name, "a device, or a link that leads out of the archive"))
        # tarfile stops in silence at a damaged header, and gzip checks its sum only at the very end.
        rest = archive.fileobj
        if rest.tell() - archive.offset < tarfile.BLOCKSIZE or any(rest.read(2**24)):
            raise tarfile.ReadError("it does not end as an archive should")
