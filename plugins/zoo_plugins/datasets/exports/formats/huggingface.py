"""Hugging Face's image folders with a `metadata.jsonl`, and its Parquet files."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from zoo.data.pictures.formats import open_picture
from zoo.data.sources.names import split_of, split_within
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError
from zoo_plugins.datasets.exports.entries import Box, Entry, Export, File, Format, Picture, from_corner
from zoo_plugins.datasets.exports.formats.parquet import read_parquet
from zoo_plugins.datasets.exports.parsing import at, name_in, read_lines
from zoo_plugins.datasets.exports.tables import as_cell

_BOXES = ("bbox", "bboxes", "boxes")
_CLASSES = ("category", "categories", "label", "labels", "category_id", "class", "classes", "name")
_MEASURED = 200


def read(files: Sequence[File], _root: Folder) -> Export:
    entries, answers = [], dict[str, None]()
    for file in files:
        if file.name.lower().endswith(".parquet"):
            records, class_columns = read_parquet(file)
            answers |= dict.fromkeys(class_columns)
        else:
            records = list(_lines(file))
        split = split_of(file.name.partition("-")[0]) or split_within(file.stem)
        for place, record in records:
            with at(file, place):
                entries.append(_entry(file, place, record, split))
    _settle_box_form(entries)
    return Export(entries, list(answers))


def _lines(file: File) -> Iterator[tuple[str, Any]]:
    for index, line in enumerate(read_lines(file), 1):
        if line.strip():
            with at(file, place := f"line {index}"):
                yield place, json.loads(line)


def _entry(file: File, place: str, record: Mapping[str, Any], split: str | None) -> Entry:
    key = next((key for key, value in record.items() if isinstance(value, Picture)), None)
    key = key or next((key for key in record if key.endswith("file_name")), "file_name")
    entry = Entry(file, place, [], split=split)
    if isinstance(record[key], Picture):
        entry.names, entry.picture = [record[key].id], record[key]
    else:
        entry.names = [name_in(record[key])]
    # Boxes are a list of objects, an object of lists, or lists in columns of their own.
    for column, value in [*record.items(), ("", record)]:
        for objects in value if isinstance(value, list) else [value]:
            if isinstance(objects, Mapping) and not objects.keys().isdisjoint(_BOXES):
                entry.boxes += _boxes(objects, column)
        if column not in (key, "") and not isinstance(value, Picture):
            entry.cells[column] = as_cell(value)
    return entry


def _boxes(objects: Mapping[str, Any], column: str) -> list[Box]:
    boxes = next(objects[key] for key in _BOXES if key in objects) or []
    if (labels := next((objects[key] for key in _CLASSES if key in objects), None)) is None:
        return []
    if not isinstance(labels, list):
        boxes = boxes if boxes and isinstance(boxes[0], list) else [boxes] * bool(boxes)
        labels = [labels] * len(boxes)
    if len(boxes) != len(labels) or any(len(box) != 4 for box in boxes):
        raise ValueError("each box needs four numbers and one category")
    return [Box(name_in(label), from_corner(*box), column) for box, label in zip(boxes, labels, strict=True)]


def _settle_box_form(entries: Sequence[Entry]) -> None:
    """Nothing states it. The usual one is left, top, width and height, but some sets give two corners."""
    boxed = [entry for entry in entries if entry.boxes]
    given = {entry: [_as_given(box) for box in entry.boxes] for entry in boxed}
    numbers = [box for own in given.values() for box in own]
    if numbers and all(max(box) <= 1 for box in numbers):
        raise UsageError(
            f"The Hugging Face boxes of {boxed[0].file} are shares of the picture, and nothing says whether they "
            "begin with a corner or the centre. Write them in pixels, as left, top, width and height."
        )
    if all(left <= third and top <= fourth for left, top, third, fourth in numbers):
        tried = boxed[:: len(boxed) // _MEASURED + 1]
        if 10 * sum(map(_overflows, tried)) > len(tried):
            for entry, own in given.items():
                entry.boxes = [box._replace(edges=edges) for box, edges in zip(entry.boxes, own, strict=True)]


def _as_given(box: Box) -> tuple[float, float, float, float]:
    left, top, right, bottom = box.edges or (0, 0, 0, 0)
    return left, top, right - left, bottom - top


def _overflows(entry: Entry) -> bool:
    """Whether a box reaches well past its picture, whichever way up that is."""
    name = entry.names[0].replace("\\", "/").lstrip("/")
    path = entry.picture.path if entry.picture else entry.file.folder.path.joinpath(*name.split("/"))
    with suppress(Exception), path.open("rb") as file:  # The audit reports the pictures that can't be read.
        width, height = open_picture(file).size
        right, bottom = (max(box.edges[side] for box in entry.boxes if box.edges) / 1.05 for side in (2, 3))
        return (right > width or bottom > height) and (right > height or bottom > width)
    return False


FORMAT = Format(
    "huggingface",
    "Hugging Face",
    {".jsonl": re.compile(rb'\s*\{[^\n]*?file_name"\s*:'), ".parquet": re.compile(rb"PAR1")},
    read,
    re.compile(r"metadata\.jsonl|.*\.parquet"),
    has_columns=True,
)
