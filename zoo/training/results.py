"""Exports a fitted classifier, measures the file, and writes down what was found."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from zoo.data.samples import Sample
from zoo.data.survey import Survey
from zoo.deploy.contract import METRICS_FILE, MODEL_FILE, RECIPE_FILE, REPORT_FILE
from zoo.deploy.evaluation import score
from zoo.deploy.predictor import Prediction, Predictor
from zoo.errors import ZooError
from zoo.graph.drawing import svg
from zoo.progress import notice, status
from zoo.report.metrics import Answer, Evaluation
from zoo.report.page import run_page
from zoo.report.run import Run
from zoo.report.wording import headline, percent
from zoo.text import counted
from zoo.training.classifier import Classifier
from zoo.training.decision import Decision
from zoo.training.exporting import check_parity, write_onnx
from zoo.training.fitting import Fit, targets_of
from zoo.training.inspection import audit_of
from zoo.training.plan import CROSS_VALIDATION, Plan
from zoo.training.portable import scrubber
from zoo.training.preparation import understood
from zoo.training.recipe import Recipe
from zoo.training.record import write_record
from zoo.training.suspects import Scores, suspect_labels


@dataclass(frozen=True)
class Results:
    classifier: Classifier
    fit: Fit
    plan: Plan
    survey: Survey
    recipe: Recipe

    @cached_property
    def decision(self) -> Decision:
        return Decision(
            self.fit.held_out, self.fit.distance, self.classifier.classes, self.recipe, self.fit.texture
        )

    def write(self, folder: Path, notices: Sequence[str]) -> None:
        """Write the ONNX file, the recipe, the record of its samples, the metrics and the report."""
        classifier, network = self.classifier, self.classifier.network
        status("Exporting to ONNX, and checking the file against PyTorch.")
        write_onnx(folder / MODEL_FILE, classifier, self.decision, self.fit.features)
        predictor = Predictor(folder / MODEL_FILE, "cpu")
        parity = check_parity(predictor, classifier, self.decision, self.plan.fit)

        if len(self.fit.held_out.samples) < 2:
            notice("Too few samples could be held out to calibrate confidence or to learn what is unknown.")
        evaluation, scores = self._measure(predictor)
        suspects = suspect_labels(scores, classifier.classes)
        if suspects.count:
            notice(f"{counted(suspects.count, 'label')} may be wrong. report.html shows them.")
        choices = self._choices(evaluation)
        summary = network.summary()
        grouping = f" Splits and folds had {self.survey.grouping}." if self.survey.grouping else ""
        run = Run(
            name=self.recipe.run_name,
            metadata=classifier.metadata,
            train=self.plan.fit,
            evaluation=evaluation,
            method=self.fit.method + grouping,
            audit=audit_of(self.survey, suspects),
            notices=notices,
            epochs=self.fit.epochs,
            kept_epoch=self.fit.kept_epoch,
            trainable_parameters=summary.trainable_parameters,
            parity=parity,
            recipe=self.recipe.as_toml(folder),
            device=str(self.fit.features.device),
            extras={
                "headline": headline(evaluation),
                "understood": understood(self.survey.dataset),
                **choices,
                **self._table_weights(),
            },
        )
        (folder / RECIPE_FILE).write_text(run.recipe, "utf-8", "backslashreplace")
        dataset = self.survey.dataset
        ids = [sample.id for split in (*dataset.splits.values(), dataset.unlabelled) for sample in split]
        write_record(folder, self.survey, [*self.plan.fit, *self.plan.choose])
        (folder / METRICS_FILE).write_text(json.dumps(scrubber(ids)(run.as_dict())) + "\n")
        page = run_page(
            run,
            predictor=predictor,
            summary=summary.as_dict(),
            diagram=svg(network),
            traits=self.survey.traits,
            preprocess=lambda pictures: classifier.preprocessing(torch.tensor(pictures)).numpy(),
        )
        (folder / REPORT_FILE).write_text(page, "utf-8")

    def _measure(self, predictor: Predictor) -> tuple[Evaluation, list[Scores]]:
        """The headline, and scores for the samples of every split, by which to check their labels."""
        plan, dataset = self.plan, self.survey.dataset
        scored = {*plan.fit, *plan.choose, *plan.measure}
        rest = [s for s in (*dataset.valid, *dataset.test) if s not in scored and s.label in predictor.labels]
        if self.fit.features.device.is_cuda and (plan.measure or rest):
            self.fit.features.release()
            # A GPU that PyTorch can use may be beyond onnxruntime, and a finished training must not fail on it.
            with suppress(ZooError):
                predictor = Predictor(predictor.path, "cuda")
        scores = self._training_scores()
        if plan.measured_on == CROSS_VALIDATION:
            evaluation = self.decision.cross_validated(self.fit.held_out, CROSS_VALIDATION)
            if left_out := len(plan.fit) - evaluation.count:
                notice(f"The accuracy leaves out {counted(left_out, 'sample')} that no fold could measure.")
        else:
            evaluation, measured = self._through_file(predictor, plan.measure, plan.measured_on)
            scores.append(measured)
        scores.append(self._through_file(predictor, rest, "")[1])
        return replace(evaluation, one_scene=self.survey.one_scene), scores

    def _training_scores(self) -> list[Scores]:
        fit, held = self.fit, self.fit.held_out
        scores = [Scores(held.samples, held.targets, self.decision.neutral(held.logits))]
        if fit.start:
            scores.append(Scores.of(fit.start.held_out, self.recipe.training.balanced))
        if fit.fitted_logits is not None:
            targets = targets_of(self.classifier, self.plan.fit)
            scores.append(Scores(self.plan.fit, targets, self.decision.neutral(fit.fitted_logits)))
        return scores

    def _through_file(
        self, predictor: Predictor, samples: Sequence[Sample], split: str
    ) -> tuple[Evaluation, Scores]:
        rows: list[torch.Tensor] = [torch.empty(0, len(predictor.labels))]

        def keep(answer: Answer, prediction: Prediction) -> None:
            if answer.target >= 0:
                rows.append(torch.tensor(prediction.probabilities[None]))

        evaluation = score(predictor, samples, split, keep)
        known = [answer.sample for answer in evaluation.scored]
        logits = torch.cat(rows).clamp(min=1e-30).log() - self.decision.favour
        return evaluation, Scores(known, targets_of(self.classifier, known), logits)

    def _choices(self, evaluation: Evaluation) -> dict[str, Any]:
        decision, points = self.decision, []
        for point in decision.operating_point:
            figures = evaluation.per_class[point["label"]]
            points.append({**point, "measured_recall": figures.recall, "measured_count": figures.support})
            asked = f"A recall of {percent(point['target'])} was asked for {point['label']!r}"
            if figures.recall is None:
                notice(f"{asked}, and none of its samples was there to measure it on.")
            elif figures.recall < point["target"]:
                caught = f"{round(figures.recall * figures.support):,} of {figures.support:,}"
                notice(f"{asked}, but {caught} were caught. More samples of it to learn from would help.")
        return {**self.fit.extras, "temperature": float(decision.temperature), "operating_point": points}

    def _table_weights(self) -> dict[str, Any]:
        """A logistic regression's weights and biases, in the columns' own units."""
        classifier, split = self.classifier, self.fit.features.split
        if not classifier.columns or split.linear is None or self.fit.features.has_weights:
            return {}
        # The slopes are taken among ordinary values, since preprocessing may clip the others.
        rows = next(classifier.preprocessing.read(self.plan.fit[:: 1 + len(self.plan.fit) // 1024], 1024))
        middle = rows.median(0).values.repeat(len(classifier.classes), 1).requires_grad_()
        logits = self.decision.calibrated(split.linear(*self.fit.features.body(middle))).diagonal()
        (slopes,) = torch.autograd.grad(logits.sum(), middle)
        biases = logits.double() - (slopes.double() * middle).sum(1)
        weights = (dict(zip(classifier.columns, row, strict=True)) for row in slopes.tolist())
        return {
            "weights": dict(zip(classifier.classes, weights, strict=True)),
            "biases": dict(zip(classifier.classes, biases.tolist(), strict=True)),
        }
