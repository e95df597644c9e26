"""Unpacks zip and tar archives, within limits and never outside their folder."""

import hashlib
import json
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from zoo.data.charsets import best_reading
from zoo.data.samples import Skipped
from zoo.data.store import stored
from zoo.data.walking import Folder
from zoo.errors import UsageError, ZooError
from zoo.progress import bar, notice

MAX_BYTES = 500 * 10**9
MAX_MEMBERS = 5_000_000
MAX_DEPTH = 64
MAX_RATIO = 200
"""Past `RATIO_FREE_BYTES`, an archive may hold this many times its own size. Pictures barely compress."""
RATIO_FREE_BYTES = 10**9

_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
# The narrow Korean and Chinese sets: their wider successors would take an accent and a letter for one sign.
_NAME_ENCODINGS = ["utf_8", "cp850", "cp866", "cp932", "euc_kr", "gb2312"]
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, UnicodeError)
_MEGABYTE = 2**20


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def unpacked(archive: Path, encoding: str | None = None) -> tuple[Folder, list[Skipped]]:
    """An archive's contents, unpacked into the cache once, and the members that could not be written."""
    facts = archive.stat()
    identity = (archive.resolve(), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, encoding)
    # The archive's name is kept, because `test.zip` means what a folder called `test` does.
    name = archive.name.lstrip(".").partition(".")[0]

    def fill(folder: Path) -> None:
        left_out = unpack(archive, folder / name, encoding)
        (folder / "skipped.json").write_text(json.dumps(left_out), encoding="ascii")

    folder = stored(f"archive-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}", fill)
    root = Folder(folder / name, str(archive))
    left_out = json.loads((folder / "skipped.json").read_bytes())
    return root, [Skipped(root.show(member), reason) for member, reason in left_out]


