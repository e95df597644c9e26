"""Keeps home folders and user names out of a model folder, which may be passed on."""

import getpass
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from zoo.cache import Store

_USER = "$USER"


def portable(path: Path, folder: Path) -> str:
    """A path as a recipe in `folder` names it: from that folder, or from `~` if they share no more than that."""
    # The folder is resolved as the system will resolve `..`. The path's last link keeps its name.
    path, folder, home = path.absolute().parent.resolve() / path.name, folder.resolve(), Path.home().resolve()
    with suppress(ValueError):  # Windows has no path from one drive to another
        if (
            path.is_relative_to(home)
            and home.is_relative_to(os.path.commonpath([path, folder]))
            and home.name
        ):
            path = "~" / path.relative_to(home)
        else:
            path = Path(os.path.relpath(path, folder))
    return "/".join(_USER if part == _user() else part for part in path.as_posix().split("/"))


def located(text: str, folder: Path) -> Path | None:
    """What a recipe in `folder` means by a path, if that exists."""
    with suppress(OSError, RuntimeError, ValueError):
        if (path := folder / Path(text.replace(_USER, _user())).expanduser()).exists():
            short = Path(os.path.normpath(path))
            return short if short.exists() and short.samefile(path) else path
    return None


def remember(run: str, data: str | Sequence[str] | None) -> None:
    """Note in this user's cache where a run's data lies, for when its model folder has been moved."""
    paths = [Path(source).expanduser() for source in ([data] if isinstance(data, str) else data or ())]
    if any(path.exists() for path in paths):
        places = (os.fsencode(path.absolute()) if path.exists() else b"" for path in paths)
        with Store() as store:
            store.put_many([(f"data of {run}".encode(), b"\0".join(places))])


def refound(run: str, sources: Sequence[str]) -> list[str]:
    """A run's sources. One that does not exist is replaced by where it was remembered, if it is still there."""
    if all(Path(source).exists() for source in sources):
        return list(sources)
    with Store() as store:
        (noted,) = store.get_many([f"data of {run}".encode()])
    places = os.fsdecode(noted or b"").split("\0")
    if len(places) != len(sources):  # The recipe has been edited since.
        return list(sources)
    return [
        place if place and Path(place).exists() and not Path(source).exists() else source
        for source, place in zip(sources, places, strict=True)
    ]


def scrubber(paths: Iterable[str]) -> Callable[[Any], Any]:
    """A function that rewrites the texts in plain data, so that they name files from the folder that holds `paths`."""
    absolute = [path for path in paths if Path(path).is_absolute() or path.startswith("..")]
    shared = os.path.commonprefix(absolute)  # noqa: RUF071 - ids are not all paths
    above = re.sub(r"[^/\\]*[/\\]?[^/\\]*$", "", shared)
    starts = {above: "", os.path.join(Path.home(), ""): f"~{os.sep}"}  # noqa: PTH118 - keeps the last separator
    # Files that lie far apart share little, and what is left of their paths may hold the user's name.
    owned = (re.match(rf".*?[/\\]{re.escape(_user())}[/\\](?=.*[/\\])", path) for path in absolute)
    starts = {match[0]: f"{_USER}{os.sep}" for match in owned if match} | starts
    longest = "|".join(re.escape(start) for start in sorted(starts, key=len, reverse=True) if len(start) > 1)
    pattern = re.compile(rf"(?<![\w./\\])(?:{longest or '(?!)'})")

    def scrub(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key in ("classes", "label") else scrub(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [scrub(item) for item in value]
        return pattern.sub(lambda match: starts[match[0]], value) if isinstance(value, str) else value

    return scrub


def _user() -> str:
    with suppress(KeyError, OSError):  # a container may run under a number that has no name
        return getpass.getuser()
    return _USER
