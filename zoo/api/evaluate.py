"""`zoo.evaluate`: a model's figures on labelled samples. It needs no torch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from zoo.advice.commands import Commands
from zoo.advice.outlook import unseen_in_evaluation
from zoo.advice.situation import Situation
from zoo.advice.steps import advice
from zoo.api.predict import Predictor
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sources.sheets import is_sheet
from zoo.errors import UsageError, ZooError
from zoo.exporting.shared_features import output_source
from zoo.model_folder.contents import ModelFolder
from zoo.outputs import Kind, Output, marked
from zoo.preparation.selection import own_recipe, select
from zoo.progress import collected_notices, shown
from zoo.report.answers import answers_kind, write_answers
from zoo.spreadsheets import has_columns
from zoo.tasks.evaluation import Evaluation

_REPORT = marked("an earlier evaluation's report", "zoograft · evaluation report")


def evaluate(
    model: str | os.PathLike[str] | Predictor,
    data: str | os.PathLike[str],
    *,
    dataset: str | dict[str, Any] | None = None,
    label: str | Sequence[str] | None = None,
    split: str | None = None,
    report: str | os.PathLike[str] | None = None,
    csv: str | os.PathLike[str] | None = None,
    force: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Evaluation[Any]:
    """Score a model on what it has not seen of DATA's `test` split, else of its `valid` split, else of all of it.

    `dataset` names the plugin that reads DATA, with its options, and `label` the column of labels. By default they
    are as in training. `report` is where to write an HTML page, and `csv` where to write every sample's answer.
    """
    with shown(progress), collected_notices() as notices:
        predictor = model if isinstance(model, Predictor) else Predictor(model, device)
        page = Output(Path(report).expanduser(), _REPORT, force) if report else None
        table = (
            Output(Path(csv).expanduser(), answers_kind(predictor.interpreter.evaluation([])), force)
            if csv
            else None
        )
        if page and table and page.path.resolve() == table.path.resolve():
            raise UsageError(f"The report and the answers can't both go to {page.path}.")
        chosen = select(predictor, data, split, dataset=dataset, label=label)
        for output in filter(None, (page, table)):
            output.check(chain([predictor.path], _files(data, chosen.data.dataset)))
        source = output_source(predictor, len(chosen.samples), chosen.data.survey.digest)
        evaluation = predictor.interpreter.evaluate(source, chosen.samples, chosen.split)
        evaluation = replace(
            evaluation,
            skipped=[*skipped_among(chosen.samples, chosen.data.dataset), *evaluation.skipped],
            seen=chosen.seen,
            one_scene=chosen.data.survey.one_scene,
            notices=list(notices),
        )
        if not evaluation.answers:
            raise ZooError(f"None of the samples of {data} can be read: {evaluation.skipped[-1].reason}")
        reading = {"split": split, "dataset": dataset, "label": label}
        evaluation = replace(evaluation, advice=_advice(evaluation, model, predictor, data, reading))
        if table:
            with table.written() as file:
                write_answers(file, evaluation)
        if page:
            _write_report(page, evaluation, predictor, data, chain([csv], _files(data, chosen.data.dataset)))
        return evaluation


def _advice(
    evaluation: Evaluation[Any],
    model: str | os.PathLike[str] | Predictor,
    predictor: Predictor,
    data: str | os.PathLike[str],
    reading: dict[str, Any],
) -> dict[str, Any]:
    folder = ModelFolder.holding(predictor.path)
    commands = Commands(
        predictor.path if isinstance(model, Predictor) else model,
        [os.fspath(data)],
        own_recipe(predictor),
        is_saved=True,
        reading=reading,
    )
    unseen = unseen_in_evaluation(evaluation, has_record=bool(folder and folder.samples.is_file()))
    return advice(Situation(evaluation, unseen, commands, predictor.metadata))


def _write_report(
    page: Output,
    evaluation: Evaluation[Any],
    predictor: Predictor,
    data: str | os.PathLike[str],
    inputs: Iterable[object],
) -> None:
    """A list of findings that is too long for the page goes in a CSV file beside it."""
    from zoo.report.findings import MOST_IN_A_PAGE, Finding, findings, write_findings
    from zoo.report.page import evaluation_page, paths_of

    sources, name = [os.fspath(data)], None
    if len(found := findings(evaluation, paths_of(evaluation, sources))) > MOST_IN_A_PAGE:
        name = f"{page.path.stem}-findings.csv"
        kind = Kind("an earlier list of findings", lambda path: has_columns(path, Finding._fields))
        with Output(page.path.with_name(name), kind, page.force).written(inputs) as file:
            write_findings(file, found)
    with page.written() as file:
        file.write_text(
            evaluation_page(evaluation, predictor.metadata, Path(data).name, sources, name), "utf-8"
        )


def _files(data: str | os.PathLike[str], dataset: Dataset) -> Iterator[object]:
    """All that reading DATA may have opened."""
    yield data
    yield from (sample.source for sample in (*dataset.samples, *dataset.unlabelled))
    yield from filter(is_sheet, Path(data).expanduser().rglob("*"))


def skipped_among(samples: Sequence[Sample], dataset: Dataset) -> list[Skipped]:
    """The files that were skipped, less those that lie in the folders of another split."""
    own = {Path(sample.id).parent for sample in samples}
    others = {Path(sample.id).parent for sample in dataset.samples} - own
    return [item for item in dataset.skipped if Path(item.path).parent not in others]