def unpack(archive: Path, folder: Path, encoding: str | None = None) -> list[tuple[str, str]]:
    """Write an archive's files into `folder`. Returns the members that were left out, each with a reason."""
    folder.mkdir(exist_ok=True)
    writer = _Writer(archive, folder.resolve())
    try:
        with archive.open("rb") as file, bar("Unpacking", writer.packed // _MEGABYTE, "MB") as advance:
            done = 0

            def tick() -> None:
                nonlocal done
                if (now := file.tell() // _MEGABYTE) > done:
                    advance(now - done)
                    done = now

            if archive.suffix.lower() == ".zip":
                _unzip(file, writer, tick, encoding)
            else:
                _untar(file, writer, tick, encoding)
    except NotImplementedError as error:
        raise ZooError(
            f"{archive} can't be unpacked here ({error}). Unpack it and give the folder."
        ) from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bz2 report damage with no number.
            raise ZooError(f"Can't unpack {archive} into {folder.parent}: {error.strerror}.") from error
        cause = str(error).partition("\n")[0].rstrip(":")
        raise ZooError(f"{archive} is damaged or cut short ({cause}). Copy or download it again.") from None
    writer.make_links()
    return writer.left_out


class _Writer:
    """Writes plain files first and links last, so that nothing is ever written through a link."""

    def __init__(self, archive: Path, root: Path) -> None:
        self.archive, self.root, self.packed = archive, root, archive.stat().st_size
        self.left_out: list[tuple[str, str]] = []
        self._links: list[tuple[str, Path, Path]] = []
        self._bytes = self._members = 0
        self._room = shutil.disk_usage(root).free

    def admit(self, size: int) -> None:
        """Count a member, before any of it is read."""
        self._bytes += size
        self._members += 1
        if self._members > MAX_MEMBERS:
            excess = f"holds more than {MAX_MEMBERS:,} files"
        elif self._bytes > MAX_BYTES:
            excess = f"unpacks to more than {MAX_BYTES // 10**9} GB"
        elif self._bytes > max(RATIO_FREE_BYTES, MAX_RATIO * self.packed):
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

    def place(self, member: str) -> Path:
        parts = [part for part in re.split(r"[/\\]", member) if part not in ("", ".")]
        if ".." in parts:
            raise ZooError(f"{self.archive} is refused: its member {member} would land outside its folder.")
        if len(parts) > MAX_DEPTH:
            raise ZooError(f"{self.archive} is refused: its folders are more than {MAX_DEPTH} deep.")
        if os.name == "nt":  # A colon names a drive, and Windows drops a name's final dots and spaces.
            parts = [re.sub(r'[<>:"|?*]|[. ]$', "_", part) for part in parts]
        return self.root.joinpath(*parts)

    def write(self, member: str, source: IO[bytes] | None) -> None:
        """Write a file or, with no source, a folder."""
        target = self.place(member)
        try:
            (target.parent if source else target).mkdir(parents=True, exist_ok=True)
            if source:
                with target.open("xb") as file:
                    shutil.copyfileobj(source, file)
        except (FileExistsError, NotADirectoryError):
            self.left_out.append((member, "an earlier member of the archive has the same name"))

    def link(self, member: str, to: str, *, from_root: bool = False) -> None:
        path = self.place(member)
        self.write(os.path.dirname(member), None)  # noqa: PTH120 - a member's name, not a path
        self._links.append((member, path, (self.root if from_root else path.parent) / to))

    def make_links(self) -> None:
        for member, path, to in self._links:
            try:
                target = Path(os.path.realpath(to, strict=True))
                if not target.is_relative_to(self.root):
                    self.left_out.append((member, "a link that leads out of the archive"))
                elif target.is_dir():
                    path.symlink_to(os.path.relpath(target, path.parent.resolve()), target_is_directory=True)
                else:
                    path.hardlink_to(target)
            except (OSError, ValueError):
                self.left_out.append((member, "a link that can't be followed"))


def _unzip(file: IO[bytes], writer: _Writer, tick: Callable[[], None], encoding: str | None) -> None:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        for member in members:
            if member.flag_bits & _ENCRYPTED_FLAG:
                raise UsageError(f"{writer.archive} needs a password. Unpack it and give the folder.")
            writer.admit(member.file_size)
        for member, name in zip(members, _zip_names(members, writer.archive, encoding), strict=True):
            if name.endswith(("/", "\\")):
                writer.write(name, None)
                continue
            with archive.open(member) as source:
                if stat.S_ISLNK(member.external_attr >> 16):
                    writer.link(name, os.fsdecode(source.read(4096)))
                else:
                    writer.write(name, source)
            tick()


def _zip_names(members: list[zipfile.ZipInfo], archive: Path, encoding: str | None) -> list[str]:
    """macOS writes UTF-8 names without saying so, and Windows writes them in its own code page."""
    unmarked = {
        member: member.orig_filename.encode("cp437")
        for member in members
        if not member.flag_bits & _UTF8_FLAG and not member.orig_filename.isascii()
    }
    if not unmarked:
        return [member.filename for member in members]
    words = dict.fromkeys(
        word for name in unmarked.values() for word in name.split(b"/") if not word.isascii()
    )
    best = best_reading(b" ".join(words), [encoding] if encoding else _NAME_ENCODINGS)
    if best is None:
        raise UsageError(f"The names in {archive} are in an unknown encoding. Unpack it and give the folder.")
    if best.encoding != "utf_8" and not encoding:
        notice(
            f"{archive} does not say how its names are encoded. They were read as {best.encoding}, as in "
            f"{str(best)[:30]!r}. If that is wrong, set the dataset's option `encoding`."
        )
    return [unmarked[m].decode(best.encoding) if m in unmarked else m.filename for m in members]


def _untar(file: IO[bytes], writer: _Writer, tick: Callable[[], None], encoding: str | None) -> None:
    with tarfile.open(fileobj=file, encoding=encoding or "utf-8") as archive:
        for member in archive:
            writer.admit(member.size)
            if member.issym() or member.islnk():
                writer.link(member.name, member.linkname, from_root=member.islnk())
            elif member.isfile() or member.isdir():
                writer.write(member.name, archive.extractfile(member))
            else:
                writer.left_out.append((member.name, "not a file"))
            tick()
        # tarfile stops in silence at a damaged header, and gzip checks its sum only at the very end.
        rest = archive.fileobj
        if rest.tell() - archive.offset < tarfile.BLOCKSIZE or any(rest.read(16 * _MEGABYTE)):
            raise tarfile.ReadError("it does not end as an archive should")
