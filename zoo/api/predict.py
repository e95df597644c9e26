"""`zoo.Predictor`: a model's answers for new samples. It needs no torch."""

import os
from collections.abc import Iterable, Iterator

from zoo.data.samples import Skipped
from zoo.errors import UsageError, ZooError
from zoo.runtime.model_file import Given, ModelFile
from zoo.tasks.catalogue import interpreter_of
from zoo.tasks.evaluation import Prediction


class Predictor(ModelFile):
    """A model folder or an `.onnx` file, loaded on onnxruntime."""

    def __init__(self, model: str | os.PathLike[str], device: str | None = None) -> None:
        super().__init__(model, device)
        self.interpreter = interpreter_of(self.metadata)

    def predict(self, inputs: Given | Iterable[Given], top: int = 5) -> list[Prediction]:
        """An answer for each input. An unreadable one raises an error; `stream` goes on instead."""
        answers = []
        for answer in self.stream(inputs, top):
            if isinstance(answer, Skipped):
                raise ZooError(f"{answer.path} can't be read: {answer.reason}")
            answers.append(answer)
        return answers

    def stream(self, inputs: Given | Iterable[Given], top: int = 5) -> Iterator[Prediction | Skipped]:
        """Answers in the inputs' order, in constant memory."""
        if top < 1:
            raise UsageError(f"top must be 1 or more, not {top}.")
        for outputs in self.outputs(inputs):
            yield outputs if isinstance(outputs, Skipped) else self.interpreter.prediction(outputs, top)
