"""`zoo.predict` and `zoo.Predictor`: a model's answers for new samples. They need no torch."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from zoo.data.samples import Skipped
from zoo.data.sources.walking import picture_files
from zoo.errors import UsageError, ZooError
from zoo.exporting.shared_features import shared_outputs
from zoo.inputs.pictures import Pictures
from zoo.progress import status
from zoo.runtime.model_file import Given, ModelFile
from zoo.tasks.catalogue import interpreter_of
from zoo.tasks.evaluation import Prediction


class Predictor(ModelFile):
    """A model folder or an `.onnx` file, loaded on onnxruntime."""

    def __init__(self, model: str | os.PathLike[str], device: str | None = None) -> None:
        super().__init__(model, device)
        self.interpreter = interpreter_of(self.metadata)

    def predict(self, inputs: Given | Iterable[Given], top: int = 5, **outputs: Any) -> list[Prediction]:
        """An answer for each input. An unreadable one raises an error; `stream` goes on instead.

        `outputs` are those of `stream`. They are finished before such an error is raised.
        """
        stream, answers = self.stream(inputs, top, **outputs), []
        for answer in list(stream) if outputs else stream:
            if isinstance(answer, Skipped):
                raise ZooError(f"{answer.path} can't be read: {answer.reason}")
            answers.append(answer)
        return answers

    def stream(
        self,
        inputs: Given | Iterable[Given],
        top: int = 5,
        *,
        csv: str | os.PathLike[str] | None = None,
        sort_into: str | os.PathLike[str] | None = None,
        link: bool = False,
        min_confidence: float = 0.8,
        force: bool = False,
    ) -> Iterator[Prediction | Skipped]:
        """Answers in the inputs' order, in constant memory.

        They are also written to the file `csv`, which appears once the last has been taken. Each picture is copied, or
        with `link` linked, into its class's folder in `sort_into`, or apart if it is unknown or under `min_confidence`.
        """
        if top < 1:
            raise UsageError(f"top must be 1 or more, not {top}.")
        of_pictures = isinstance(self.metadata.input, Pictures)
        given: Any = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        takers: list[Callable[[Prediction | Skipped], None]] = []
        with ExitStack() as files:
            if sort_into:
                from zoo.reviewing.sorting import Sorter

                if not of_pictures:
                    raise UsageError(
                        "Only pictures can be sorted into folders, and the model takes a table's rows."
                    )
                root = Path(sort_into).expanduser()
                sorter = Sorter(root, self.metadata.task, link=link, min_confidence=min_confidence)
                given = sorter.files_of(given if isinstance(given, Iterable) else [given])
                takers.append(sorter.place)
            if csv:
                from zoo.reviewing.answer_file import answer_file

                given = list(given) if isinstance(given, Iterator) else given
                ranks, read = min(top, len(self.labels)), _files([self.path], given)
                file = answer_file(
                    Path(csv).expanduser(),
                    self.interpreter,
                    ranks,
                    read,
                    of_pictures=of_pictures,
                    force=force,
                )
                takers.append(files.enter_context(file))
            for outputs in shared_outputs(self, given):
                answer = (
                    outputs if isinstance(outputs, Skipped) else self.interpreter.prediction(outputs, top)
                )
                for take in takers:
                    take(answer)
                yield answer
        if sort_into:
            status(sorter.summary())


def predict(
    model: str | os.PathLike[str] | Predictor,
    inputs: Given | Iterable[Given],
    top: int = 5,
    *,
    device: str | None = None,
    **outputs: Any,
) -> list[Prediction]:
    """Load a model and answer for each input. `outputs`, such as `csv` and `sort_into`, are `Predictor.stream`'s."""
    return (model if isinstance(model, Predictor) else Predictor(model, device)).predict(
        inputs, top, **outputs
    )


def _files(*inputs: object) -> Iterator[Path]:
    """The files among lists of inputs."""
    for given in (each for own in inputs if isinstance(own, Iterable) for each in own):
        if isinstance(given, str | os.PathLike):
            yield from picture_files(Path(given)) if Path(given).is_dir() else [Path(given)]
