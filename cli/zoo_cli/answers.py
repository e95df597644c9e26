"""The CSV file of `zoo predict`."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import zoo
from zoo.errors import ZooError
from zoo.outputs import Kind, Output
from zoo.text import spreadsheet_cell

if TYPE_CHECKING:
    from zoo import Prediction, Predictor, Skipped


@contextmanager
def answers_file(
    path: Path, predictor: "Predictor", ranks: int, inputs: Sequence[str | Path], force: bool
) -> Iterator[Callable[["Prediction | Skipped"], None]]:
    """Yield a function that writes an answer's row. Earlier answers are not replaced by nothing but errors."""
    columns = predictor.interpreter.csv_columns
    answered = False
    output = Output(path, Kind("earlier answers", lambda earlier: _is_earlier(earlier, columns)), force)
    # Without the byte-order mark, Excel garbles names that are not ASCII.
    with (
        output.written(_files([predictor.path, *inputs])) as partial,
        partial.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, header := columns(ranks)))

        def write_row(answer: "Prediction | Skipped") -> None:
            nonlocal answered
            cells = {"error": answer.reason} if isinstance(answer, zoo.Skipped) else answer.cells()
            answered |= not isinstance(answer, zoo.Skipped)
            writer.writerow([_cell(answer.path), *(_cell(cells.get(name, "")) for name in header[1:])])

        yield write_row
        if not answered and path.is_file():
            raise ZooError(f"Nothing could be answered, so {path} was left as it is.")


def _cell(value: str | float | bool) -> str:
    if isinstance(value, str):
        return spreadsheet_cell(value)
    return str(value).lower() if isinstance(value, bool) else f"{value:.7g}"


def _is_earlier(path: Path, columns: Callable[[int], list[str]]) -> bool:
    """Whether a file has the model's columns, for some number of ranks, and no others."""
    with suppress(UnicodeDecodeError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        header = next(rows, [])
        is_ours = any(header == list(map(_cell, columns(ranks))) for ranks in range(1, len(header) // 2 + 1))
        return is_ours and not any(any(row[len(header) :]) for row in rows)
    return False


def _files(inputs: Sequence[str | Path]) -> Iterator[Path]:
    from zoo.data.sources.walking import picture_files

    for path in map(Path, inputs):
        yield from picture_files(path) if path.is_dir() else [path]
