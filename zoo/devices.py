"""Which device the user asked for, and whether there is a GPU."""

import ctypes
import os
import sys
from contextlib import suppress

from zoo.errors import UsageError

DEVICES = ("auto", "cpu", "cuda", "mps")


def requested_device(device: str | None) -> str:
    """The argument, else `ZOO_DEVICE`, else "auto"."""
    name = device or os.environ.get("ZOO_DEVICE", "").strip().lower() or "auto"
    if name not in DEVICES:
        origin = "The device" if device else "ZOO_DEVICE"
        raise UsageError(f"{origin} is {name!r}. It must be one of {', '.join(DEVICES)}.")
    return name


def has_gpu() -> bool:
    """Ask NVIDIA's driver, which takes far less time than a session that fails."""
    with suppress(OSError):
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) == 0
    return False
