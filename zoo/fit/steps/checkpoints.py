"""The loop's state between epochs, so that the same command resumes a run that was stopped."""

import math
import pickle
import time
import zipfile
from contextlib import suppress
from typing import Any

import torch

from zoo.cache import checkpoint_file, checkpoint_files
from zoo.files import whole_file
from zoo.progress import notice

_KEPT_SECONDS = 30 * 24 * 3600
_WORK_PER_SAVE = 20
"""A state is saved once the work that it would spare is this many times the last save's cost."""


class Checkpoint:
    def __init__(self, key: str) -> None:
        self._path = checkpoint_file(key)
        self._due = 0.0

    def load(self) -> dict[str, Any] | None:
        """None if there is no state, or if it is damaged."""
        try:
            # A checksum is kept with each tensor, but torch does not test it.
            with zipfile.ZipFile(self._path) as archive:
                if archive.testzip():
                    return None
            return torch.load(self._path, "cpu", weights_only=True)
        except (OSError, RuntimeError, zipfile.BadZipFile, pickle.UnpicklingError):
            return None

    def save(self, state: dict[str, Any], *, now: bool = False) -> None:
        if (start := time.monotonic()) < self._due and (not now or self._due == math.inf):
            return
        try:
            with whole_file(self._path) as partial:
                torch.save(state, partial)
            self._due = start + (time.monotonic() - start) * _WORK_PER_SAVE
        except (OSError, RuntimeError) as error:
            notice(
                f"The run's state can't be saved in {self._path.parent} ({error}), so it could not resume."
            )
            self._due = math.inf

    def discard(self) -> None:
        """Delete this run's states, and those of runs that were abandoned long ago."""
        for path in checkpoint_files():
            with suppress(OSError):
                if (
                    path.stem.startswith(self._path.stem)
                    or time.time() - path.stat().st_mtime > _KEPT_SECONDS
                ):
                    path.unlink()
