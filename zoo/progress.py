"""Progress bars and notices. Outside `shown()`, bars are silent and notices are Python warnings."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from zoo.errors import ZooWarning
from zoo.text import one_line

if TYPE_CHECKING:
    from rich.console import Console

_shown = ContextVar("shown", default=False)
_hushed = ContextVar("hushed", default=False)
_collected: ContextVar[list[str]] = ContextVar("collected")
_log = logging.getLogger("zoo")


@contextmanager
def setting[T](variable: ContextVar[T], value: T) -> Iterator[T]:
    """Give a context variable a value for the length of the block."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def shown(enabled: bool = True) -> AbstractContextManager[bool]:
    """Show progress and notices on standard error, or in the notebook, for the length of the block."""
    return setting(_shown, enabled or _shown.get())


def hushed(enabled: bool) -> AbstractContextManager[bool]:
    """Show nothing for the length of the block, even inside `shown()`."""
    return setting(_hushed, enabled)


@cache
def _rich_console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def _console() -> "Console | None":
    return _rich_console() if _shown.get() and not _hushed.get() else None


def collected_notices() -> AbstractContextManager[list[str]]:
    """Gather the notices that are given inside the block in a list."""
    return setting(_collected, [])


def status(text: str) -> None:
    """Tell the user what is going on."""
    _log.info(text)
    if console := _console():
        console.print(one_line(text), soft_wrap=True)


def notice(text: str) -> None:
    """Tell the user something about their data or model. A run says each notice once, and its results keep them."""
    if text in (collected := _collected.get([])):
        return
    collected.append(text)
    status(f"Note: {text}")
    if not (_shown.get() or _hushed.get()):
        warnings.warn(one_line(text), ZooWarning, stacklevel=2)


@contextmanager
def bar(description: str, total: float | None, unit: str = "pictures") -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar, with its rate and time left, by so many units."""
    if total == 0 or not shows_bars():
        yield lambda _count: None
        return
    from rich import progress

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
        console=_console(),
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


@contextmanager
def muted(*names: str) -> Iterator[None]:
    """Silence other libraries' loggers for the length of the block."""
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def notices_so_far() -> list[str]:
    """Those of the innermost `collected_notices` block."""
    return list(_collected.get([]))


def shows_bars() -> bool:
    console = _console()
    return console is not None and (console.is_terminal or console.is_jupyter)
