"""Label Studio's JSON, JSON-MIN and CSV. The last two have a row for each annotation."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from zoo.data.sources.names import split_within
from zoo.data.sources.walking import Folder, has_picture_suffix
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.exports.entries import (
    Box,
    Cell,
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
from zoo_plugins.datasets.exports.parsing import at, name_in, read_json
from zoo_plugins.datasets.exports.tables import as_cell, read_rows

_BOOKKEEPING = {
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
    "history",
}
_GEOMETRY = {"x", "points", "rle"}
_USUAL_CONTROLS = ("choice", "choices", "taxonomy")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(?:-|__)")


class _Answer(NamedTuple):
    """One person's annotation of one task."""

    entry: Entry
    is_ground_truth: bool = False


def read(files: Sequence[File], _root: Folder) -> Export:
    entries, controls, disputed = [], dict[str, None](), []
    for file in files:
        by_picture = defaultdict(list)
        for answer in _answers(file, controls):
            answer.entry.split = split_within(file.stem)
            by_picture[answer.entry.names[0]].append(answer)
        for answers in by_picture.values():
            entry, is_disputed = _settled(answers)
            entries.append(entry)
            disputed += [entry.where] * is_disputed
    if disputed:
        notice(
            f"Label Studio has annotations that differ for {counted(len(disputed), 'picture')} ({some(disputed, 3)}). "
            "The ground truth is used, else the commonest, else the last."
        )
    return Export(entries, list(controls))


def picture_names(address: str) -> list[str]:
    """The paths that an address may stand for. An upload's name is given a random start."""
    _, is_local, path = address.partition("?d=")
    path = path.partition("&")[0] if is_local else re.sub(r"\?.*", "", address)
    names = list(dict.fromkeys([unquote(path), path]))
    if not is_local:
        bare = [re.split(r"[/\\]", name)[-1] for name in names]
        names += [
            *bare * ("/data/upload/" in path),
            *(_UPLOAD_PREFIX.sub("", name) for name in bare if _UPLOAD_PREFIX.match(name)),
        ]
    return names


def _answers(file: File, controls: dict[str, None]) -> Iterator[_Answer]:
    """`controls` gains the columns that are known to hold choices."""
    if file.name.lower().endswith(".json"):
        content = read_json(file)
        records = [
            (f"item {n}", one) for n, one in enumerate(content if isinstance(content, list) else [content], 1)
        ]
    else:
        records = read_rows(file)
    for place, record in records:
        with at(file, place):
            place = f"task {record['id']}" if record.get("id") and place.startswith("item") else place
        with at(file, place):
            if isinstance(record.get("data"), dict):
                yield from _of_task(file, place, record, controls)
            else:
                yield _of_row(file, place, record, controls)


def _entry(file: File, place: str, data: Mapping[str, Any]) -> tuple[Entry, str]:
    """With the key of the picture's address."""
    keys = [key for key, value in data.items() if isinstance(value, str) and _is_address(value)]
    if (key := "image" if data.get("image") else next(iter(keys), None)) is None:
        raise ValueError("it names no picture")
    return Entry(file, place, picture_names(name_in(data[key])), relative=True), key


def _is_address(text: str) -> bool:
    return has_picture_suffix(picture_names(text)[0])


def _of_task(file: File, place: str, task: Mapping[str, Any], controls: dict[str, None]) -> Iterator[_Answer]:
    """A model's predictions and people's drafts are no labels."""
    done = [
        one
        for one in task.get("annotations") or task.get("completions") or ()
        if not one.get("was_cancelled")
    ]
    for annotation in done or [{"result": []}]:
        entry, key = _entry(file, place, task["data"])
        entry.labelled = bool(done)
        entry.cells = {name: as_cell(value) for name, value in task["data"].items() if name != key}
        # A region's shape and its label may be two results with one id.
        regions: dict[Any, tuple[str, dict[str, Any]]] = {}
        for index, result in enumerate(annotation["result"] or ()):
            if "value" not in result:  # a relation
                continue
            value, control = result["value"] | _sizes(result), result["from_name"]
            if _GEOMETRY.isdisjoint(value):
                if (cell := _cell_of(value)) is not None:
                    _add_answer(entry, control, cell, controls)
            else:
                earlier_control, earlier = regions.get(region := result.get("id", index), (control, {}))
                regions[region] = (earlier_control if _labels_of(earlier) else control, value | earlier)
        for control, value in regions.values():
            _add_region(entry, control, value)
        yield _Answer(entry, bool(annotation.get("ground_truth")))


