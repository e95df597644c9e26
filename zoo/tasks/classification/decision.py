"""From logits to what the model says: calibrated probabilities, an operating point and "unknown"."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.data.samples import Sample
from zoo.recipe.settings import Recipe
from zoo.runtime.model_file import ModelFile
from zoo.tasks.classification.calibration import calibrated_scores, neutral_calibration
from zoo.tasks.classification.interpreter import ClassInterpreter
from zoo.tasks.classification.metrics import Answer, Evaluation
from zoo.tasks.classification.novelty import Distance, Novelty, fit_distance
from zoo.tasks.classification.operating_point import (
    check_held_out,
    offset_costs,
    recall_offsets,
    with_measured_recall,
)
from zoo.tasks.classification.suspects import suspect_labels
from zoo.tasks.task import Decision, Evidence, Findings, Scores


class ClassDecision(Decision):
    output_names = ("probabilities", "unknown")
    temperature: Tensor
    offsets: Tensor

    def __init__(self, evidence: Evidence, interpreter: ClassInterpreter, recipe: Recipe) -> None:
        super().__init__()
        self._interpreter, self._wanted, self._balanced = (
            interpreter,
            recipe.min_recall,
            recipe.training.balanced,
        )
        (_, targets, logits), classes = evidence.held_out, interpreter.labels
        self._unknown_share = recipe.unknown_share
        self.texture = evidence.texture if recipe.unknown_share else None
        self.atypical = evidence.atypical if recipe.unknown_share else None
        distance, self._distances = fit_distance(evidence.embeddings, logits)
        if evidence.refitted:
            # Further training spreads the classes apart, and new samples' distances with them.
            earlier, distance = distance, Distance(evidence.refitted, evidence.refitted.learnt, len(classes))
            self._distances *= max(1, distance.spread() / (earlier.spread() or math.inf))
        self.novelty = Novelty(distance, logits, self._distances, recipe.unknown_share)
        temperature, lift = neutral_calibration(evidence.held_out, evidence.train_targets, self._balanced)
        neutral = logits / temperature + lift
        check_held_out(targets, classes, self._wanted)
        self._favour = recall_offsets(neutral, targets, classes, self._wanted)
        self.operating_point = offset_costs(neutral, self._favour, targets, classes, self._wanted)
        self.register_buffer("temperature", torch.tensor(temperature))
        self.register_buffer("offsets", lift + self._favour)

    def forward(
        self, outputs: Tensor, embedding: Tensor, inputs: Tensor, midway: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        unknown = self.novelty(outputs, embedding)
        if self.texture is not None:
            unknown = unknown | self.texture(inputs)
        if self.atypical is not None and midway is not None:
            unknown = unknown | self.atypical(midway)
        return self.calibrated(outputs).softmax(1), unknown

    def calibrated(self, outputs: Tensor) -> Tensor:
        return outputs / self.temperature + self.offsets

    def assess(
        self,
        evidence: Evidence,
        file: ModelFile,
        test: Sequence[Sample],
        split: str,
        others: Sequence[Sample],
        stand_ins: Mapping[Sample, Any],
    ) -> Findings:
        scores = [self._neutral(evidence.held_out)]
        if start := evidence.start:
            scores.append(calibrated_scores(start.held_out, start.train_targets, self._balanced))
        if evidence.train_scores:
            scores.append(self._neutral(evidence.train_scores))
        if not test:
            answers = [stand_ins.get(answer.sample, answer) for answer in self.held_out(evidence).answers]
            evaluation = Evaluation(file.labels, answers, split=split, noun=file.metadata.input.noun)
        else:
            evaluation, tested = self._through_file(file, test, split)
            scores.append(tested)
        scores.append(self._through_file(file, others, "")[1])
        points = [with_measured_recall(cost, evaluation) for cost in self.operating_point]
        figures = {"temperature": float(self.temperature), "operating_point": points}
        return Findings(evaluation, suspect_labels(scores, self._interpreter.labels), figures)

    def _neutral(self, scores: Scores) -> Scores:
        """Calibrated, without the operating point, which would make right labels look wrong."""
        return scores._replace(outputs=self.calibrated(scores.outputs) - self._favour)

    def _through_file(
        self, file: ModelFile, samples: Sequence[Sample], split: str
    ) -> tuple[Evaluation, Scores]:
        """The scores are neutral."""
        rows: list[NDArray[Any]] = []
        evaluation = self._interpreter.evaluate(file, samples, split, rows)
        probabilities = torch.from_numpy(np.array(rows, np.float32).reshape(-1, len(file.labels)))
        targets = torch.tensor([answer.target for answer in evaluation.scored], dtype=torch.long)
        logits = probabilities.clamp(min=1e-30).log() - self._favour
        return evaluation, Scores([answer.sample for answer in evaluation.scored], targets, logits)

    def held_out(self, evidence: Evidence) -> Evaluation:
        """Each fold's answers, with the recall offsets and the thresholds for "unknown" that the other folds set."""
        (samples, targets, neutral), raw = self._neutral(evidence.held_out), evidence.held_out.outputs
        folds, logits = evidence.embeddings.folds[evidence.embeddings.held_out], neutral.clone()
        unknown = torch.zeros(len(samples), dtype=torch.bool)
        for fold in folds.unique().tolist():
            rest = folds != fold
            logits[~rest] += recall_offsets(
                neutral[rest], targets[rest], self._interpreter.labels, self._wanted
            )
            novelty = Novelty(self.novelty.distance, raw[rest], self._distances[rest], self._unknown_share)
            unknown[~rest] = novelty.flags(raw[~rest], self._distances[~rest])
        probabilities = (row for part in logits.split(4096) for row in part.softmax(1).numpy())
        rows = zip(samples, targets.tolist(), probabilities, unknown.tolist(), strict=True)
        return Evaluation(self._interpreter.labels, [Answer.of(*row) for row in rows])
