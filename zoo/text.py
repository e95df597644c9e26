"""Users' text, kept as text wherever it is shown."""

import math
import re
from collections.abc import Sequence

# Control characters, direction overrides, and the surrogates that stand for undecodable bytes in file names.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey or that UTF-8 can't encode."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """As `printable`, and a line break in a name can't begin a line of its own."""
    return re.sub("[\n\u2028\u2029]", lambda match: ascii(match[0])[1:-1], printable(text))


def spreadsheet_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """As in "1 picture" and "1,020 pictures"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some(items: Sequence[str], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def percent(share: float) -> str:
    """To one decimal place, or as many more as keep a near miss from reading as 0 or 100%."""
    places = 1
    while 0 < share < 1 and round(100 * share, places) in (0, 100) and places < 6:
        places += 1
    return f"{100 * share:.{places}f}%"


def number(value: float) -> str:
    """To four figures, or to the unit if it is large."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def numbers(*values: float) -> list[str]:
    """As `number`, with as many more figures as tell unequal values apart."""
    texts = list(map(number, values))
    for figures in range(5, 16):
        if len(set(texts)) >= len(set(values)):
            break
        texts = [f"{value:,.{max(figures, len(f'{abs(value):.0f}'))}g}" for value in values]
    return texts


def in_a_hundred(interval: tuple[float, float]) -> str:
    """As in "88 to 95", rounded outwards."""
    low, high = (round(100 * end, 6) for end in interval)
    return f"{math.floor(low)} to {math.ceil(high)}"


def span(interval: tuple[float, float]) -> str:
    """As in "98.5 to 99.6%"."""
    low, high = (percent(round(end, 9)) for end in interval)
    return f"{low.removesuffix('%')} to {high}"