def _of_row(file: File, place: str, row: Mapping[str, Any], controls: dict[str, None]) -> _Answer:
    entry, key = _entry(file, place, row)
    entry.labelled = bool(row.get("annotation_id", True))
    regions = []
    for column, given in row.items():
        if column == key or column in _BOOKKEEPING:
            continue
        value = json.loads(given) if isinstance(given, str) and given.startswith(('[{"', '{"')) else given
        parts = [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, dict)]
        if any(not _GEOMETRY.isdisjoint(part) for part in parts):
            regions += [(column, part) for part in parts]
        elif parts and (cell := _cell_of(parts[0])) is not None:
            # One choice is written as plain text, like the task's own data, so any such column may be a rival.
            _add_answer(entry, column, cell, controls if column in _USUAL_CONTROLS else {})
        elif column in _USUAL_CONTROLS and value and isinstance(value, str):
            _add_answer(entry, column, (value,), controls)
        else:
            entry.cells[column] = as_cell(value)
    # Choices about a region repeat its shape. They name it only if nothing else does.
    for column, region in [
        pair for pair in regions if "choices" not in pair[1] and _labels_of(pair[1])
    ] or regions:
        _add_region(entry, column, region)
    return _Answer(entry)


def _add_answer(entry: Entry, control: str, cell: Cell, controls: dict[str, None]) -> None:
    entry.cells[control] = cell
    if isinstance(cell, tuple):
        controls[control] = None


def _sizes(result: Mapping[str, Any]) -> dict[str, Any]:
    return {key: result[key] for key in ("original_width", "original_height") if key in result}


def _cell_of(value: Mapping[str, Any]) -> Cell | None:
    """None for an answer that is no label, such as free text."""
    if "choices" in value:
        return tuple(map(name_in, value["choices"]))
    if "taxonomy" in value:
        return tuple(" > ".join(map(name_in, path)) for path in value["taxonomy"])
    return next((as_cell(value[key]) for key in ("number", "rating") if key in value), None)


def _labels_of(region: Mapping[str, Any]) -> Sequence[str]:
    return next(
        (own for key, own in region.items() if key.endswith("labels") and own), region.get("choices", ())
    )


def _add_region(entry: Entry, control: str, region: Mapping[str, Any]) -> None:
    entry.size = stated_size(region.get("original_width"), region.get("original_height")) or entry.size
    edges = _edges(region, entry.size or (1, 1))
    entry.boxes += [Box(name_in(label), edges, control) for label in _labels_of(region)]


def _edges(region: Mapping[str, Any], size: tuple[float, float]) -> Edges | None:
    """Label Studio's numbers are percentages, and a shape turns about its `x` and `y`."""
    if "points" in region:
        edges = around(*zip(*region["points"], strict=True))
    elif "radiusX" in region:
        edges = from_centre(
            region["x"], region["y"], 2 * number(region["radiusX"]), 2 * number(region["radiusY"])
        )
    elif "height" in region or "rectanglelabels" in region:
        edges = from_corner(region["x"], region["y"], region["width"], region["height"])
    else:
        return None
    (left, top, right, bottom), aspect = edges, size[0] / size[1]
    if degrees := number(region.get("rotation") or 0):
        pivot = number(region["x"]) * aspect, number(region["y"])
        left, top, right, bottom = rotated((left * aspect, top, right * aspect, bottom), degrees, pivot)
        left, right = left / aspect, right / aspect
    return left / 100, top / 100, right / 100, bottom / 100


def _settled(answers: Sequence[_Answer]) -> tuple[Entry, bool]:
    """The annotation to use, and whether others differ from it."""
    done = [answer for answer in answers if answer.entry.labelled] or answers
    if len(done) == 1:
        return done[0].entry, False
    votes = Counter(answer.entry.opinion for answer in done)
    best = max(reversed(done), key=lambda answer: (answer.is_ground_truth, votes[answer.entry.opinion]))
    return best.entry, len(votes) > 1


_JSON = rb"""(?sx) \s*[\[{] (?: (?=.*?"annotation_id"\s*:) (?=.*?"annotator"\s*:)
    | (?=.*?"(?:annotations|completions)"\s*:\s*\[) (?=.*?"(?:data"\s*:\s*\{|from_name")) )"""
_CSV = rb"(?=[^\n]*\bannotation_id\b)(?=[^\n]*\bannotator\b)"
FORMAT = Format(
    "label_studio",
    "Label Studio",
    {".json": re.compile(_JSON), ".csv": re.compile(_CSV), ".tsv": re.compile(_CSV)},
    read,
    re.compile(r"project-\d+-at-.*\.(json|csv)"),
    has_columns=True,
)
