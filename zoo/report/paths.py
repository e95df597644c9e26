"""Keeps local paths out of a page that may be passed on."""

import re
import tomllib
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PureWindowsPath
from typing import Any

import tomli_w

_SEPARATOR = re.compile(r"[/\\]")
_DEEPEST = 4
"""Files that lie far apart share no folder, so only this much of a path is ever shown."""


class Paths:
    """Names files relative to the folder that holds them all."""

    def __init__(self, paths: Sequence[str]) -> None:
        # What the first and the last in order share, all share.
        first, last = (_SEPARATOR.split(end(paths, default=""))[:-1] for end in (min, max))
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
        self._root = [part for part, _ in shared]

    def short(self, path: str) -> list[str]:
        """The parts of a path that are shown."""
        parts = _SEPARATOR.split(path)
        if parts[: len(self._root)] == self._root:
            parts = parts[len(self._root) :]
        return parts if len(parts) <= _DEEPEST else ["…", *parts[-_DEEPEST + 1 :]]

    def scrubbed(self, text: str) -> str:
        """A message, with the data folder and the folders above it taken out of the paths that it quotes."""
        for depth in range(len(self._root), 1, -1):
            folder = _SEPARATOR.pattern.join(map(re.escape, self._root[:depth]))
            text = re.sub(rf"(?<![\w./\\]){folder}{_SEPARATOR.pattern}", "", text)
        return text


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
