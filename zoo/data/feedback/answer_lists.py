"""The columns of `zoo predict --csv` that let `zoo train` read it back."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from zoo.data.feedback.provenance import LABELLED_BY
from zoo.text import printable, spreadsheet_cell

RELATIVE_PATH, MODEL_ANSWER = "relative_path", "model_answer"
LIST_COLUMNS = (RELATIVE_PATH, LABELLED_BY, MODEL_ANSWER)
"""They come last: the path from the list's folder, the mark, and a copy of the answer, which shows an edit."""
ANSWERED_TASK = "answered_task"
"""In a dataset's `reader`, the task of the model whose answers it holds."""


class AnswerColumn(NamedTuple):
    header: str
    name: str
    """As the model's own data called it."""
    task: str


def answer_columns(header: Sequence[str]) -> list[AnswerColumn]:
    """The columns that hold the answers themselves. Empty for a header that `zoo predict` did not write."""
    names = set(header)
    if not {"path", "error"} <= names:
        return []
    if {"anomalous", "score"} <= names:
        return [AnswerColumn("anomalous", "anomalous", "anomaly")]
    found = (_answer_column(own, names) for own in header)
    return list(filter(None, found)) if "unknown" in names else []


def _answer_column(header: str, names: Set[str]) -> AnswerColumn | None:
    """An answer is known by the columns beside it. Those of one output among several start with its name."""
    output, _, last = header.rpartition(".")
    starts = [f"{output}."] if output else ["", f"{header}."]
    if last == "label" and any(f"{start}confidence" in names for start in starts):
        return AnswerColumn(header, output or header, "classification")
    if last == "labels" and any(
        name.startswith(f"{start}probability_") for start in starts for name in names
    ):
        return AnswerColumn(header, output or header, "multilabel")
    # A number whose name is taken by another column is written as `NAME_value`.
    for name in (header, header.removesuffix("_value")):
        is_taken = name == header and f"{name}_value" in names and f"{name}_value_low" not in names
        if {f"{name}_low", f"{name}.{name}_low"} & names and not is_taken:
            return AnswerColumn(header, name, "regression")
    return None


def answer_text(cells: Iterable[str]) -> str:
    """What `MODEL_ANSWER` holds. It starts with a word, so that a spreadsheet leaves it as it is."""
    return printable(f"was {' | '.join(cells)}").strip()


def is_edited(cells: Sequence[str], model_answer: str) -> bool:
    """A spreadsheet may have written `TRUE` for `true`."""
    return answer_text(cells).casefold() != model_answer.strip().casefold()


def unescaped(cell: str) -> str:
    """Without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if cell == spreadsheet_cell(cell[1:]) != cell[1:] else cell
