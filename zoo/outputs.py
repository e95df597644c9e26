"""The one guard for every file that a command writes at a user's request.

An input is never replaced. Without `force`, only an earlier output of the same kind is.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from zoo.errors import UsageError, ZooError
from zoo.files import whole_file
from zoo.model_folder.contents import ModelFolder

_LARGEST_MARKED = 2**25


@dataclass(frozen=True)
class Kind:
    name: str
    """As in "an earlier heat map"."""
    is_earlier: Callable[[Path], bool]
    """Whether a file is one that zoograft wrote, with nothing of the user's added."""


def marked(name: str, mark: str) -> Kind:
    """The kind of file that holds this text."""
    return Kind(
        name, lambda path: path.stat().st_size < _LARGEST_MARKED and mark.encode() in path.read_bytes()
    )


@dataclass(frozen=True)
class Output:
    path: Path
    kind: Kind
    force: bool = False

    def check(self, inputs: Iterable[object] = ()) -> None:
        """Refuse to replace what should stay. Of `inputs`, the paths count; they are read only if need be."""
        path = self.path
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file.")
        if not path.is_file():
            return
        if (folder := ModelFolder.holding(path.resolve())) and path.resolve() in folder.parts:
            raise UsageError(f"{path} is part of a model, so it is never replaced. Choose another file.")
        if any(_is_same(path, given) for given in inputs):
            raise UsageError(f"{path} is an input, so it is never replaced. Choose another file.")
        if not (self.force or path.stat().st_size == 0 or self.kind.is_earlier(path)):
            raise UsageError(
                f"{path} exists, and is not just {self.kind.name}. Choose another file, or replace it with --force."
            )

    @contextmanager
    def written(self, inputs: Iterable[object] = ()) -> Iterator[Path]:
        """Yield a path to write to, which takes the output's place if the block succeeds."""
        self.check(inputs)
        try:
            with whole_file(self.path) as partial:
                yield partial
                self.check()  # the block may have taken long
        except BrokenPipeError:
            raise
        except OSError as error:
            raise ZooError(f"Can't write {self.path}: {error.strerror or error}.") from error


def _is_same(path: Path, given: object) -> bool:
    with suppress(OSError, ValueError):
        return isinstance(given, str | os.PathLike) and path.samefile(Path(given).expanduser())
    return False
