"""The report: one HTML file that needs nothing else."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from zoo.deploy.contract import Metadata
from zoo.deploy.predictor import Predictor
from zoo.files import whole_file
from zoo.report.metrics import Evaluation
from zoo.report.run import Run
from zoo.report.wording import headline
from zoo.text import printable


def write_run_report(
    path: Path,
    run: Run,
    *,
    predictor: Predictor,
    summary: dict[str, Any],
    diagram: str,
    preprocess: Callable[[NDArray[Any]], NDArray[Any]],
) -> None:
    write_evaluation_report(path, run.evaluation, run.metadata, run.name)


def write_evaluation_report(path: Path, evaluation: Evaluation, metadata: Metadata, name: str) -> None:
    page = f"<!doctype html><meta charset=utf-8><h1>{escape(printable(name))}</h1><p>{headline(evaluation)}"
    with whole_file(path) as partial:
        partial.write_text(page, encoding="utf-8")
