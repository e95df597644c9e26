"""Several tasks on one network. Their targets, and the network's outputs, stand side by side in one tensor."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from zoo.data.samples import Dataset, Sample
from zoo.data.splits import Stratify
from zoo.errors import UsageError
from zoo.graph.network import Network
from zoo.recipe.methods import Steps
from zoo.recipe.settings import Recipe
from zoo.tasks.evaluation import Evaluation, Suspect
from zoo.tasks.evidence import Embeddings, Evidence, Scores, Solution
from zoo.tasks.marks import Score
from zoo.tasks.multitask.interpreter import JointInterpreter, all_alone, alone, prefixed
from zoo.tasks.multitask.metrics import JointAnswer, JointEvaluation
from zoo.tasks.task import Decision, Habits, Objective, Task


@dataclass(frozen=True)
class _Part:
    """One output's task, and its share of the joint values."""

    column: str
    task: Task
    outputs: slice
    targets: slice
    is_class: bool
    """Then its target is one whole number."""

    def samples(self, samples: Sequence[Sample]) -> list[Sample]:
        return [alone(self.column, sample) for sample in samples]

    def stratum(self, parting: Stratify, sample: Sample) -> Hashable:
        return parting(alone(self.column, sample))

    def own(self, targets: Tensor) -> Tensor:
        return targets[:, self.targets.start].long() if self.is_class else targets[:, self.targets]

    def scores(self, joint: Scores) -> Scores:
        return Scores(self.samples(joint.samples), self.own(joint.targets), joint.outputs[:, self.outputs])

    def embeddings(self, joint: Embeddings) -> Embeddings:
        return replace(joint, targets=self.own(joint.targets))

    def evidence(self, joint: Evidence) -> Evidence:
        return replace(
            joint,
            held_out=self.scores(joint.held_out),
            embeddings=self.embeddings(joint.embeddings),
            train_targets=self.own(joint.train_targets),
            start=joint.start and self.evidence(joint.start),
            train_scores=joint.train_scores and self.scores(joint.train_scores),
            refitted=joint.refitted and self.embeddings(joint.refitted),
        )


class MultiTask(Task):
    interpreter: JointInterpreter

    def __init__(self, interpreter: JointInterpreter, recipe: Recipe, train: Sequence[Sample]) -> None:
        super().__init__(interpreter, recipe)
        self.parts, outputs, targets = list[_Part](), slice(0), slice(0)
        for column, own in interpreter.parts.items():
            recalls = {
                label: recipe.min_recall[name]
                for label in own.labels
                if (name := prefixed(column, label)) in recipe.min_recall
            }
            task = own.task(
                recipe.model_copy(update={"min_recall": recalls}), [alone(column, s) for s in train]
            )
            is_class = task.targets([]).dim() == 1
            outputs = slice(outputs.stop, outputs.stop + len(own.labels))
            targets = slice(targets.stop, targets.stop + (1 if is_class else len(own.labels)))
            self.parts.append(_Part(column, task, outputs, targets, is_class))
        habits = [part.task.habits for part in self.parts]
        assumed = frozenset.intersection(*(own.assumed for own in habits))
        self.habits = Habits(
            assumed,
            frozenset.intersection(*(own.assumed | own.tested for own in habits)) - assumed,
            all(own.bears_odd_flips for own in habits),
            length=max(own.length for own in habits),
        )

    def targets(self, samples: Sequence[Sample]) -> Tensor:
        return torch.column_stack([part.task.targets(part.samples(samples)).float() for part in self.parts])

    def stratum(self, sample: Sample) -> Hashable:
        """That of the first classes, which a split must not lose, or else of the first output."""
        part = max(self.parts, key=lambda part: part.is_class)
        return part.stratum(part.task.stratum, sample)

    def partings(self) -> Sequence[Stratify]:
        return [partial(part.stratum, parting) for part in self.parts for parting in part.task.partings()]

    def check_data(self, dataset: Dataset, source: str) -> None:
        self.check_recalls(self.interpreter.labels, "of the form OUTPUT.LABEL")
        for part in self.parts:
            part.task.check_data(all_alone(part.column, dataset), f"The column {part.column!r} of {source}")

    def check_network(self, network: Network) -> None:
        for part, shape in (
            zip(self.parts, network.output_shapes, strict=False) if network.outputs[1:] else ()
        ):
            if shape != (width := len(part.task.interpreter.labels),):
                raise UsageError(
                    f"The output {part.column!r} has shape {shape}, and its column needs {width} values for "
                    f"{part.task.interpreter.title.lower()}. Give it that width, or name its task in `task`."
                )
        super().check_network(network)

    def solve(
        self, features: Tensor, targets: Tensor, folds: Tensor, penalty: float | None, device: torch.device
    ) -> Solution:
        """Each output's own solution, scored on the samples that all of them could hold out."""
        own = [part.task.solve(features, part.own(targets), folds, penalty, device) for part in self.parts]
        held_out = reduce(lambda one, other: one[torch.isin(one, other)], (each.held_out for each in own))
        outputs = [
            each.outputs.new_zeros(len(targets), len(each.bias)).index_copy(0, each.held_out, each.outputs)[
                held_out
            ]
            for each in own
        ]
        weight, bias = torch.cat([each.weight for each in own]), torch.cat([each.bias for each in own])
        return Solution(weight, bias, own[0].penalty, held_out, torch.cat(outputs, 1))

    def losses(self, held_out: Scores, train_targets: Tensor) -> Tensor:
        """Each output's loss is taken as a share of a blind guess's, so that all count alike."""
        blind, shares = held_out._replace(outputs=torch.zeros_like(held_out.outputs)), []
        for part in self.parts:
            own, guessed = (
                part.task.losses(part.scores(each), part.own(train_targets)) for each in (held_out, blind)
            )
            shares.append(own / guessed.mean().clamp(min=1e-6))
        return torch.stack(shares).mean(0)

    def room_to_gain(self, evidence: Evidence) -> float:
        return fmean(part.task.room_to_gain(part.evidence(evidence)) for part in self.parts)

    def objective(
        self, head: nn.Module, train_targets: Tensor, settings: Steps, device: torch.device
    ) -> Objective:
        own = [
            part.task.objective(nn.Identity(), part.own(train_targets), settings, device)
            for part in self.parts
        ]
        return _Sum(list(zip(self.parts, own, strict=True)))

    def calibrate(self, evidence: Evidence) -> Decision:
        return _JointDecision(self, evidence)


