"""What `zoo.train` returns."""

import json
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from zoo.deploy.contract import METRICS_FILE, MODEL_FILE, REPORT_FILE
from zoo.deploy.predictor import Input, Prediction, Predictor


class Model:
    """A model folder. It can be given wherever a model's path is asked for."""

    def __init__(
        self, folder: str | os.PathLike[str], device: str | None = None, metrics: dict[str, Any] | None = None
    ) -> None:
        """`metrics` spares reading them, from a folder that may be on another machine."""
        self.folder = Path(folder)
        self.path = self.folder / MODEL_FILE
        self.report = self.folder / REPORT_FILE
        self.metrics: dict[str, Any] = metrics or json.loads((self.folder / METRICS_FILE).read_bytes())
        self.classes: list[str] = self.metrics["classes"]
        self.accuracy: float | None = self.metrics["accuracy"]
        self.measured_on: str = self.metrics["measured_on"]
        self._device = device

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.path, self._device)

    def predict(self, inputs: Input | Iterable[Input], top: int = 5) -> list[Prediction]:
        return self.predictor.predict(inputs, top)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Model({str(self.folder)!r}: {self.metrics['headline']})"
