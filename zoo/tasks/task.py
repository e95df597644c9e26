"""The half of a task that trains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from zoo.data.feedback.provenance import can_measure
from zoo.data.samples import Dataset, Sample
from zoo.data.splits import Stratify
from zoo.errors import UsageError, did_you_mean
from zoo.graph.network import Network
from zoo.progress import collected_notices, hushed
from zoo.recipe.methods import Steps
from zoo.recipe.settings import Recipe
from zoo.runtime.model_file import OutputSource
from zoo.tasks.evaluation import Epoch, Evaluation, Suspect
from zoo.tasks.evidence import Evidence, Scores, Solution
from zoo.tasks.interpreter import Interpreter
from zoo.tasks.marks import Score

FLIPS = frozenset({"flip", "flip_vertical", "turn"})
"""The changes that keep every pixel."""


@dataclass(frozen=True)
class Habits:
    """What a task changes in the defaults. The sets hold keys of `Augmentation`."""

    assumed: frozenset[str] = frozenset({"shift", "zoom", "lighting"})
    """The changes that are taken to keep every label."""
    tested: frozenset[str] = FLIPS | {"rotate"}
    """Those that are made if the pictures show that they are safe."""
    bears_odd_flips: bool = True
    """Whether a flip is safe though it does the same to all pictures, as by moving a lamp. Classes may hang on that."""
    smooths_labels: bool = False
    length: float = 1
    """Fine-tuning gets so many times the usual epochs."""
    needs_detail: bool = True
    """Whether small things anywhere in a picture can decide the answer, so that sizes are larger and keep its shape."""


class Findings(NamedTuple):
    evaluation: Evaluation[Any]
    """The headline figures."""
    suspects: Sequence[Suspect]
    figures: dict[str, Any]
    """Further entries for `metrics.json`."""


class Decision(nn.Module):
    """The end of the exported file: from the network's output to the task's answers."""

    output_names: tuple[str, ...]

    def __init__(self, task: "Task") -> None:
        super().__init__()
        self._task = task
        self.flags_unknown = bool(task.recipe.unknown_share)

    def forward(
        self, outputs: Tensor, embedding: Tensor, inputs: Tensor, midway: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """A tensor for each of `output_names`. `inputs` are the network's own, if nothing is frozen.

        `midway` is what the evidence's `atypical` takes.
        """
        raise NotImplementedError

    def calibrated(self, outputs: Tensor) -> Tensor:
        """The network's outputs, scaled and shifted as the file does it."""
        raise NotImplementedError

    def held_out(self, evidence: Evidence) -> Evaluation[Any]:
        """The answers for the held-out samples, each with thresholds that it had no part in."""
        raise NotImplementedError

    def suspects(self, evidence: Evidence, tested: Sequence[Any] = ()) -> list[Suspect]:
        """The samples whose labels are probably wrong, among those held out and those of the file's answers."""
        raise NotImplementedError

    def figures(self, evaluation: Evaluation[Any]) -> dict[str, Any]:
        """Further entries for `metrics.json`, given the headline's answers."""
        return {}

    def assess(
        self,
        evidence: Evidence,
        file: OutputSource,
        test: Sequence[Sample],
        split: str,
        others: Sequence[Sample],
        stand_ins: Mapping[Sample, Any],
    ) -> Findings:
        """Measure the file on `test`, and check the labels of `others` too.

        Without `test`, the answers are those of `held_out`, but for the samples that have `stand_ins`.
        """
        tested, checked = (self._task.interpreter.evaluate(file, own, split) for own in (test, others))
        evaluation = tested if test else self._with_stand_ins(evidence, stand_ins, tested)
        suspects = self.suspects(evidence, [*tested.answers, *checked.answers])
        return Findings(evaluation, suspects, self.figures(evaluation))

    def _with_stand_ins(
        self, evidence: Evidence, stand_ins: Mapping[Sample, Any], like: Evaluation[Any]
    ) -> Evaluation[Any]:
        answers = [stand_ins.get(answer.sample, answer) for answer in self._measuring(evidence)]
        return replace(like, answers=answers, provider=None)

    def _measuring(self, evidence: Evidence) -> list[Any]:
        """The held-out answers that may count in the headline."""
        return [answer for answer in self.held_out(evidence).answers if can_measure(answer.sample)]

    def _unseen_answers(self, evidence: Evidence, tested: Sequence[Any]) -> list[Any]:
        """One for each sample. The solved head that fine-tuning began from speaks for those that it then learnt."""
        answers = [*self.held_out(evidence).answers, *tested]
        if start := evidence.start:
            with hushed(True), collected_notices():
                answers = [*self._task.calibrate(start).held_out(start).answers, *answers]
        return list({answer.sample: answer for answer in answers}.values())


