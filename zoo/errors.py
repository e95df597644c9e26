"""Errors that a user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class ZooError(Exception):
    """Something failed. The message says what is wrong and what to do."""


class UsageError(ZooError):
    """The request itself is wrong: a missing path, an unknown name, a value out of range."""


class NoColumns(UsageError):
    """A label column was named for data that has no columns."""


class ZooWarning(UserWarning):
    """A notice about the data or the model, for a caller who is not shown progress."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest names; empty if none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=3, cutoff=0.5)
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
