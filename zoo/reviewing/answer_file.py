"""The CSV file of `zoo predict`, which `zoo train` reads back."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from zoo.data.feedback.answer_lists import (
    LIST_COLUMNS,
    MODEL_ANSWER,
    RELATIVE_PATH,
    answer_columns,
    answer_text,
    is_edited,
    unescaped,
)
from zoo.data.feedback.provenance import LABELLED_BY, MODEL
from zoo.data.samples import Skipped
from zoo.errors import ZooError
from zoo.outputs import Kind, Output
from zoo.spreadsheets import Cell, csv_file, has_columns
from zoo.tasks.evaluation import Prediction
from zoo.tasks.interpreter import Interpreter


@contextmanager
def answer_file(
    path: Path,
    interpreter: Interpreter,
    ranks: int,
    inputs: Iterable[object],
    *,
    of_pictures: bool,
    force: bool,
) -> Iterator[Callable[[Prediction | Skipped], None]]:
    """Yield a function that writes an answer's row. Earlier answers are not replaced by nothing but errors."""
    header = [*interpreter.csv_columns(ranks), *(LIST_COLUMNS if of_pictures else ())]
    labels, answered = [column.header for column in answer_columns(header)], False
    # The system follows a link before it goes up from it.
    home = Path.cwd() if path.exists() and not path.is_file() else path.absolute().parent.resolve()
    way_to = cache(partial(_way, home))
    kind = Kind("earlier answers, with no label changed or checked", partial(_is_earlier, interpreter))
    with Output(path, kind, force).written(inputs) as file, csv_file(file, header) as write:

        def write_row(answer: Prediction | Skipped) -> None:
            nonlocal answered
            answered |= isinstance(answer, Prediction)
            cells: dict[str, Cell] = (
                {"error": answer.reason} if isinstance(answer, Skipped) else answer.cells()
            )
            folder, name = os.path.split(answer.path)
            listed = {
                RELATIVE_PATH: f"{way_to(folder)}/{name}",
                LABELLED_BY: MODEL,
                MODEL_ANSWER: answer_text(_text(cells.get(own, "")) for own in labels),
            }
            write({**listed, **cells, "path": answer.path})

        yield write_row
        if not answered and path.is_file():
            raise ZooError(f"Nothing could be answered, so {path} was left as it is.")


def _way(home: Path, folder: str) -> str:
    """It starts with a dot or a drive, so that no spreadsheet takes it for a formula."""
    with suppress(ValueError):  # Windows has no path from one drive to another
        way = Path(os.path.relpath(Path(folder).resolve(), home)).as_posix()
        return way if way.startswith(".") else f"./{way}"
    return Path(folder).resolve().as_posix()


def _is_earlier(interpreter: Interpreter, path: Path) -> bool:
    """Whether a file has the model's columns, for some number of ranks, and holds none of a person's work."""
    with suppress(UnicodeDecodeError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, restval="")
        found = rows.fieldnames or ()
        headers = [interpreter.csv_columns(ranks) for ranks in range(1, len(found) // 2 + 1)]
        if not has_columns(path, *headers, *([*own, *LIST_COLUMNS] for own in headers)):
            return False
        labels = [column.header for column in answer_columns(found)]
        return MODEL_ANSWER not in found or not any(
            row[LABELLED_BY] != MODEL or is_edited([unescaped(row[own]) for own in labels], row[MODEL_ANSWER])
            for row in rows
        )
    return False


def _text(cell: Cell) -> str:
    """As the cell is written, but for its case and any apostrophe."""
    return f"{cell:.7g}" if isinstance(cell, float) else str(cell)
