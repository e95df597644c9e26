"""Scores an exported file on labelled samples. Nothing here imports torch."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sheets import is_sheet
from zoo.deploy.predictor import Prediction, Predictor
from zoo.deploy.selection import select
from zoo.errors import ZooError
from zoo.outputs import Output, marked
from zoo.progress import bar, collected_notices, notice, shown
from zoo.report.metrics import Answer, Evaluation
from zoo.text import counted, some

_REPORT = marked("an earlier evaluation's report", "zoograft · evaluation report")


def evaluate(
    model: str | os.PathLike[str] | Predictor,
    data: str | os.PathLike[str],
    *,
    dataset: str | dict[str, Any] | None = None,
    label: str | None = None,
    split: str | None = None,
    report: str | os.PathLike[str] | None = None,
    force: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score a model on what it has not seen of DATA's `test` split, else of its `valid` split, else of all of it.

    `dataset` names the plugin that reads DATA, with its options, and `label` the column of labels. By default they
    are as in training. `report` is where to write an HTML page.
    """
    with shown(progress), collected_notices() as notices:
        predictor = model if isinstance(model, Predictor) else Predictor(model, device)
        page = Output(Path(report).expanduser(), _REPORT, force) if report else None
        chosen = select(predictor, data, split, dataset=dataset, label=label)
        if page:
            page.check(chain([predictor.path], _files(data, chosen.survey.dataset)))
        found = score(predictor, chosen.samples, chosen.split)
        found = replace(
            found,
            skipped=[*_skipped_among(chosen.samples, chosen.survey.dataset), *found.skipped],
            seen=chosen.seen,
            one_scene=chosen.survey.one_scene,
            notices=list(notices),
        )
        if not found.answers:
            raise ZooError(f"None of the samples of {data} can be read: {found.skipped[-1].reason}")
        if page:
            from zoo.report.page import evaluation_page

            with page.written() as file:
                file.write_text(evaluation_page(found, predictor.metadata, Path(data).name), "utf-8")
        return found


def _files(data: str | os.PathLike[str], dataset: Dataset) -> Iterator[object]:
    """All that reading DATA may have opened."""
    yield data
    yield from (sample.source for split in (*dataset.splits.values(), dataset.unlabelled) for sample in split)
    yield from filter(is_sheet, Path(data).expanduser().rglob("*"))


def _skipped_among(samples: Sequence[Sample], dataset: Dataset) -> list[Skipped]:
    """The files that were skipped, less those that lie in the folders of another split."""
    own = {Path(sample.id).parent for sample in samples}
    others = {Path(sample.id).parent for split in dataset.splits.values() for sample in split} - own
    return [item for item in dataset.skipped if Path(item.path).parent not in others]


def score(
    predictor: Predictor,
    samples: Sequence[Sample],
    split: str,
    keep: Callable[[Answer, Prediction], object] = lambda _answer, _prediction: None,
) -> Evaluation:
    """Run the file on each sample. Those of a class that the model lacks count as strays.

    `keep` sees each whole prediction, of which an answer holds only a little.
    """
    index = {label: position for position, label in enumerate(predictor.labels)}
    foreign = Counter(s.label for s in samples if s.label is not None and s.label not in index)
    if foreign:
        notice(
            f"The model has no class {some([repr(label) for label in foreign])}: "
            f"{counted(foreign.total(), 'sample')} counted as strays, and left out of the accuracy."
        )
    answers, skipped = [], []
    with bar("Evaluating", len(samples)) as advance:
        for sample, prediction in zip(samples, predictor.stream(samples, top=1), strict=True):
            if isinstance(prediction, Skipped):
                skipped.append(prediction)
            else:
                target = -1 if sample.label is None else index.get(sample.label, -1)
                answers.append(Answer.of(sample, target, prediction.probabilities, prediction.unknown))
                keep(answers[-1], prediction)
            advance(1)
    return Evaluation(predictor.labels, answers, skipped, predictor.provider, split=split)
