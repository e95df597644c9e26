"""Pascal VOC: an XML file for each picture."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from zoo.data.sources.walking import Folder
from zoo_plugins.datasets.exports.entries import (
    Box,
    Entry,
    Export,
    File,
    Format,
    around,
    stated_size,
    subfolder,
)
from zoo_plugins.datasets.exports.parsing import at, listed_splits, read_xml


def read(files: Sequence[File], root: Folder) -> Export:
    splits = {folder: _splits(folder, root) for folder in {file.folder for file in files}}
    return Export([_entry(file, splits[file.folder].get(file.stem)) for file in files])


def _splits(annotations: Folder, root: Folder) -> dict[str, str]:
    """From `ImageSets/Main`, which lies beside the folder of annotations."""
    lists = subfolder(annotations.parent or root, "ImageSets", "Main")
    return listed_splits(File(lists, name) for name in lists.contents.others)


def _entry(file: File, split: str | None) -> Entry:
    content = read_xml(file)
    with at(file):
        if content.tag != "annotation":
            raise ValueError(f"it holds <{content.tag}>, not <annotation>")
        size = stated_size(*(content.findtext(f"size/{side}", "").strip() for side in ("width", "height")))
    # Files are often renamed in pairs, which leaves the name inside out of date.
    stated = content.findtext("filename", "").strip()
    names = [stated] if stated.rpartition(".")[0] == file.stem else []
    entry = Entry(file, "", [*names, file.stem, *filter(None, [stated])], size=size, split=split)
    for index, thing in enumerate(content.iterfind("object"), 1):
        with at(file, f"object {index}"):
            xs, ys = ([_text(thing, f"bndbox/{axis}{end}") for end in ("min", "max")] for axis in "xy")
            entry.boxes.append(Box(_text(thing, "name"), around(xs, ys)))
    return entry


def _text(element: Element, path: str) -> str:
    if not (text := element.findtext(path, "").strip()):
        raise KeyError(path)
    return text


_SIGN = rb"(?s)\s*(?:<[?!][^>]*>\s*)*<annotation[\s>].*?<(?:filename|size|object)>"
FORMAT = Format("voc", "Pascal VOC", {".xml": re.compile(_SIGN)}, read)
