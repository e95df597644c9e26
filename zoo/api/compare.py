"""`zoo.compare`: which of several models is better on the same samples. It needs no torch."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from zoo.api.evaluate import skipped_among
from zoo.api.predict import Predictor
from zoo.data.samples import Sample, Skipped
from zoo.errors import UsageError, ZooError
from zoo.exporting.shared_features import output_source
from zoo.preparation.joint_selection import JointSelection, select_jointly
from zoo.progress import collected_notices, notice, shown
from zoo.tasks.evaluation import Evaluation
from zoo.tasks.ranking import Contender, LeftOut, Ranking, disagreements, standings
from zoo.text import some


def compare(
    models: Iterable[str | os.PathLike[str] | Predictor],
    data: str | os.PathLike[str],
    *,
    dataset: str | dict[str, Any] | None = None,
    label: str | Sequence[str] | None = None,
    group: str | None = None,
    split: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Ranking:
    """Score two or more models on the samples of DATA that none has seen, and test whether one is the best.

    DATA is read as `evaluate` reads it. `group` names the samples that belong together, as it does in training.
    """
    given = [models] if isinstance(models, str | os.PathLike | Predictor) else list(models)
    if len(given) < 2:
        raise UsageError("Give two or more models to compare. `zoo evaluate` measures a single one.")
    with shown(progress), collected_notices() as notices:
        names = [os.fspath(model.path if isinstance(model, Predictor) else model) for model in given]
        predictors = [model if isinstance(model, Predictor) else Predictor(model, device) for model in given]
        _check_alike(predictors, names)
        chosen = select_jointly(predictors, names, data, split, dataset=dataset, label=label, group=group)
        evaluations = [
            predictor.interpreter.evaluate(
                output_source(predictor, len(own), read.survey.digest), own, chosen.split
            )
            for predictor, read, own in zip(
                predictors, chosen.data, zip(*chosen.samples, strict=True), strict=True
            )
        ]
        skipped = _skipped(names, chosen, evaluations)
        answered = {answer.sample for evaluation in evaluations for answer in evaluation.answers}
        if not (scored := [versions for versions in chosen.samples if answered.issuperset(versions)]):
            raise ZooError(f"No sample of {data} can be read by all of the models: {skipped[-1].reason}")
        contenders = list(map(_contender, names, predictors, evaluations, zip(*scored, strict=True)))
        samples = [versions[0] for versions in scored]
        _notice_doubts(contenders, chosen)
        return Ranking(
            task=predictors[0].metadata.task,
            models=standings(contenders, samples),
            disagreements=disagreements(contenders, samples),
            count=len(samples),
            groups=len({sample.group for sample in samples}),
            split=chosen.split,
            left_out=LeftOut(chosen.seen, chosen.unknown_label, len(skipped)),
            skipped=skipped,
            notices=list(dict.fromkeys(notices)),
            noun=predictors[0].metadata.input.noun,
        )


def _check_alike(predictors: Sequence[Predictor], names: Sequence[str]) -> None:
    kinds = [f"{each.metadata.task} of {each.metadata.input.noun}s" for each in predictors]
    for name, kind in zip(names, kinds, strict=True):
        if kind != kinds[0]:
            raise UsageError(
                f"{names[0]} is for {kinds[0]}, and {name} for {kind}. No data suits both, so they can't be compared."
            )


def _contender(
    name: str, predictor: Predictor, evaluation: Evaluation[Any], samples: Sequence[Sample]
) -> Contender:
    """A model's results on `samples` alone, which lack any that another model could not read."""
    kept = set(samples)
    evaluation = replace(
        evaluation, answers=[answer for answer in evaluation.answers if answer.sample in kept]
    )
    marks = evaluation.marks()
    megabytes = predictor.path.stat().st_size / 1e6
    return Contender(name, megabytes, evaluation.score, evaluation.interval, [marks[s] for s in samples])


def _skipped(
    names: Sequence[str], chosen: JointSelection, evaluations: Sequence[Evaluation[Any]]
) -> list[Skipped]:
    """Each unreadable file once. Its reason names the models that can't read it, unless none can."""
    samples = [versions[0] for versions in chosen.samples]
    reasons = defaultdict[str, dict[str, str]](dict)
    for name, data, evaluation in zip(names, chosen.data, evaluations, strict=True):
        for item in (*skipped_among(samples, data.dataset), *evaluation.skipped):
            reasons[item.path][name] = item.reason
    skipped = []
    for path, by_model in reasons.items():
        whose = "" if by_model.keys() == set(names) else f" (for {some(list(by_model))})"
        skipped.append(Skipped(path, next(iter(by_model.values())) + whose))
    return skipped


def _notice_doubts(contenders: Sequence[Contender], chosen: JointSelection) -> None:
    for first, second in combinations(contenders, 2):
        if first.marks == second.marks and first.megabytes == second.megabytes and len(contenders) > 2:
            notice(
                f"{first.model} and {second.model} have the same size and the same answers, so neither can be "
                "called the best. If they are one model, give it once."
            )
    if one_scene := sorted({label for data in chosen.data for label in data.survey.one_scene}):
        notice(
            f"Nearly all pictures of {some(one_scene)} show one scene, so other scenes may give another order."
        )
