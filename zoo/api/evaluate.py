"""`zoo.evaluate`: a model's figures on labelled samples. It needs no torch."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from zoo.api.predict import Predictor
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sources.sheets import is_sheet
from zoo.errors import ZooError
from zoo.exporting.shared_features import output_source
from zoo.outputs import Output, marked
from zoo.preparation.selection import select
from zoo.progress import collected_notices, shown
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
    force: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Evaluation[Any]:
    """Score a model on what it has not seen of DATA's `test` split, else of its `valid` split, else of all of it.

    `dataset` names the plugin that reads DATA, with its options, and `label` the column of labels. By default they
    are as in training. `report` is where to write an HTML page.
    """
    with shown(progress), collected_notices() as notices:
        predictor = model if isinstance(model, Predictor) else Predictor(model, device)
        page = Output(Path(report).expanduser(), _REPORT, force) if report else None
        chosen = select(predictor, data, split, dataset=dataset, label=label)
        if page:
            page.check(chain([predictor.path], _files(data, chosen.data.dataset)))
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
        if page:
            from zoo.report.page import evaluation_page

            with page.written() as file:
                file.write_text(evaluation_page(evaluation, predictor.metadata, Path(data).name), "utf-8")
        return evaluation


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