class Objective(ABC):
    """What minibatch training minimises and reports."""

    sample_weights: Tensor | None = None
    """How often to draw each training sample. None draws each once an epoch."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def measure(self, validation: Scores) -> Score:
        """The task's score of uncalibrated outputs."""

    def score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean, over a batch, of a figure to show beside the loss."""
        return outputs.new_zeros(())

    def epoch(self, number: int, seconds: float, steps: Tensor, validation: Scores | None) -> Epoch:
        """An epoch's record. `steps` has two rows: each step's loss, and its score."""
        losses = steps[0].tolist()
        epoch = Epoch(
            number, seconds=seconds, step_losses=losses, train_loss=fmean(losses) if losses else None
        )
        if validation is None:
            return epoch
        loss = self.loss(validation.outputs.to(steps.device), validation.targets.to(steps.device))
        return replace(epoch, loss=float(loss), score=self.measure(validation))

    def restored(self, record: Mapping[str, Any]) -> Epoch:
        """An epoch from its plain data."""
        return Epoch(**{**record, "score": record["score"] and Score(**record["score"])})

    def merit(self, epoch: Epoch) -> float:
        """The epoch with the highest is kept."""
        score = epoch.score
        return (score.value or 0) * (1 if score.is_share else -1) if score else 0


class Task(ABC):
    default_head: ClassVar[str | None] = "linear"
    """None for a task that remembers patches, and trains nothing."""
    habits = Habits()

    def __init__(self, interpreter: Interpreter, recipe: Recipe) -> None:
        self.interpreter, self.recipe = interpreter, recipe

    @abstractmethod
    def targets(self, samples: Sequence[Sample]) -> Tensor: ...

    @abstractmethod
    def stratum(self, sample: Sample) -> Hashable:
        """Samples of one stratum are spread evenly over splits and folds."""

    def partings(self) -> Sequence[Stratify]:
        """Ways to part samples by their labels. A safe change to pictures leaves each part looking as it did."""
        return [self.stratum]

    @abstractmethod
    def check_data(self, dataset: Dataset, source: str) -> None:
        """Refuse data that the task can't learn from, and give notice of what may spoil the model."""

    def check_recalls(self, known: Sequence[str], noun: str) -> None:
        for label in self.recipe.min_recall.keys() - set(known):
            raise UsageError(
                f"--min-recall names {label!r}, which is not {noun}.{did_you_mean(label, known)}"
            )

    def check_network(self, network: Network) -> None:
        shapes, width = network.output_shapes, len(self.interpreter.labels)
        if any(len(shape) != 1 for shape in shapes) or sum(shape[0] for shape in shapes) != width:
            raise UsageError(
                f"The network's output {network.outputs[0]!r} has shape {network.output_shapes[0]}, and the data "
                f'needs {width} values. Give it a head of that width, as with `--head linear` or head="linear".'
            )

    def solve(
        self, features: Tensor, targets: Tensor, folds: Tensor, penalty: float | None, device: torch.device
    ) -> Solution:
        """Like `objective` and `room_to_gain`, this is needed only by a task that has a head."""
        raise NotImplementedError

    def quick_solvers(self) -> Sequence[Callable[[Tensor, Tensor, Tensor], Solution]]:
        """Rivals to `solve`, from features, targets and folds, for where the features are many."""
        return ()

    def output_scale(self, held_out: Scores) -> float:
        """What a solved head's outputs must be divided by to suit the objective."""
        return 1

    @abstractmethod
    def losses(self, held_out: Scores, train_targets: Tensor) -> Tensor:
        """Each sample's part of a bounded, proper loss, after calibration. Candidates are compared by these."""

    def room_to_gain(self, evidence: Evidence) -> float:
        """From 0 for held-out answers that can't be bettered, to 1."""
        raise NotImplementedError

    def objective(
        self, head: nn.Module, train_targets: Tensor, settings: Steps, device: torch.device
    ) -> Objective:
        raise NotImplementedError

    @abstractmethod
    def calibrate(self, evidence: Evidence) -> Decision: ...
