"""Finds the files of an export, by what they begin with."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from zoo.data.sources.walking import is_junk, is_output
from zoo_plugins.datasets.exports.entries import Format
from zoo_plugins.datasets.exports.formats import (
    coco,
    createml,
    cvat,
    huggingface,
    label_studio,
    roboflow,
    voc,
    yolo,
)

FORMATS = {
    module.FORMAT.name: module.FORMAT
    for module in (roboflow, cvat, label_studio, coco, createml, voc, yolo, huggingface)
}
"""Where a folder holds several, the first is read."""
type Found = dict[str, list[Path]]
"""Each format's files."""
_SUFFIXES = tuple({suffix for each in FORMATS.values() for suffix in each.signs})
_YOLO_SETTINGS = re.compile(rb"(?m)^names\s*:")
_DEEPEST = 6
_HEAD_BYTES = 2**16
_TRIED = 30
"""Where a folder has more files of one kind, there is one for each picture, and so many speak for all."""


def find_exports(path: Path) -> Found:
    """In a folder, or in the one file. YOLO's settings stand for the folder that they lie in."""
    if is_yolo_settings(path):
        return {name: files for name, files in find_exports(path.parent).items() if name == yolo.FORMAT.name}
    if path.suffix.lower() == ".txt" and not path.is_dir():  # One such file is a table, not YOLO's labels.
        return {}
    found: Found = defaultdict(list)
    for files in _kinds(path) if path.is_dir() else [[path]]:
        tried = files[:: len(files) // _TRIED + 1]
        formats = dict(zip(tried, map(_format_of, tried), strict=True))
        for each in filter(None, dict.fromkeys(formats.values())):
            own = [file for file in tried if formats[file] is each]
            # A damaged file among many sound ones must not go unnoticed.
            is_usual = each in (voc.FORMAT, yolo.FORMAT) and 2 * len(own) >= len(tried)
            if not is_usual and len(tried) < len(files):
                own = [file for file in files if _format_of(file) is each]
            found[each.name] += files if is_usual else own
    return {name: found[name] for name in FORMATS if name in found}


def is_yolo_settings(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and _YOLO_SETTINGS.search(_head(path)) is not None


def _kinds(root: Path) -> Iterator[Sequence[Path]]:
    """The files of each folder and suffix that may be an export's. Every folder is asked this, so it is kept quick."""
    entered = set()
    for folder, children, names in os.walk(root, followlinks=True):
        here = Path(folder)
        if (real := here.resolve()) in entered or is_output(here):
            children.clear()
            continue
        entered.add(real)
        is_deepest = len(here.parts) - len(root.parts) >= _DEEPEST
        children[:] = sorted(name for name in children if not (is_deepest or is_junk(name)))
        by_suffix = defaultdict(list)
        for name in sorted(name for name in names if name.lower().endswith(_SUFFIXES) and not is_junk(name)):
            by_suffix[name.rpartition(".")[2].lower()].append(here / name)
        yield from by_suffix.values()


def _format_of(file: Path) -> Format | None:
    head, suffix = _head(file) if file.name.lower().endswith(_SUFFIXES) else b"", file.suffix.lower()
    shown = (each for each in FORMATS.values() if suffix in each.signs and each.signs[suffix].match(head))
    named = (each for each in FORMATS.values() if each.known_names and each.known_names.fullmatch(file.name))
    return next(shown, None) or next(named, None)


def _head(file: Path) -> bytes:
    """Without a byte-order mark, or the zeros that UTF-16 puts between letters."""
    if file.is_file():
        with suppress(OSError), file.open("rb") as stream:
            return stream.read(_HEAD_BYTES).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return b""
