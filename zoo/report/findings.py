"""Every mistake, suspect label and unknown answer, as one list."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo.report.paths import Paths
from zoo.spreadsheets import csv_file
from zoo.tasks.evaluation import Evaluation, Suspect

MOST_IN_A_PAGE = 300


class Finding(NamedTuple):
    """Its fields are the columns of the CSV file."""

    path: str
    finding: str
    """mistake, suspect, unknown or missed stray."""
    about: str
    """The output, the tag or the column, where there are several."""
    label: str
    answer: str
    confidence: float | None


def findings(evaluation: Evaluation[Any], paths: Paths, suspects: Sequence[Suspect] = ()) -> list[Finding]:
    """Of each kind, the worst come first."""

    def listed(kind: str, own: Evaluation[Any], answers: Sequence[Any], about: str = "") -> Iterator[Finding]:
        for answer in answers:
            path, label = paths.whole(answer.sample.id), answer.sample.label or ""
            yield Finding(path, kind, about, label, own.answer_text(answer), own.confidence_in(answer))

    scored = {answer.sample for answer in evaluation.scored}
    missed = [answer for answer in evaluation.answers if not (answer.sample in scored or answer.unknown)]
    return [
        *(
            Finding(paths.whole(sample.id), "suspect", about, sample.label or "", suggested, confidence)
            for sample, suggested, confidence, about in suspects
        ),
        *(
            each
            for name, own in evaluation.by_output.items()
            for each in listed("mistake", own, own.mistakes, name)
        ),
        *listed("unknown", evaluation, [answer for answer in evaluation.answers if answer.unknown]),
        *listed("missed stray", evaluation, missed),
    ]


def write_findings(path: Path, found: Sequence[Finding]) -> None:
    with csv_file(path, Finding._fields) as write_row:
        for finding in found:
            write_row({name: cell for name, cell in finding._asdict().items() if cell is not None})