@dataclass
class _Sum(Objective):
    terms: Sequence[tuple[_Part, Objective]]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.stack(
            [own.loss(outputs[:, part.outputs], part.own(targets)) for part, own in self.terms]
        ).sum()

    def measure(self, validation: Scores) -> Score:
        part, first = self.terms[0]
        return first.measure(part.scores(validation))


class _JointDecision(Decision):
    """The first output's test for "unknown" speaks for all."""

    def __init__(self, task: MultiTask, evidence: Evidence) -> None:
        super().__init__(task)
        decisions = [part.task.calibrate(part.evidence(evidence)) for part in task.parts]
        self.decisions, self._pairs = nn.ModuleList(decisions), list(zip(task.parts, decisions, strict=True))
        names = (f"{part.column}.{name}" for part, own in self._pairs for name in own.output_names[:-1])
        self.output_names = (*names, "unknown")

    def forward(
        self, outputs: Tensor, embedding: Tensor, inputs: Tensor, midway: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        answers = [own(outputs[:, part.outputs], embedding, inputs, midway) for part, own in self._pairs]
        return *(values for own in answers for values in own[:-1]), answers[0][-1]

    def calibrated(self, outputs: Tensor) -> Tensor:
        return torch.cat([own.calibrated(outputs[:, part.outputs]) for part, own in self._pairs], 1)

    def held_out(self, evidence: Evidence) -> Evaluation[Any]:
        parts = (own.held_out(part.evidence(evidence)).answers for part, own in self._pairs)
        rows = zip(evidence.held_out.samples, *parts, strict=True)
        return self._task.interpreter.evaluation(
            [JointAnswer(sample, own, own[0].unknown) for sample, *own in rows]
        )

    def suspects(self, evidence: Evidence, tested: Sequence[JointAnswer] = ()) -> list[Suspect]:
        found = {
            (suspect.sample.id, part.column, suspect.about): suspect._replace(
                about=prefixed(part.column, suspect.about or part.column)
            )
            for index, (part, own) in enumerate(self._pairs)
            for suspect in own.suspects(part.evidence(evidence), [answer.parts[index] for answer in tested])
        }
        return list(found.values())

    def figures(self, evaluation: Evaluation[Any]) -> dict[str, Any]:
        assert isinstance(evaluation, JointEvaluation)
        own: Mapping[str, dict[str, Any]] = {
            part.column: decision.figures(evaluation.outputs[part.column]) for part, decision in self._pairs
        }
        points = [
            point | {"label": prefixed(column, point["label"])}
            for column, figures in own.items()
            for point in figures.pop("operating_point", ())
        ]
        return {"decisions": own, "operating_point": points}
