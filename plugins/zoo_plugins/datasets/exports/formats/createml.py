"""Create ML's JSON. A box is given by its centre."""

import re
from collections.abc import Sequence

from zoo.data.sources.names import split_within
from zoo.data.sources.walking import Folder
from zoo_plugins.datasets.exports.entries import Box, Entry, Export, File, Format, from_centre
from zoo_plugins.datasets.exports.parsing import at, name_in, read_json


def read(files: Sequence[File], _root: Folder) -> Export:
    return Export([entry for file in files for entry in _entries(file)])


def _entries(file: File) -> list[Entry]:
    with at(file):
        images = list(read_json(file))
    entries, split = [], split_within(file.stem) if len(images) > 1 else None
    for index, image in enumerate(images, 1):
        with at(file, place := f"image {index}"):
            name = name_in(image.get("imagefilename") or image["image"])
            boxes = [
                Box(name_in(box["label"]), from_centre(*(box["coordinates"][key] for key in _KEYS)))
                for box in image["annotation" if "annotation" in image else "annotations"]
            ]
        entries.append(Entry(file, place, [name], boxes, split=split))
    return entries


_KEYS = ("x", "y", "width", "height")
_SIGN = rb'(?s)\s*\[(?=.*?"image(?:filename)?"\s*:)(?=.*?"annotations?"\s*:\s*\[)(?=.*?"coordinates"\s*:)'
FORMAT = Format(
    "createml", "Create ML", {".json": re.compile(_SIGN)}, read, re.compile(r".*\.createml\.json")
)
