"""What an export says of its pictures, in one form for all formats."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data.sources.names import split_of, split_within
from zoo.data.sources.walking import Folder

type Edges = tuple[float, float, float, float]
"""Left, top, right and bottom."""
type Cell = str | tuple[str, ...]
"""A column's text, or the names that were chosen for a picture."""
TAGS = "tags"
"""The column of a format that has no names for its columns."""


class Box(NamedTuple):
    label: str
    edges: Edges | None
    """None for a shape that has no area to cut out, such as a point."""
    column: str = ""
    """For a format that can have several sets of boxes."""


@dataclass(eq=False)
class File:
    """A file of an export."""

    folder: Folder
    name: str

    def __str__(self) -> str:
        return self.folder.show(self.name)

    @property
    def path(self) -> Path:
        return self.folder.path / self.name

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name


@dataclass(eq=False)
class Entry:
    """One picture, as one file describes it."""

    file: File
    place: str
    """Where in the file, as in "image 3". Empty if the file is about this picture alone."""
    names: Sequence[str]
    """What the picture may be called, likeliest first. Folders are parted by slashes."""
    boxes: list[Box] = field(default_factory=list)
    cells: dict[str, Cell] = field(default_factory=dict)
    """What is said of the whole picture, by column."""
    size: tuple[float, float] | None = None
    """The width and height that the tool saw."""
    relative: bool = False
    """Whether the boxes' edges are shares of the picture's sides, and not pixels."""
    split: str | None = None
    """If the export states it."""
    labelled: bool = True
    """False if nobody has looked at it. A labelled picture with no boxes shows none of the classes."""
    picture: Picture | None = None

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}" if self.place else str(self.file)

    @property
    def opinion(self) -> Hashable:
        """Equal for two entries that say the same."""
        cells = {
            name: frozenset(cell if isinstance(cell, tuple) else [cell])
            for name, cell in self.cells.items()
            if cell
        }
        return frozenset(self.boxes), frozenset(cells.items())


class Picture(NamedTuple):
    id: str
    path: Path


@dataclass
class Export:
    entries: list[Entry]
    answers: Sequence[str] = (TAGS,)
    """The columns that surely hold labels."""


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    title: str
    signs: dict[str, re.Pattern[bytes]]
    """By suffix, what the start of such a file holds."""
    read: Callable[[Sequence[File], Folder], Export]
    """Called with the files that showed the signs, and the export's folder."""
    known_names: re.Pattern[str] | None = None
    """Files of these names are taken for this format even if they are too damaged to show it."""
    has_columns: bool = False
    """Whether `--label` can name anything in it."""


def subfolder(folder: Folder, *names: str) -> Folder:
    """The one that a walk would meet, so that its files are listed only once."""
    for name in names:
        folder = next(
            (own for own in folder.contents.folders if own.path.name == name), None
        ) or folder.child(name)
    return folder


def folder_split(folder: Folder, root: Folder) -> str | None:
    """The split that a folder is named for, or the nearest one above it within `root`."""
    for name in reversed(folder.path.relative_to(root.path).parts):
        # Darknet's folders are called `obj_train_data`.
        if split := split_of(name) or (name.startswith("obj_") and split_within(name)):
            return split
    return None


def number(value: Any) -> float:
    if not math.isfinite(result := float(value)):
        raise ValueError(f"{value!r} is not a number")
    return result


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Tools write 0, or nothing, for a size that they did not look up."""
    size = number(width or 0), number(height or 0)
    return size if min(size) > 1 else None


def from_corner(left: Any, top: Any, width: Any, height: Any) -> Edges:
    x, y = number(left), number(top)
    return x, y, x + number(width), y + number(height)


def from_centre(x: Any, y: Any, width: Any, height: Any) -> Edges:
    x, y, across, down = number(x), number(y), number(width) / 2, number(height) / 2
    return x - across, y - down, x + across, y + down


def around(xs: Iterable[Any], ys: Iterable[Any]) -> Edges:
    """The smallest upright box that holds some points."""
    across, down = list(map(number, xs)), list(map(number, ys))
    if not across or len(across) != len(down):
        raise ValueError("its points do not each have an x and a y")
    return min(across), min(down), max(across), max(down)


def rotated(edges: Edges, degrees: float, pivot: tuple[float, float]) -> Edges:
    """The upright box around one that is turned clockwise."""
    left, top, right, bottom = edges
    turn, centre = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees))), complex(*pivot)
    corners = [(complex(x, y) - centre) * turn + centre for x in (left, right) for y in (top, bottom)]
    return around([corner.real for corner in corners], [corner.imag for corner in corners])
