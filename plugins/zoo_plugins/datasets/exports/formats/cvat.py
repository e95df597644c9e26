"""CVAT for images 1.1."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from zoo.data.sources.names import split_of, split_within
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError
from zoo_plugins.datasets.exports.entries import (
    TAGS,
    Box,
    Edges,
    Entry,
    Export,
    File,
    Format,
    around,
    from_centre,
    from_corner,
    number,
    rotated,
    stated_size,
)
from zoo_plugins.datasets.exports.parsing import at, name_in, read_xml


def read(files: Sequence[File], _root: Folder) -> Export:
    return Export([entry for file in files for entry in _entries(file)])


def _entries(file: File) -> list[Entry]:
    content = read_xml(file)
    if content.find("track") is not None:
        raise UsageError(
            f'{file} is a CVAT export of video tracks, which are not read. Export the task as "CVAT for images '
            '1.1", with "Save images" on. That has each frame with its boxes.'
        )
    entries = []
    for index, image in enumerate(content.iterfind("image")):
        with at(file, place := f"image {image.get('id', index)}"):
            name, subset = name_in(image.attrib["name"]), image.get("subset", "")
            size = stated_size(image.get("width"), image.get("height"))
            split = split_of(subset) or split_within(file.stem)
            entry = Entry(file, place, [f"{subset}/{name}"], size=size, split=split)
        for shape in (shape for shape in image if shape.get("label") != ""):
            with at(file, f"{place}, <{shape.tag}>"):
                label = name_in(shape.attrib["label"])
                if shape.tag == "tag":
                    entry.cells[TAGS] = (*entry.cells.get(TAGS, ()), label)
                else:
                    entry.boxes.append(Box(label, _edges(shape)))
        entries.append(entry)
    return entries


def _edges(shape: Element) -> Edges | None:
    values = shape.attrib
    if shape.tag == "box":
        edges = around([values["xtl"], values["xbr"]], [values["ytl"], values["ybr"]])
    elif shape.tag == "ellipse":
        edges = from_centre(values["cx"], values["cy"], 2 * number(values["rx"]), 2 * number(values["ry"]))
    elif shape.tag == "mask":
        edges = from_corner(values["left"], values["top"], values["width"], values["height"])
    elif shape.tag == "polygon":
        points = re.split("[,;]", values["points"])
        edges = around(points[::2], points[1::2])
    else:
        return None
    centre = (edges[0] + edges[2]) / 2, (edges[1] + edges[3]) / 2
    return rotated(edges, number(values.get("rotation", 0)), centre)


_SIGN = rb"(?s)\s*(?:<[?!][^>]*>\s*)*<annotations>\s*<(?:version|meta|image|track)\b"
FORMAT = Format("cvat", "CVAT", {".xml": re.compile(_SIGN)}, read)
