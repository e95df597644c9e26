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
    from zoo import Prediction, Skipped

_START = ["path", "label", "confidence", "unknown", "error"]


@contextmanager
def answers_file(
    path: Path, ranks: int, inputs: Sequence[str | Path], force: bool
) -> Iterator[Callable[["Prediction | Skipped"], None]]:
    """Yield a function that writes an answer's row. Earlier answers are not replaced by nothing but errors."""
    answered = False
    output = Output(path, Kind("earlier answers", _is_earlier), force)
    # Without the byte-order mark, Excel garbles names that are not ASCII.
    with (
        output.written(_files(inputs)) as partial,
        partial.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(_header(ranks))

        def write_row(answer: "Prediction | Skipped") -> None:
            nonlocal answered
            if isinstance(answer, zoo.Skipped):
                cells = ["", "", "", spreadsheet_cell(answer.reason), *[""] * (2 * ranks - 2)]
            else:
                answered = True
                cells = [
                    cell
                    for label, chance in answer.top
                    for cell in (spreadsheet_cell(label), f"{chance:.6f}")
                ]
                cells[2:2] = [str(answer.unknown).lower(), ""]
            writer.writerow([spreadsheet_cell(answer.path), *cells])

        yield write_row
        if not answered and path.is_file():
            raise ZooError(f"Nothing could be answered, so {path} was left as it is.")


def _header(ranks: int) -> list[str]:
    return _START + [f"{kind}_{rank}" for rank in range(2, ranks + 1) for kind in ("label", "probability")]


def _is_earlier(path: Path) -> bool:
    """Whether a file has our columns, and no others."""
    with suppress(UnicodeDecodeError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        header = next(rows, [])
        return header == _header((len(header) - 3) // 2) and not any(any(row[len(header) :]) for row in rows)
    return False


def _files(inputs: Sequence[str | Path]) -> Iterator[Path]:
    from zoo.data.sources.walking import picture_files

    for path in map(Path, inputs):
        yield from picture_files(path) if path.is_dir() else [path]
