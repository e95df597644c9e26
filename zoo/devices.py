"""Which device the user asked for."""

import os

from zoo.errors import UsageError

DEVICES = ("auto", "cpu", "cuda")


def requested_device(device: str | None) -> str:
    """The argument, else `ZOO_DEVICE`, else "auto"."""
    name = device or os.environ.get("ZOO_DEVICE", "").strip().lower() or "auto"
    if name not in DEVICES:
        origin = "The device" if device else "ZOO_DEVICE"
        raise UsageError(f"{origin} is {name!r}. It must be one of {', '.join(DEVICES)}.")
    return name
