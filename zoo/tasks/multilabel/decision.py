"""From a network's outputs to each tag's calibrated probability, and whether it reaches that tag's threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.tasks.classification.suspects import find_suspects
from zoo.tasks.evaluation import Evaluation, Suspect
from zoo.tasks.evidence import Evidence
from zoo.tasks.multilabel.calibration import f1_thresholds, fit_platt
from zoo.tasks.multilabel.metrics import TagAnswer, TagEvaluation
from zoo.tasks.recalls import check_held_out, least_to_catch, with_measured_recall
from zoo.tasks.task import Decision, Task
from zoo.tasks.unknown.gate import Unknown


class TagDecision(Decision):
    output_names = ("probabilities", "present", "unknown")
    slopes: Tensor
    intercepts: Tensor
    thresholds: Tensor

    def __init__(self, task: Task, evidence: Evidence, base: Tensor) -> None:
        """`base` is each tag's log odds among the training samples."""
        super().__init__(task)
        self._tags, self._wanted = task.interpreter.labels, task.recipe.min_recall
        _, targets, outputs = evidence.held_out
        self.unknown = Unknown(evidence, task.recipe.unknown_share)
        for name, values in zip(("slopes", "intercepts"), fit_platt(outputs, targets, base), strict=True):
            self.register_buffer(name, values)
        for tag, recall in self._wanted.items():
            check_held_out(tag, recall, int(targets[:, self._tags.index(tag)].sum()))
        self.register_buffer("thresholds", self._thresholds(self.calibrated(outputs).sigmoid(), targets))

    def forward(
        self, outputs: Tensor, embedding: Tensor, inputs: Tensor, midway: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        probabilities = self.calibrated(outputs).sigmoid()
        return (
            probabilities,
            probabilities > self.thresholds,
            self.unknown(outputs, embedding, inputs, midway),
        )

    def calibrated(self, outputs: Tensor) -> Tensor:
        return outputs * self.slopes + self.intercepts

    def held_out(self, evidence: Evidence) -> TagEvaluation:
        samples, targets, outputs = evidence.held_out
        probabilities = self.calibrated(outputs).sigmoid()
        present = torch.zeros_like(targets, dtype=torch.bool)
        for own in evidence.fold_masks():
            present[own] = probabilities[own] > self._thresholds(probabilities[~own], targets[~own])
        columns = (
            targets.bool().numpy(),
            probabilities.numpy(),
            present.numpy(),
            self.unknown.held_out(evidence),
        )
        return TagEvaluation(self._tags, list(map(TagAnswer, samples, *columns)))

    def suspects(self, evidence: Evidence, tested: Sequence[TagAnswer] = ()) -> list[Suspect]:
        """Each tag is judged as a choice between two classes."""
        known, suspects = TagEvaluation(self._tags, self._unseen_answers(evidence, tested)), []
        logits = torch.from_numpy(known.probabilities).logit(1e-7)
        for column, tag in enumerate(self._tags):
            pairs = torch.stack([torch.zeros(known.count), logits[:, column]], 1)
            for index in find_suspects(pairs, torch.from_numpy(known.truth[:, column]).long()).tolist():
                answer = known.answers[index]
                corrected = answer.truth ^ (np.arange(len(self._tags)) == column)
                confidence = float(abs(answer.probabilities[column] - answer.truth[column]))
                suspects.append(Suspect(answer.sample, known.tags_text(corrected), confidence, tag))
        return sorted(suspects, key=lambda suspect: -(suspect.confidence or 0))

    def figures(self, evaluation: Evaluation[Any]) -> dict[str, Any]:
        assert isinstance(evaluation, TagEvaluation)
        measured = evaluation.per_label
        points = [
            with_measured_recall(
                {"label": tag, "target": recall}, measured[tag].recall, measured[tag].support
            )
            for tag, recall in self._wanted.items()
        ]
        return {
            "thresholds": dict(zip(self._tags, self.thresholds.tolist(), strict=True)),
            "operating_point": points,
        }

    def _thresholds(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        thresholds = f1_thresholds(probabilities)
        for tag, recall in self._wanted.items():
            column = self._tags.index(tag)
            if len(own := probabilities[targets[:, column] > 0, column]):
                thresholds[column] = thresholds[column].minimum(0.99 * least_to_catch(own, recall))
        return thresholds
