"""COCO JSON, as COCO, Roboflow, CVAT and Label Studio write it."""

import re
from collections.abc import Sequence
from typing import Any

from zoo.data.sources.names import split_within
from zoo.data.sources.walking import Folder
from zoo_plugins.datasets.exports.entries import (
    TAGS,
    Box,
    Entry,
    Export,
    File,
    Format,
    around,
    from_corner,
    stated_size,
)
from zoo_plugins.datasets.exports.formats.label_studio import picture_names
from zoo_plugins.datasets.exports.parsing import at, name_in, read_json

_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "labels_")


def read(files: Sequence[File], _root: Folder) -> Export:
    if any(file.name.startswith("instances_") for file in files):
        files = [file for file in files if not file.name.startswith(_OTHER_TASKS)]
    return Export([entry for file in files for entry in _entries(file)])


def _entries(file: File) -> list[Entry]:
    content = read_json(file)
    with at(file):
        images, annotations = list(content["images"]), list(content.get("annotations") or ())
        categories = list(content.get("categories") or ())
        # Label Studio states a picture's size as it is stored, but its boxes as it is shown.
        is_label_studio = (
            isinstance(info := content.get("info"), dict) and info.get("contributor") == "Label Studio"
        )
    names, entries, split = {}, {}, split_within(file.stem)
    for index, category in enumerate(categories):
        with at(file, f"categories[{index}]"):
            names[str(category["id"])] = name_in(category["name"])
    for index, image in enumerate(images):
        with at(file, place := f"images[{index}]"):
            if str(image["id"]) in entries:
                raise ValueError(f"an earlier image has the id {image['id']!r} too")
            size = None if is_label_studio else stated_size(image.get("width"), image.get("height"))
            own = (
                picture_names(name_in(image["file_name"]))
                if is_label_studio
                else [name_in(image["file_name"])]
            )
            entries[str(image["id"])] = Entry(file, place, own, size=size, split=split)
    for index, annotation in enumerate(annotations):
        with at(file, f"annotations[{index}]"):
            if (entry := entries.get(str(annotation["image_id"]))) is None:
                raise ValueError(f"no image has the id {annotation['image_id']!r}")
            # A panoptic annotation holds all of its picture's segments.
            for part in () if "caption" in annotation else annotation.get("segments_info", [annotation]):
                _add(part, entry, names)
    if not any(entry.boxes or entry.cells for entry in entries.values()):
        for entry in entries.values():
            entry.labelled = False
    return list(entries.values())


def _add(annotation: dict[str, Any], entry: Entry, names: dict[str, str]) -> None:
    if (label := names.get(str(annotation["category_id"]))) is None:
        raise ValueError(f"no category has the id {annotation['category_id']!r}")
    outline = annotation.get("segmentation")
    if box := annotation.get("bbox"):
        if len(box) != 4:
            raise ValueError(f"its bbox has {len(box)} numbers, not 4")
        entry.boxes.append(Box(label, from_corner(*box)))
    elif outline and isinstance(outline, list):
        points = [value for polygon in outline for value in polygon]
        entry.boxes.append(Box(label, around(points[::2], points[1::2])))
    elif outline or annotation.get("keypoints"):
        entry.boxes.append(Box(label, None))
    else:
        entry.cells[TAGS] = (*entry.cells.get(TAGS, ()), label)


_SIGN = rb"""(?sx) \s*\{ (?: (?=.*?"images"\s*:\s*\[) (?=.*?"file_name")
                           | (?=.*?"annotations"\s*:\s*\[) (?=.*?"image_id") (?=.*?"category_id")
                           | (?=.*?"categories"\s*:\s*\[) (?=.*?"supercategory") (?=.*?"licenses") )"""
FORMAT = Format(
    "coco", "COCO", {".json": re.compile(_SIGN)}, read, re.compile(r".*\.coco\.json|instances_\w+\.json")
)
