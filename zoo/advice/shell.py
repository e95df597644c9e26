"""Words and paths as a shell takes them, with no home folder and no user name spelt out."""

import getpass
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from zoo.text import one_line

_IS_WINDOWS = os.name == "nt"


def quoted(word: str) -> str:
    if _IS_WINDOWS:
        return word if re.fullmatch(r"[\w./\\:=-]+", word) else '"{}"'.format(word.replace('"', '\\"'))
    if one_line(word) == word:
        return shlex.quote(word)
    # A page can't show such characters as they are.
    return "$'{}'".format(
        re.sub(rb"[^\w ./-]", lambda byte: b"\\x%02x" % byte[0][0], os.fsencode(word)).decode()
    )


def path_word(text: str | os.PathLike[str]) -> str:
    """A path that works in the current folder. One that is not below it works from anywhere, unless it was given so."""
    given = Path(os.path.expanduser(text))  # noqa: PTH111 - it never raises
    here, home = Path.cwd(), Path.home()
    # Links keep their names, unless a `..` may follow one.
    whole = given.resolve() if ".." in given.parts else given.absolute()
    if not whole.is_relative_to(home):
        home = home.resolve()
    names_home = bool(home.name) and whole.is_relative_to(home) and not here.is_relative_to(home.resolve())
    if whole.is_relative_to(here) and not names_home:
        return _spelt(whole.relative_to(here))
    if not (given.is_absolute() or names_home):
        with suppress(ValueError):  # Windows has no path from one drive to another
            return _spelt(Path(os.path.relpath(whole, here)))
    if home.name and whole.parts[:2] == home.parts[:2]:  # else it would give away where the home folder lies
        rest = _spelt(Path(os.path.relpath(whole, home)))
        # Where the shell leaves a `~` alone, zoograft expands it.
        return quoted("~/" + rest.strip('"')) if _IS_WINDOWS else f"~/{rest}"
    return _spelt(whole)


def _spelt(path: Path) -> str:
    text = re.sub(r"^(?=[-~])", "./", path.as_posix())
    with suppress(KeyError, OSError):  # a container may run under a number that has no name
        user = getpass.getuser()
        pieces = re.split(rf"(?<![^/]){re.escape(user)}(?![^/])", text)
        if _IS_WINDOWS:
            return quoted("%USERNAME%".join(pieces))
        name = '"$USER"' if os.environ.get("USER") == user else '"$(id -un)"'
        return name.join(piece and quoted(piece) for piece in pieces)
    return quoted(text)
