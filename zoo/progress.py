"""Progress bars and notices. Outside `shown()`, bars are silent and notices are Python warnings."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from zoo.errors import ZooWarning
from zoo.text import one_line

if TYPE_CHECKING:
    from rich.console import Console

_shown = ContextVar("shown", default=False)
_hushed = ContextVar("hushed", default=False)
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_log = logging.getLogger("zoo")


@contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    """Show progress and notices on standard error, or in the notebook, for the length of the block."""
    token = _shown.set(enabled or _shown.get())
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def hushed(enabled: bool) -> Iterator[None]:
    """Show nothing for the length of the block, even inside `shown()`."""
    token = _hushed.set(enabled)
    try:
        yield
    finally:
        _hushed.reset(token)


@cache
def _rich_console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def _console() -> "Console | None":
    return _rich_console() if _shown.get() and not _hushed.get() else None


@contextmanager
def collected_notices() -> Iterator[list[str]]:
    """Yield a list that gathers the notices given inside the block."""
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


def status(text: str) -> None:
    """Tell the user what is going on."""
    _log.info(text)
    if console := _console():
        console.print(one_line(text), soft_wrap=True)


def notice(text: str) -> None:
    """Tell the user something about their data or model. Results keep the notices that were given on the way."""
    if (notices := _collected.get()) is not None:
        notices.append(text)
    status(f"Note: {text}")
    if not (_shown.get() or _hushed.get()):
        warnings.warn(one_line(text), ZooWarning, stacklevel=2)


@contextmanager
def bar(description: str, total: float | None, unit: str = "pictures") -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar, with its rate and time left, by so many units."""
    console = _console()
    if console is None or total == 0 or not (console.is_terminal or console.is_jupyter):
        yield lambda _count: None
        return
    from rich import progress

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    with display:
        task = display.add_task(one_line(description), total=total, rate="")

        def advance(count: float) -> None:
            speed = display.tasks[0].speed
            display.update(task, advance=count, rate=f"{speed:,.0f} {unit}/s" if speed else "")

        yield advance
