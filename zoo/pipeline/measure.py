"""Scores the test samples through the exported file or, if there are none, takes the cross-validated answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from zoo.data.audit.survey import Survey
from zoo.data.feedback.provenance import can_measure, is_unchecked, was_rechecked
from zoo.data.pictures.geometry import Geometry
from zoo.data.splits import CROSS_VALIDATION
from zoo.errors import ZooError
from zoo.fit.methods.working_copy import Trained
from zoo.fit.onnx_file import Exported
from zoo.inputs.pictures import Pictures
from zoo.inputs.rows import Rows
from zoo.pipeline.cached_file import CachedFile
from zoo.pipeline.earlier_model import without_past
from zoo.pipeline.learning_curve import learning_curves
from zoo.preparation.prepare import Data, describe_data
from zoo.progress import notice, notices_so_far
from zoo.runtime.model_file import ModelFile, OutputSource
from zoo.search.search import Outcome
from zoo.tasks.results import Audit, Results
from zoo.tasks.task import Decision
from zoo.text import counted

_SLOPE_ROWS = 1024
_MUCH_SHRUNK = 6


def measure(exported: Exported, found: Outcome, decision: Decision, data: Data) -> Results:
    trained = found.trained
    splits, evidence, survey = trained.candidate.splits, trained.evidence, data.survey
    if len(evidence.held_out.samples) < 2:
        notice("Too few samples could be held out to calibrate the answers or to learn what is unknown.")
    if isinstance(pictures := exported.file.metadata.input, Pictures):
        _give_notice_of_shrinking(survey, pictures.geometry)
    if (unlabelled := data.teaching.unlabelled) and not trained.candidate.recipe.teacher:
        notice(
            f"The model had no teacher, so it made no use of {counted(len(unlabelled), 'unlabelled picture')}."
        )
    used = {*splits.train, *splits.validation, *splits.test}
    others = [
        s for s in (*data.dataset.valid, *data.dataset.test) if s not in used and data.interpreter.covers(s)
    ]
    file = _source(exported, trained, survey) if splits.test or others else exported.file
    evaluation, suspects, figures = decision.assess(
        evidence, file, splits.test, splits.measured_on, others, found.stand_ins
    )
    scored = set(evidence.held_out.samples)
    left_out = sum(can_measure(sample) and sample not in scored for sample in splits.train)
    if splits.measured_on == CROSS_VALIDATION and left_out:
        notice(f"The figures leave out {counted(left_out, 'sample')} that no fold could measure.")
    if data.past.seen:
        evaluation = without_past(evaluation, data)
        figures = decision.figures(evaluation)
    suspects = [each for each in suspects if not (was_rechecked(each.sample) or is_unchecked(each.sample))]
    if suspects:
        notice(f"{counted(len(suspects), 'label')} may be wrong. report.html shows them.")
    evaluation = replace(evaluation, one_scene=survey.one_scene)
    method = trained.description
    if len(found.candidates) > 1 and not splits.test:
        method += f" The headline allows for the choice among {len(found.candidates)} candidates."
    if survey.grouping:
        method += f" Kept within one split or fold: {survey.grouping}."
    return Results(
        name=trained.candidate.recipe.run_name,
        metadata=file.metadata,
        train=trained.samples,
        evaluation=evaluation,
        method=method,
        audit=Audit.of(survey, suspects),
        candidates=found.candidates,
        curves=learning_curves(trained),
        notices=notices_so_far(),
        epochs=trained.epochs,
        kept_epoch=trained.kept_epoch,
        trainable_parameters=trained.network.summary().trainable_parameters,
        parity=exported.parity,
        device=str(trained.device),
        extras={
            "headline": evaluation.headline,
            "summary": evaluation.lines(),
            "understood": describe_data(data.dataset, data.input, data.interpreter),
            **({} if trained.penalty is None else {"l2": trained.penalty}),
            **figures,
            **_column_weights(trained, decision, file.metadata.labels),
        },
    )


def _source(exported: Exported, trained: Trained, survey: Survey) -> OutputSource:
    """The quickest way to the file's answers."""
    if CachedFile.suits(trained):
        return CachedFile(exported, trained, survey.digest)
    if trained.device.is_cuda:
        torch.cuda.empty_cache()
        # A GPU that PyTorch can use may be beyond onnxruntime, and a finished training must not fail on it.
        with suppress(ZooError):
            return ModelFile(exported.content, "cuda")
    return exported.file


def _column_weights(trained: Trained, decision: Decision, labels: Sequence[str]) -> dict[str, Any]:
    """The weights and biases of a linear model of a table, in the columns' own units."""
    body, samples = trained.body, trained.candidate.splits.train
    if not isinstance(table := body.preprocessing.input, Rows) or body.cut.linear is None or body.has_weights:
        return {}
    # The slopes are taken among ordinary values, since preprocessing may clip the others.
    rows = next(body.preprocessing.read(samples[:: 1 + len(samples) // _SLOPE_ROWS], _SLOPE_ROWS))
    middle = rows.median(0).values.repeat(len(labels), 1).requires_grad_()
    outputs = decision.calibrated(body.cut.linear(*body(middle))).diagonal()
    (slopes,) = torch.autograd.grad(outputs.sum(), middle)
    biases = outputs.double() - (slopes.double() * middle).sum(1)
    weights = (dict(zip(table.columns, row, strict=True)) for row in slopes.tolist())
    return {
        "weights": dict(zip(labels, weights, strict=True)),
        "biases": dict(zip(labels, biases.tolist(), strict=True)),
    }


def _give_notice_of_shrinking(survey: Survey, geometry: Geometry) -> None:
    left, top, right, bottom = geometry.edges
    width, height = survey.typical_size
    factor = max(width * (right - left) / geometry.width, height * (bottom - top) / geometry.height)
    if factor >= _MUCH_SHRUNK:
        notice(
            f"Pictures of {width}×{height} are shrunk {factor:.0f} times, to {geometry.width}×{geometry.height}, so a "
            f"detail under {factor:.0f} pixels wide can vanish. If such details matter, try a larger `--size`, or "
            "keep the part that matters, as in `--preprocess region:left=0.25,right=0.75`."
        )
