"""Exports a fitted classifier, measures the file, and writes down what was found."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from zoo.data.survey import Survey
from zoo.deploy.contract import METRICS_FILE, MODEL_FILE, RECIPE_FILE, REPORT_FILE
from zoo.deploy.evaluation import score
from zoo.deploy.predictor import Predictor
from zoo.errors import ZooError
from zoo.graph.drawing import svg
from zoo.progress import notice, status
from zoo.report.metrics import Evaluation
from zoo.report.page import write_run_report
from zoo.report.run import Run
from zoo.report.wording import headline
from zoo.text import counted
from zoo.training.classifier import Classifier
from zoo.training.decision import Decision, suspect_labels
from zoo.training.exporting import check_parity, write_onnx
from zoo.training.fitting import Fit
from zoo.training.inspection import audit_of
from zoo.training.plan import CROSS_VALIDATION, Plan
from zoo.training.recipe import Recipe


@dataclass(frozen=True)
class Results:
    classifier: Classifier
    fit: Fit
    plan: Plan
    survey: Survey
    recipe: Recipe

    @cached_property
    def decision(self) -> Decision:
        return Decision(self.fit.held_out, self.fit.distance, self.classifier.classes, self.recipe)

    def write(self, folder: Path, notices: Sequence[str]) -> None:
        """Write the ONNX file, the recipe, the metrics and the report."""
        classifier, network = self.classifier, self.classifier.network
        status("Exporting to ONNX, and checking the file against PyTorch.")
        write_onnx(folder / MODEL_FILE, classifier, self.decision, self.fit.features)
        predictor = Predictor(folder / MODEL_FILE, "cpu")
        parity = check_parity(predictor, classifier, self.decision, self.plan.fit)

        if len(self.fit.held_out.samples) < 2:
            notice("Too few samples could be held out to calibrate confidence or to learn what is unknown.")
        audited = self.fit.start or self.fit
        suspects = suspect_labels(audited.held_out, audited.distance, classifier.classes, self.recipe)
        if suspects.count:
            notice(f"{counted(suspects.count, 'label')} may be wrong. report.html shows them.")
        evaluation = self._measure(predictor)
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
            recipe=self.recipe.as_toml(),
            device=str(self.fit.features.device),
            extras={"headline": headline(evaluation), **self._choices(), **self._table_weights()},
        )
        (folder / RECIPE_FILE).write_text(run.recipe, "utf-8", "backslashreplace")
        (folder / METRICS_FILE).write_text(json.dumps(run.as_dict()) + "\n")
        write_run_report(
            folder / REPORT_FILE,
            run,
            predictor=predictor,
            summary=summary.as_dict(),
            diagram=svg(network),
            preprocess=lambda pictures: classifier.preprocessing(torch.tensor(pictures)).numpy(),
        )

    def _measure(self, predictor: Predictor) -> Evaluation:
        if self.plan.measured_on != CROSS_VALIDATION:
            if self.fit.features.device.is_cuda:
                self.fit.features.release()
                # A GPU that PyTorch can use may be beyond onnxruntime, and a finished training must not fail on it.
                with suppress(ZooError):
                    return score(Predictor(predictor.path, "cuda"), self.plan.measure, self.plan.measured_on)
            return score(predictor, self.plan.measure, self.plan.measured_on)
        held_out = self.decision.evaluation(self.fit.held_out, CROSS_VALIDATION)
        if left_out := len(self.plan.fit) - held_out.count:
            notice(
                f"The accuracy leaves out {counted(left_out, 'sample')} whose class had no other to learn from."
            )
        return held_out

    def _choices(self) -> dict[str, Any]:
        decision = self.decision
        return {
            **self.fit.extras,
            "temperature": float(decision.temperature),
            "operating_point": decision.operating_point,
        }

    @torch.no_grad()
    def _table_weights(self) -> dict[str, Any]:
        """A logistic regression's weights and biases, in the columns' own units."""
        classifier, split = self.classifier, self.fit.features.split
        if not classifier.columns or split.linear is None or self.fit.features.has_weights:
            return {}
        rows = torch.cat([torch.zeros(1, len(classifier.columns)), torch.eye(len(classifier.columns))])
        logits = split.linear(*self.fit.features.body(rows))
        logits = logits / self.decision.temperature + self.decision.offsets
        weights = (
            dict(zip(classifier.columns, row, strict=True)) for row in (logits[1:] - logits[0]).T.tolist()
        )
        return {
            "weights": dict(zip(classifier.classes, weights, strict=True)),
            "biases": dict(zip(classifier.classes, logits[0].tolist(), strict=True)),
        }
