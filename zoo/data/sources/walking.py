"""Finds the pictures in a folder, in an order that is the same on every system."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from zoo.data.samples import Skipped
from zoo.model_folder.contents import MANIFEST_FILE

_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif mpo png apng webp avif heic heif hif tif tiff bmp gif jp2 j2k".split()
)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0|P[1-6]\s+[#\d]"
    rb"|....ftyp(avi[fs]|he[iv][cxms]|m[is]f1)|\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    re.DOTALL,
)
_JUNK = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "@eadir", "lost+found", "__pycache__"),
}
_DIGITS = re.compile(r"([0-9]+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `2.jpg` before `10.jpg`, whatever the letter case."""
    parts = _DIGITS.split(name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def is_junk(name: str) -> bool:
    """Whether a file or folder is hidden, or is one that systems leave behind."""
    return name.startswith(".") or name.lower() in _JUNK or name.endswith(":Zone.Identifier")


def has_picture_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def starts_like_picture(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE.match(file.read(16)) is not None


@dataclass
class Contents:
    """What lies directly in a folder, less junk and earlier runs' output."""

    pictures: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Files that are not pictures."""
    faults: list[Skipped] = field(default_factory=list)
    """What could not be looked at, and so may hide pictures."""
    folders: list[Folder] = field(default_factory=list)


@dataclass(eq=False)
class Folder:
    """A folder that is listed once, when first asked."""

    path: Path
    shown: str
    """The path that the user knows, which differs inside an archive. Empty for the working folder."""
    parent: Folder | None = None
    linked: bool = False

    @classmethod
    def at(cls, path: Path) -> Folder:
        return cls(path, str(path) if path.parts else "")

    def __str__(self) -> str:
        return self.shown or "."

    def show(self, name: str) -> str:
        return os.path.join(self.shown, name)  # noqa: PTH118 - several times quicker than pathlib

    def child(self, name: str, *, linked: bool = False) -> Folder:
        return Folder(self.path / name, self.show(name), self, linked)

    @cached_property
    def name(self) -> str:
        return Path(os.path.abspath(self.path)).name  # noqa: PTH100 - a link keeps its own name

    @cached_property
    def real(self) -> Path:
        return self.path.resolve()

    @cached_property
    def contents(self) -> Contents:
        return self.read()

    @cached_property
    def has_pictures(self) -> bool:
        return any(folder.contents.pictures for folder in Walk([self]).folders(self))

    def read(self) -> Contents:
        contents = Contents()
        try:
            with os.scandir(self.path) as listing:
                entries = [entry for entry in listing if not is_junk(entry.name)]
        except OSError as error:
            contents.faults.append(Skipped(str(self), f"the folder can't be read: {error.strerror}"))
            return contents
        for entry in sorted(entries, key=lambda entry: natural_key(entry.name)):
            try:
                self._sort(entry, contents)
            except OSError as error:
                contents.faults.append(Skipped(self.show(entry.name), f"can't be read: {error.strerror}"))
        return contents

    def _sort(self, entry: os.DirEntry[str], contents: Contents) -> None:
        if entry.is_dir():
            child = self.child(entry.name, linked=entry.is_symlink())
            if not (child.linked and self._lies_under(child.real)) and not is_output(child.path):
                contents.folders.append(child)
        elif not entry.is_file():
            entry.stat()  # Raises for a broken link. The rest are pipes and devices, which block if opened.
            contents.others.append(entry.name)
        elif has_picture_suffix(entry.name) or starts_like_picture(Path(entry.path)):
            contents.pictures.append(entry.name)
        else:
            contents.others.append(entry.name)

    def _lies_under(self, target: Path) -> bool:
        """Whether a link to `target` would lead back here, or to a folder on the way here."""
        return self.real.is_relative_to(target) or bool(self.parent and self.parent._lies_under(target))


def is_output(path: Path) -> bool:
    """Whether a folder is a model's, or holds earlier runs."""
    if path.name == "runs" and any(path.glob(f"*/{MANIFEST_FILE}")):
        return True
    return os.path.isfile(path / MANIFEST_FILE)  # noqa: PTH113 - never raises for a folder that is closed to us


class Walk:
    """A walk under several roots that enters no folder twice, however links join them."""

    def __init__(self, roots: Iterable[Folder]) -> None:
        self._claimed = {root.real for root in roots}

    def enters(self, folder: Folder) -> bool:
        if folder.real in self._claimed:
            return False
        if folder.linked:
            if not self._claimed.isdisjoint(folder.real.parents):
                return False
            self._claimed.add(folder.real)
        return True

    def folders(self, root: Folder) -> Iterator[Folder]:
        """`root`, then all the folders under it."""
        yield root
        for child in root.contents.folders:
            if self.enters(child):
                yield from self.folders(child)


def picture_files(folder: Path) -> Iterator[Path]:
    """Every picture under a folder, lazily and in natural order, a folder's own before its subfolders'.

    What can't be looked at, such as a broken link, is yielded too, so that whoever opens it reports it.
    """
    root = Folder.at(folder)
    walk = Walk([root])

    def visit(current: Folder) -> Iterator[Path]:
        contents = current.read()  # Not kept, so that memory does not grow with the tree.
        yield from (current.path / name for name in contents.pictures)
        yield from (Path(fault.path) for fault in contents.faults)
        for child in contents.folders:
            if walk.enters(child):
                yield from visit(child)

    return visit(root)
