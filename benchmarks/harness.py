"""Runs whole processes, one at a time, and measures them."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ZOO = str(Path(sys.executable).with_name("zoo"))


@dataclass(frozen=True)
class Result:
    seconds: float
    processor_seconds: float
    peak_megabytes: float
    output: str

    @property
    def last_json(self) -> Any:
        return json.loads(self.output.splitlines()[-1])

    @property
    def json_lines(self) -> list[Any]:
        return list(map(json.loads, self.output.splitlines()))


def measure(*command: object, cache: Path | None = None) -> Result:
    """Run a command. Unless `cache` is given, its feature cache starts empty."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as output:
        environment = {**os.environ, "ZOO_CACHE": str(cache or empty)}
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit(f"{command} failed")
        output.seek(0)
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Result(seconds, usage.ru_utime + usage.ru_stime, megabytes, output.read())


def peer(name: str) -> list[object]:
    return [sys.executable, Path(__file__).with_name("peers") / f"{name}.py"]


def spread(values: Sequence[float], places: int = 1) -> str:
    """The median, with the range if there are several values."""
    middle = f"{statistics.median(values):.{places}f}"
    return f"{middle} ({min(values):.{places}f} to {max(values):.{places}f})" if len(values) > 1 else middle
