"""What `zoo.train` returns."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from zoo.api.predict import Predictor
from zoo.data.remote.models import model_path
from zoo.model_folder.contents import ModelFolder, read_json
from zoo.runtime.model_file import Given
from zoo.tasks.evaluation import Prediction


class Model:
    """A model folder. It can be given wherever a model's path is asked for."""

    def __init__(
        self, folder: str | os.PathLike[str], device: str | None = None, metrics: dict[str, Any] | None = None
    ) -> None:
        """`metrics` spares reading them, from a folder that may be on another machine."""
        parts = ModelFolder(model_path(folder, weights=True))
        self.folder, self.path, self.report = parts.path, parts.onnx, parts.report
        self.metrics: dict[str, Any] = metrics or read_json(parts.metrics)
        self.task: str = self.metrics.get("task", "classification")
        self.score: float | None = (
            self.metrics["score"]["value"] if "score" in self.metrics else self.metrics["accuracy"]
        )
        """The headline figure, whose name is in `metrics["score"]`."""
        self.classes: list[str] = self.metrics["classes"]
        self.accuracy: float | None = self.metrics["accuracy"]
        self.measured_on: str = self.metrics["measured_on"]
        self._device = device

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.path, self._device)

    def predict(self, inputs: Given | Iterable[Given], top: int = 5, **outputs: Any) -> list[Prediction]:
        return self.predictor.predict(inputs, top, **outputs)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Model({str(self.folder)!r}: {self.metrics['headline']})"
