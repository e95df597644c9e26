"""Finds the lists of pictures that lie in a folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from zoo.data.sources.names import split_of
from zoo.data.sources.sheets import SAMPLE_ROWS, has_sheet_suffix, read_cells
from zoo.data.sources.walking import Folder, Walk
from zoo.errors import UsageError
from zoo_plugins.datasets.lists.columns import split_of_file
from zoo_plugins.datasets.lists.listed import Listing
from zoo_plugins.datasets.lists.paths import PathSearch
from zoo_plugins.datasets.options import ListOptions

_NOT_LABELS = re.compile("licen|readme|submission|predict")
_OF_LABELS = re.compile("label|annot|class|truth|meta")
_ANSWERS = ({"label", "confidence", "unknown"}, {"path", "unknown", "error"}, {"path", "anomalous", "error"})
"""Columns of `zoo predict --csv`. A model's answers are not labels."""
_MANY = 30


@dataclass(eq=False)
class ListFile:
    home: Folder
    name: str
    shown: str
    """Its path from the data's folder."""
    split: str | None
    """By its name, or else by the folder that it lies in."""
    listing: Listing | UsageError


def find_lists(root: Folder, options: ListOptions) -> list[ListFile]:
    """The lists under a folder, those for training first."""
    lists, search = [], PathSearch(deep=True)
    for home, name in _text_files(root):
        way = home.path.relative_to(root.path)
        split = split_of_file(name) or next(filter(None, map(split_of, reversed(way.parts))), None)
        if split != "unlabelled" and (listing := _opened(home, name, split, options, search)):
            lists.append(ListFile(home, name, str(way / name), split, listing))
    return sorted(lists, key=lambda one: {"train": 0, None: 1}.get(one.split, 2))


def _text_files(root: Folder) -> list[tuple[Folder, str]]:
    """Where there are many, they describe one picture or one class each, so only the likely ones are kept."""
    files = [
        (folder, name)
        for folder in Walk([root]).folders(root)
        for name in folder.contents.others
        if has_sheet_suffix(name) and not _NOT_LABELS.search(name.lower())
    ]
    if len(files) > _MANY:
        files = [
            (folder, name)
            for folder, name in files
            if _OF_LABELS.search(name.lower())
            or split_of_file(name)
            or (folder is root and name.endswith("sv"))
        ]
    if len(files) > _MANY:
        files = [(folder, name) for folder, name in files if name.endswith("sv") or Path(name).stem.isalpha()]
    return [(folder, name) for folder, name in files if (folder.path / name).is_file()]


def _opened(
    home: Folder, name: str, split: str | None, options: ListOptions, search: PathSearch
) -> Listing | UsageError | None:
    """None for a file that is no list of pictures with something beside their paths."""
    try:
        rows, _ = read_cells(home.path / name, options.encoding, SAMPLE_ROWS, likely=options.hint("encoding"))
    except UsageError as error:
        surely_a_list = ("label" in name.lower() or split_of_file(name)) and Path(name).suffix not in (
            ".txt",
            "",
        )
        return error if surely_a_list else None
    if all(row.filled < 2 for row in rows) or any(own.issubset(rows[0].cells) for own in _ANSWERS):
        return None
    try:
        if search.find(rows, home, split) is None:
            return None
        return Listing.open(home, name, split, options, search)
    except UsageError as error:
        return error
