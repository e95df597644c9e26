"""YOLO: a text file for each picture, with a class's number and a box or an outline on each line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from zoo.data.sources.names import split_of
from zoo.data.sources.walking import Folder
from zoo.progress import notice
from zoo_plugins.datasets.exports.entries import (
    Box,
    Entry,
    Export,
    File,
    Format,
    around,
    folder_split,
    from_centre,
    number,
    subfolder,
)
from zoo_plugins.datasets.exports.parsing import Damage, at, listed_splits, name_in, read_lines

_NAME_LISTS = re.compile(r"(?i)classes\.txt|.*\.names|_darknet\.labels|labels\.txt")
_SETTINGS = re.compile(r"(?i).*\.ya?ml")
_NO_LABELS = re.compile(r"(?i)readme.*|licen[cs]e.*|requirements\.txt")
_SLACK = 0.5
"""A box may reach this far past the picture's edge. Numbers beyond that are pixels, not shares."""


@dataclass
class _Project:
    """What holds for all the text files of a folder."""

    file: File | None = None
    """That of the names."""
    names: Mapping[int, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those of Ultralytics' `data.yaml`."""


def read(files: Sequence[File], root: Folder) -> Export:
    entries: list[Entry] = []
    for folder in dict.fromkeys(file.folder for file in files):
        if project := next(filter(None, map(_project_in, _upwards(folder, root))), None):
            entries += _entries(folder, root, project)
        else:
            notice(f"No data.yaml or classes.txt names the classes of {root}, so they go by their numbers.")
            entries += _entries(folder, root, _Project())
    return Export(entries)


def _upwards(folder: Folder, root: Folder) -> Iterator[Folder]:
    """If only one split was given, its names lie above it."""
    yield folder
    if folder.parent:
        yield from _upwards(folder.parent, root)
    elif split_of(root.name):
        yield Folder.at(root.path.parent if root.path.name else root.real.parent)


def _project_in(folder: Folder) -> _Project | None:
    names = sorted(folder.contents.others, key=lambda name: not name.startswith("data."))
    for file in (File(folder, name) for name in names if _SETTINGS.fullmatch(name)):
        text = "\n".join(read_lines(file))
        if re.search(r"(?m)^names\s*:", text):
            return _from_settings(file, text)
    for file in (File(folder, name) for name in names if _NAME_LISTS.fullmatch(name)):
        return _Project(
            file, {index: line.strip() for index, line in enumerate(read_lines(file)) if line.strip()}
        )
    return None


def _from_settings(file: File, text: str) -> _Project:
    with at(file):
        try:
            settings = yaml.load(text, yaml.BaseLoader)  # All is text, so a class called `no` stays one.
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            raise Damage(file, f"line {mark.line + 1}" if mark else "", "the YAML is broken") from None
        if isinstance(names := settings["names"], str):
            raise ValueError("`names` is not a list")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return _Project(file, {int(index): name_in(name) for index, name in pairs}, settings)


def _entries(folder: Folder, root: Folder, project: _Project) -> list[Entry]:
    pictures = _pictures_of(folder, root)
    stems = {name.rpartition(".")[0]: name for name in pictures.contents.pictures}
    below = pictures.path.relative_to(root.path).parts
    home = project.file.folder if project.file else root
    listed = listed_splits(
        File(home, name) for name in home.contents.others if File(home, name).stem not in stems
    )
    split = folder_split(folder, root) or _split_by_settings(pictures, project)
    # Ultralytics takes a picture with no text file for background. Elsewhere it has not been labelled yet.
    entries = {
        stem: Entry(File(pictures, name), "", [name], split=split or listed.get(stem))
        for stem, name in (stems.items() if project.settings else ())
    }
    for file in (File(folder, name) for name in folder.contents.others if name.lower().endswith(".txt")):
        is_other = _NAME_LISTS.fullmatch(file.name) or _NO_LABELS.fullmatch(file.name) or split_of(file.stem)
        if file.stem in stems or not is_other:
            way = "/".join([*below, stems.get(file.stem, file.stem)])
            own = split or listed.get(file.stem)
            entries[file.stem] = Entry(file, "", [way], _boxes(file, project), relative=True, split=own)
    return list(entries.values())


def _pictures_of(labels: Folder, root: Folder) -> Folder:
    """The folder that has `images` for `labels` in its path, or else the same one."""
    parts = list(labels.path.relative_to(root.path).parts)
    if "labels" not in parts or labels.contents.pictures:
        return labels
    parts[len(parts) - 1 - parts[::-1].index("labels")] = "images"
    folder = subfolder(root, *parts)
    return folder if folder.path.is_dir() else labels


def _split_by_settings(pictures: Folder, project: _Project) -> str | None:
    """The settings' paths are often those of another machine, so only their ends are compared."""
    for key in ("train", "val", "test"):
        paths = project.settings.get(key, [])
        for path in paths if isinstance(paths, list) else [paths]:
            end = tuple(part for part in re.split(r"[/\\]", str(path)) if part.strip("."))[-2:]
            if end and pictures.path.parts[-len(end) :] == end:
                return split_of(key)
    return None


def _boxes(file: File, project: _Project) -> list[Box]:
    lines = enumerate(map(str.split, read_lines(file)), 1)
    boxes = []
    for index, line in lines:
        if line:
            with at(file, f"line {index}"):
                boxes.append(_box(*map(number, line), project=project))
    return boxes


def _box(code: float, *values: float, project: _Project) -> Box:
    if len(values) < 4:
        raise ValueError(f"it has {len(values) + 1} numbers, where a class and four more are expected")
    if code % 1 or code < 0 or (project.file and int(code) not in project.names):
        raise ValueError(f"{code:g} is not the number of a class{f' in {project.file}' * bool(project.file)}")
    # A box may be followed by a confidence or by keypoints.
    is_outline = len(values) > 4 and len(values) % 2 == 0 and "kpt_shape" not in project.settings
    values = values if is_outline else values[:4]
    if min(values) < -_SLACK or max(values) > 1 + _SLACK:
        raise ValueError("its numbers are not shares of the picture's sides, from 0 to 1")
    edges = around(values[::2], values[1::2]) if is_outline else from_centre(*values)
    return Box(project.names.get(int(code), f"{code:.0f}"), edges)


_LINE = rb"\s*\d+(?:\.0*)?(?=[^\r\n]*\.\d)(?:[ \t]+-?\d+(?:\.\d*)?(?:e-?\d+)?){4}"
FORMAT = Format("yolo", "YOLO", {".txt": re.compile(_LINE)}, read)
