"""The tags in a cell, as people and programs write them."""

import re
from collections.abc import Collection

from zoo.data.sources.names import YES, class_name
from zoo.errors import UsageError

BRACKETED = re.compile(r"[\[({](.*)[\])}]", re.DOTALL)
_QUOTED = r"'[^']*'|\"[^\"]*\""
_ENTRY = rf"\s*({_QUOTED})\s*:\s*"
_CHOICES = re.compile(rf"{_ENTRY}\[((?:{_QUOTED}|[\s,])*)\]\s*")
_ANSWER = re.compile(rf"{_ENTRY}(true|false|1|0)\s*(?:,|$)", re.IGNORECASE)
_JOINS = re.compile(r"\s*[;|,]\s*|(?:^| )(?:and|&) ")
_NO_TAG = {"set()", "none", "-", "–"}
_BITS = {"0", "1", "0.", "1.", "0.0", "1.0", "true", "false"}


def tags_by_cell(
    cells: Collection[str], separator: str, *, strict: bool = False
) -> dict[str, frozenset[str]]:
    """Unless `strict`, a tag that only joins others of the column, as `b and c` in `a, b and c`, is parted too."""
    _refuse_vectors(cells)
    tags = {cell: tags_in(cell, separator) for cell in cells}
    known = set[str]().union(*tags.values())
    parts = {
        tag: own for tag in known if not strict and (own := set(_JOINS.split(tag)) - {""}) and own <= known
    }
    return {
        cell: frozenset(part for tag in own for part in parts.get(tag, [tag])) for cell, own in tags.items()
    }


def tags_in(cell: str, separator: str) -> frozenset[str]:
    """Also from a list, a set or a mapping as Python or JSON writes it. A line break always parts tags."""
    text = match[1] if (match := BRACKETED.fullmatch(cell)) else "" if cell.lower() in _NO_TAG else cell
    if match and re.search(_QUOTED, text):
        parts = [quoted[1:-1] for quoted in _quoted_tags(cell, text)]
    else:
        parts = [
            part for line in text.splitlines() for part in (line.split(separator) if separator else [line])
        ]
        parts = [part for part in parts if part != "and" or separator not in (" ", "_")]
    return frozenset(class_name(part) for part in parts if part.strip())


def _quoted_tags(cell: str, text: str) -> list[str]:
    if ":" not in re.sub(_QUOTED, "", text):
        return re.findall(_QUOTED, text)
    if choices := _CHOICES.fullmatch(text):
        return re.findall(_QUOTED, choices[2])
    if not _ANSWER.sub("", text):
        return [tag for tag, answer in _ANSWER.findall(text) if answer.lower() in YES]
    raise UsageError(
        f"The label {cell[:80]!r} holds more than tags. Write only their names, as in `rust;scab`."
    )


def _refuse_vectors(cells: Collection[str]) -> None:
    rows = {cell: re.findall(r"[^\s\[\](){};|,]+", cell.lower()) for cell in cells if cell}
    lengths = set(map(len, rows.values()))
    if len(lengths) == 1 and min(lengths) > 1 and all(map(_BITS.issuperset, rows.values())):
        raise UsageError(
            f"Labels such as {min(rows)!r} have a yes or no for each tag, but do not name the tags. Give each "
            "tag a column of its own, or write their names, as in `rust;scab`."
        )
