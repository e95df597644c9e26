"""Anomaly detection as a `Task`. Nothing is trained: `zoo.fit.methods.remembering` builds the decision's memory."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from zoo.data.samples import Dataset, Sample
from zoo.data.splits import CROSS_VALIDATION
from zoo.errors import UsageError
from zoo.graph.network import Network
from zoo.runtime.model_file import OutputSource
from zoo.tasks.anomaly.memory import picture_scores, threshold_for
from zoo.tasks.anomaly.metrics import AnomalyAnswer
from zoo.tasks.evaluation import Evaluation, Suspect
from zoo.tasks.evidence import Evidence, Scores
from zoo.tasks.task import Decision, Findings, Task
from zoo.text import counted

_FEWEST = 4


class Anomaly(Task):
    default_head: ClassVar[str | None] = None

    def targets(self, samples: Sequence[Sample]) -> Tensor:
        return torch.zeros(len(samples))

    def stratum(self, sample: Sample) -> Hashable:
        return sample.label

    def check_data(self, dataset: Dataset, source: str) -> None:
        self.check_recalls((), "a class or a tag")
        good = list(filter(self.interpreter.learns_from, dataset.train))
        if (groups := len({sample.group or sample for sample in good})) < _FEWEST:
            count, remedy = counted(len(good), "good picture"), ""
            if groups < len(good):
                count += f" in {counted(groups, 'group')}"
                remedy = " Copies, related pictures and those of one `--group` count once."
                remedy += " Add others, or group more finely."
            raise UsageError(
                f"{source} has {count} to learn from. Anomaly detection needs {_FEWEST}, and works better with "
                f"twenty or more.{remedy}"
            )

    def check_network(self, network: Network) -> None:
        if len(network.inputs) + len(network.outputs) > 2:
            raise UsageError("Anomaly detection takes a network with one input and one output.")

    def losses(self, held_out: Scores, train_targets: Tensor) -> Tensor:
        return picture_scores(held_out.outputs)

    def calibrate(self, evidence: Evidence) -> Decision:
        return _AnomalyDecision(self, evidence)


class _AnomalyDecision(Decision):
    """The held-out outputs are the training pictures' maps. The file divides all by the threshold."""

    output_names = ("score", "anomalous", "map")
    threshold: Tensor

    def __init__(self, task: Task, evidence: Evidence) -> None:
        super().__init__(task)
        assert evidence.memory
        self.memory, self._scores = evidence.memory, picture_scores(evidence.held_out.outputs)
        self._is_good = evidence.embeddings.learnt[evidence.embeddings.held_out]
        self._share = task.interpreter.details["false_alarms"]
        self.register_buffer("threshold", threshold_for(self._scores, self._is_good, self._share))

    def forward(
        self, outputs: Tensor, embedding: Tensor, inputs: Tensor, midway: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        maps = self.memory(outputs) / self.threshold
        scores = picture_scores(maps)
        return scores, scores > 1, maps

    def held_out(self, evidence: Evidence) -> Evaluation[Any]:
        (samples, _, maps), flags = evidence.held_out, self._scores > self.threshold
        for own in evidence.fold_masks():
            if self._is_good[~own].any():
                flags[own] = self._scores[own] > threshold_for(
                    self._scores[~own], self._is_good[~own], self._share
                )
        rows = zip(
            samples,
            (self._scores / self.threshold).tolist(),
            flags.tolist(),
            (maps / self.threshold).half().numpy(),
            strict=True,
        )
        return self._task.interpreter.evaluation(
            [AnomalyAnswer(sample, False, *rest) for sample, *rest in rows]
        )

    def suspects(self, evidence: Evidence, tested: Sequence[Any] = ()) -> list[Suspect]:
        """The training pictures that were left out of the memory."""
        order = self._scores.argsort(descending=True)
        return [
            Suspect(evidence.held_out.samples[index], "a defect")
            for index in order[~self._is_good[order]].tolist()
        ]

    def assess(
        self,
        evidence: Evidence,
        file: OutputSource,
        test: Sequence[Sample],
        split: str,
        others: Sequence[Sample],
        stand_ins: Mapping[Sample, Any],
    ) -> Findings:
        """Where only defects were given to measure with, the held-out training pictures stand for the good ones."""
        evaluation = self._task.interpreter.evaluate(file, test, split)
        if all(answer.is_defect for answer in evaluation.answers):
            answers = [*self._measuring(evidence), *evaluation.answers]
            evaluation = replace(evaluation, answers=answers, split=CROSS_VALIDATION)
        return Findings(evaluation, self.suspects(evidence), {})
