"""Lets a command finish its files after the program that reads its output, such as `head`, has gone."""

import io
import sys
from typing import Any


class _Pipe(io.FileIO):
    broken = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            self.broken = True
            return len(data)


def outlive_readers() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and stream is getattr(sys, f"__{name}__") and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True))


def reader_is_gone() -> bool:
    """Whether nobody reads standard output any more."""
    return getattr(getattr(getattr(sys.stdout, "buffer", None), "raw", None), "broken", False)
