"""From logits to what the model says: calibrated probabilities, an operating point and "unknown"."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.data.samples import Sample
from zoo.runtime.model_file import OutputSource
from zoo.tasks.classification.calibration import calibrated_scores, neutral_calibration
from zoo.tasks.classification.metrics import ClassAnswer, ClassEvaluation
from zoo.tasks.classification.operating_point import offset_costs, recall_offsets
from zoo.tasks.classification.suspects import suspect_labels
from zoo.tasks.evaluation import Evaluation, Suspect
from zoo.tasks.evidence import Evidence, Scores
from zoo.tasks.interpreter import Values
from zoo.tasks.recalls import check_held_out, with_measured_recall
from zoo.tasks.task import Decision, Findings, Task
from zoo.tasks.unknown.gate import Unknown


class ClassDecision(Decision):
    output_names = ("probabilities", "unknown")
    temperature: Tensor
    offsets: Tensor

    def __init__(self, task: Task, evidence: Evidence) -> None:
        super().__init__(task)
        self._classes, self._wanted = task.interpreter.labels, task.recipe.min_recall
        self._balanced, (_, targets, logits) = task.recipe.training.balanced, evidence.held_out
        self.unknown = Unknown(evidence, task.recipe.unknown_share, by_class=True)
        temperature, lift = neutral_calibration(evidence.held_out, evidence.train_targets, self._balanced)
        neutral = logits / temperature + lift
        for label, recall in self._wanted.items():
            check_held_out(label, recall, int((targets == self._classes.index(label)).sum()))
        self._favour = recall_offsets(neutral, targets, self._classes, self._wanted)
        self.operating_point = offset_costs(neutral, self._favour, targets, self._classes, self._wanted)
        self.register_buffer("temperature", torch.tensor(temperature))
        self.register_buffer("offsets", lift + self._favour)

    def forward(
        self, outputs: Tensor, embedding: Tensor, inputs: Tensor, midway: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        return self.calibrated(outputs).softmax(1), self.unknown(outputs, embedding, inputs, midway)

    def calibrated(self, outputs: Tensor) -> Tensor:
        return outputs / self.temperature + self.offsets

    def held_out(self, evidence: Evidence) -> ClassEvaluation:
        samples, targets, neutral = self._neutral(evidence.held_out)
        logits = neutral.clone()
        for own in evidence.fold_masks():
            logits[own] += recall_offsets(neutral[~own], targets[~own], self._classes, self._wanted)
        probabilities = (row for part in logits.split(4096) for row in part.softmax(1).numpy())
        rows = zip(samples, targets.tolist(), probabilities, self.unknown.held_out(evidence), strict=True)
        return ClassEvaluation(self._classes, [ClassAnswer.of(*row) for row in rows])

    def suspects(self, evidence: Evidence, tested: Sequence[Any] = ()) -> list[Suspect]:
        """An answer keeps too little to be judged, so `assess` takes the file's probabilities in place of `tested`."""
        return suspect_labels(self._own_scores(evidence), self._classes)

    def figures(self, evaluation: Evaluation[Any]) -> dict[str, Any]:
        assert isinstance(evaluation, ClassEvaluation)
        measured = (evaluation.per_class[cost["label"]] for cost in self.operating_point)
        points = [
            with_measured_recall(cost, own.recall, own.support)
            for cost, own in zip(self.operating_point, measured, strict=True)
        ]
        return {"temperature": float(self.temperature), "operating_point": points}

    def assess(
        self,
        evidence: Evidence,
        file: OutputSource,
        test: Sequence[Sample],
        split: str,
        others: Sequence[Sample],
        stand_ins: Mapping[Sample, Any],
    ) -> Findings:
        (tested, scores), (_, checked) = (self._through_file(file, own, split) for own in (test, others))
        evaluation = tested if test else self._with_stand_ins(evidence, stand_ins, tested)
        suspects = suspect_labels([*self._own_scores(evidence), scores, checked], self._classes)
        return Findings(evaluation, suspects, self.figures(evaluation))

    def _own_scores(self, evidence: Evidence) -> list[Scores]:
        scores = [self._neutral(evidence.held_out)]
        if start := evidence.start:
            scores.append(calibrated_scores(start.held_out, start.train_targets, self._balanced))
        return [*scores, self._neutral(evidence.train_scores)] if evidence.train_scores else scores

    def _neutral(self, scores: Scores) -> Scores:
        """Calibrated, without the operating point, which would make right labels look wrong."""
        return scores._replace(outputs=self.calibrated(scores.outputs) - self._favour)

    def _through_file(
        self, file: OutputSource, samples: Sequence[Sample], split: str
    ) -> tuple[Evaluation[Any], Scores]:
        """The scores are neutral."""
        kept: list[Values] = []
        evaluation = self._task.interpreter.evaluate(file, samples, split, kept)
        rows = np.array([each["probabilities"] for each in kept], np.float32).reshape(-1, len(self._classes))
        targets = torch.tensor([answer.target for answer in evaluation.scored], dtype=torch.long)
        logits = torch.from_numpy(rows).clamp(min=1e-30).log() - self._favour
        return evaluation, Scores([answer.sample for answer in evaluation.scored], targets, logits)
