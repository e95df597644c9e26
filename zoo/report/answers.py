"""The CSV file of `zoo evaluate`: every sample's label and answer."""

from pathlib import Path
from typing import Any

from zoo.outputs import Kind
from zoo.spreadsheets import csv_file, has_columns
from zoo.tasks.evaluation import Evaluation


def answers_kind(evaluation: Evaluation[Any]) -> Kind:
    return Kind("an earlier evaluation's answers", lambda path: has_columns(path, _header(evaluation)))


def write_answers(path: Path, evaluation: Evaluation[Any]) -> None:
    """Paths are spelt as the data was given, as `zoo predict` has them. Files that could not be scored come last."""
    columns = evaluation.columns
    with csv_file(path, _header(evaluation)) as write_row:
        for answer in evaluation.answers:
            cells = dict(zip(columns, evaluation.cells(answer), strict=True))
            write_row({"path": answer.sample.id, **cells, "unknown": bool(answer.unknown)})
        for item in evaluation.skipped:
            write_row({"path": item.path, "error": item.reason})


def _header(evaluation: Evaluation[Any]) -> list[str]:
    return ["path", *evaluation.columns, *([] if evaluation.task == "anomaly" else ["unknown"]), "error"]
