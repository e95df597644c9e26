"""Scores an exported file on labelled samples. Nothing here imports torch."""

import os
import tomllib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.data.samples import Dataset, Sample, Skipped
from zoo.deploy.contract import RECIPE_FILE
from zoo.deploy.predictor import Predictor
from zoo.errors import UsageError, ZooError
from zoo.options import Choice
from zoo.progress import bar, notice, shown
from zoo.registry import registry
from zoo.report.metrics import Answer, Evaluation
from zoo.text import counted, some


def evaluate(
    model: str | os.PathLike[str] | Predictor,
    data: str | os.PathLike[str],
    *,
    dataset: str | dict[str, Any] | None = None,
    split: str | None = None,
    report: str | os.PathLike[str] | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score a model on DATA's `test` split, else on its `valid` split, else on all of it.

    `dataset` names the plugin that reads DATA, with its options. `report` is where to write an HTML page.
    """
    with shown(progress):
        predictor = model if isinstance(model, Predictor) else Predictor(model, device)
        read = registry().dataset(data, Choice.parse(dataset, "dataset") if dataset else None)
        name = split or next((name for name in ("test", "valid") if read.splits[name]), "train")
        samples = read.splits.get(name)
        if not samples:
            raise UsageError(
                f"{data} has no labelled {name!r} samples. Use `zoo predict` for unlabelled ones."
            )
        labels = {sample.label for sample in samples if sample.label is not None}
        if labels and labels.isdisjoint(predictor.labels):
            raise UsageError(
                f"None of the classes of {data} ({some(sorted(labels))}) is one of the model's "
                f"({some(predictor.labels)}). Classes are matched by name."
            )
        if name == "train" and _was_trained_on(predictor, data):
            notice(
                "The model was trained on these samples, so this flatters it. report.html has its true accuracy."
            )
        whole = not (read.valid or read.test)
        found = score(predictor, in_models_terms(samples, read, predictor), "all" if whole else name)
        found = replace(found, skipped=[*_skipped_among(samples, read), *found.skipped])
        if not found.answers:
            raise ZooError(f"None of the samples of {data} can be read: {found.skipped[-1].reason}")
        if report:
            from zoo.report.page import write_evaluation_report

            write_evaluation_report(Path(report), found, predictor.metadata, Path(data).name)
        return found


def _was_trained_on(predictor: Predictor, data: str | os.PathLike[str]) -> bool:
    """Whether DATA is what the recipe beside the file names, or that folder's `train`."""
    with suppress(OSError, ValueError, KeyError):
        own = Path(tomllib.loads(predictor.path.with_name(RECIPE_FILE).read_text("utf-8"))["data"])
        return Path(data).expanduser().resolve() in (own.resolve(), own.resolve() / "train")
    return False


def _skipped_among(samples: Sequence[Sample], dataset: Dataset) -> list[Skipped]:
    """The files that the reader skipped, less those that lie in the folders of another split."""
    own = {Path(sample.id).parent for sample in samples}
    others = {Path(sample.id).parent for split in dataset.splits.values() for sample in split} - own
    return [item for item in dataset.skipped if Path(item.path).parent not in others]


def in_models_terms(samples: Sequence[Sample], dataset: Dataset, predictor: Predictor) -> Sequence[Sample]:
    """Check that the samples are of the model's kind, and put a table's columns in the model's order."""
    columns = predictor.metadata.columns
    if bool(columns) != bool(dataset.columns):
        wanted, given = ("a table", "pictures") if columns else ("pictures", "a table")
        raise UsageError(f"The model takes {wanted}, and the data is {given}.")
    if missing := [name for name in columns if name not in dataset.columns]:
        raise UsageError(f"The table lacks columns that the model needs: {some(missing)}.")
    order = [dataset.columns.index(name) for name in columns]
    return [replace(sample, source=sample.source[order]) for sample in samples] if columns else samples  # type: ignore[index]


def score(predictor: Predictor, samples: Sequence[Sample], split: str) -> Evaluation:
    """Run the file on each sample. Those of a class that the model lacks count as strays."""
    index = {label: position for position, label in enumerate(predictor.labels)}
    foreign = Counter(s.label for s in samples if s.label is not None and s.label not in index)
    if foreign:
        notice(
            f"The model has no class {some([repr(label) for label in foreign])}: "
            f"{counted(foreign.total(), 'sample')} counted as strays, and left out of the accuracy."
        )
    answers, skipped = [], []
    with bar("Evaluating", len(samples)) as advance:
        for sample, answer in zip(samples, predictor.stream(samples, top=1), strict=True):
            if isinstance(answer, Skipped):
                skipped.append(answer)
            else:
                target = -1 if sample.label is None else index.get(sample.label, -1)
                answers.append(Answer.of(sample, target, answer.probabilities, answer.unknown))
            advance(1)
    return Evaluation(predictor.labels, answers, skipped, predictor.provider, split=split)
