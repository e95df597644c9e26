"""A length of time, as people type it."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator

_UNITS = {"s": 1, "m": 60, "h": 3600}
_PART = r"(\d+(?:\.\d+)?|\.\d+)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?)\s*"


def _read(value: Any) -> Any:
    """A bare number is refused, since 10 is as likely to mean minutes as seconds."""
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}s"
    if not re.fullmatch(f"(?:{_PART})+", text := str(value).strip().lower()) or not seconds_in(text):
        raise ValueError(f"{value!r} is not a length of time. Give one with its unit, as in 90s, 15m or 2h")
    return text


def seconds_in(text: str) -> float:
    return sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, text))


type Duration = Annotated[str, BeforeValidator(_read)]
