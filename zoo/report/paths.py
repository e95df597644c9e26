"""Keeps local paths out of a page that may be passed on."""

import os
import re
import tomllib
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path, PureWindowsPath
from typing import Any

import tomli_w

from zoo.model_folder.portable import scrubber

_SEPARATOR = re.compile(r"[/\\]")


class Paths:
    """Names samples from the folder that the user gave or, if there is none, from the one that holds them all."""

    def __init__(self, ids: Sequence[str], sources: Sequence[str] = ()) -> None:
        given = (Path(os.path.expanduser(source)) for source in sources)  # noqa: PTH111 - it never raises
        folders = list(
            dict.fromkeys(path if path.is_dir() else path.parent for path in given if path.exists())
        )
        # Ids are cut as text, since those of rows and of crops are no paths.
        starts = {
            os.path.join(spelling, "") if spelling.parts else "": name  # noqa: PTH118 - keeps the last separator
            for folder, name in zip(folders, _names(folders), strict=True)
            for spelling in (folder, folder.absolute(), folder.resolve())
        }
        self._starts = dict(sorted(starts.items(), key=lambda item: -len(item[0])))
        # What the first and the last in order share, all share.
        first, last = (_SEPARATOR.split(end(ids, default=""))[:-1] for end in (min, max))
        shared = [
            part for part, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
        ]
        self._shared = [] if folders else shared
        self._roots = [*(_SEPARATOR.split(start)[:-1] for start in self._starts), shared]
        self._ids = ids

    def whole(self, sample_id: str) -> str:
        """With nothing left out below that folder."""
        return self._from_its_folder(sample_id) or str(self._without_home(sample_id))

    def _from_its_folder(self, sample_id: str) -> str | None:
        for start, name in self._starts.items():
            if sample_id.startswith(start) and not _leads_outside(rest := sample_id[len(start) :]):
                return name + rest.replace(os.sep, "/")
        parts = _SEPARATOR.split(sample_id)
        if any(self._shared) and parts[: len(self._shared)] == self._shared:
            return "/".join(parts[len(self._shared) :])
        return None

    def scrubbed(self, text: str) -> str:
        """A message, with the data folder and the folders above it taken out of the paths that it quotes."""
        for root in self._roots:
            for depth in range(len(root), 1, -1):
                folder = _SEPARATOR.pattern.join(map(re.escape, root[:depth]))
                text = re.sub(rf"(?<![\w./\\]){folder}{_SEPARATOR.pattern}", "", text)
        return str(self._without_home(text))

    @cached_property
    def _without_home(self) -> Callable[[Any], Any]:
        """For the files that a list names outside its own folder."""
        return scrubber(each for each in set(self._ids) if not self._from_its_folder(each))


def _leads_outside(path: str) -> bool:
    return bool(_SEPARATOR.match(path)) or path[1:3] in (":\\", ":/")


def _names(folders: Sequence[Path]) -> list[str]:
    """What tells several folders apart: their last names, or as many more as that takes."""
    if not folders[1:]:
        return [""] * len(folders)
    parts = [folder.resolve().parts[1:] for folder in folders]
    depth = next(n for n in count(1) if len({own[-n:] for own in parts}) == len(set(parts)))
    return ["".join(f"{part}/" for part in own[-depth:]) for own in parts]


def without_folders(recipe: str) -> str:
    """A TOML recipe with each path that leads outside cut down to its last name."""

    def cut(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cut(item) for key, item in value.items()}
        if isinstance(value, list):
            return [cut(item) for item in value]
        # Windows' rules know both kinds of root and separator.
        if isinstance(value, str) and (PureWindowsPath(value).root or value.startswith(("../", "~/"))):
            return PureWindowsPath(value).name
        return value

    return tomli_w.dumps(cut(tomllib.loads(recipe)))
