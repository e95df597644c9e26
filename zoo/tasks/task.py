"""The half of a task that trains, and the values that pass between it and the rest of the pipeline."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from zoo.data.samples import Dataset, Sample
from zoo.graph.network import Network
from zoo.recipe.methods import Steps
from zoo.runtime.model_file import ModelFile
from zoo.tasks.interpreter import Epoch, Evaluation, Interpreter
from zoo.tasks.texture import Texture
from zoo.tasks.typicality import Atypical


class Scores(NamedTuple):
    """Samples, with their targets and the network's outputs for them."""

    samples: Sequence[Sample]
    targets: Tensor
    outputs: Tensor


@dataclass(frozen=True)
class Solution:
    """A linear output layer at its optimum."""

    weight: Tensor
    bias: Tensor
    penalty: float
    """The loss gets `penalty / 2 * sum(weight ** 2)` beside its mean over the samples."""
    held_out: Tensor
    """The positions of the samples that cross-validation could score."""
    outputs: Tensor
    """Theirs, each from the layer that was fitted without its fold."""


@dataclass(frozen=True)
class Embeddings:
    """What the output layer was given. Each tensor but `held_out` has a row for each sample."""

    values: Tensor
    targets: Tensor
    folds: Tensor
    """A held-out sample is compared only with those of other folds."""
    learnt: Tensor
    """A mask of the samples that the weights were fitted on."""
    held_out: Tensor
    """The rows of `Evidence.held_out`."""
    by_direction: bool
    """Whether an embedding's length means little, as is so for pictures and not for a table's rows."""


@dataclass(frozen=True)
class Evidence:
    """What fitting leaves for a task to calibrate on."""

    held_out: Scores
    """From weights that were not fitted on these samples."""
    embeddings: Embeddings
    train_targets: Tensor
    start: "Evidence | None" = None
    """That of the solved head that minibatch training began from."""
    train_scores: Scores | None = None
    """The training samples' own scores, where no solved head has cross-validated them."""
    texture: Texture | None = None
    atypical: Atypical | None = None
    refitted: Embeddings | None = None
    """Those of training samples under the final weights, where these went on to learn from the held-out ones."""


class Findings(NamedTuple):
    evaluation: Evaluation
    """The headline figures."""
    suspects: Evaluation
    """The samples whose labels are probably wrong."""
    figures: dict[str, Any]
    """Further entries for `metrics.json`."""


class Decision(nn.Module):
    """The end of the exported file: from the network's output to the task's answers."""

    output_names: ClassVar[tuple[str, ...]]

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

    def assess(
        self,
        evidence: Evidence,
        file: ModelFile,
        test: Sequence[Sample],
        split: str,
        others: Sequence[Sample],
        stand_ins: Mapping[Sample, Any],
    ) -> Findings:
        """Measure the file on `test`, and check the labels of `others` too.

        Without `test`, the answers are those of `held_out`, but for the samples that have `stand_ins`.
        """
        raise NotImplementedError

    def held_out(self, evidence: Evidence) -> Evaluation:
        """The answers for the held-out samples, each with thresholds that it had no part in."""
        raise NotImplementedError


class Objective(Protocol):
    """What minibatch training minimises and reports."""

    sample_weights: Tensor | None
    """How often to draw each training sample. None draws each once an epoch."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean, over a batch, of the figure that is shown beside the loss."""

    def epoch(self, number: int, seconds: float, steps: Tensor, validation: Scores | None) -> Epoch:
        """An epoch's record. `steps` has two rows: each step's loss, and its score."""

    def restored(self, record: Mapping[str, Any]) -> Epoch:
        """An epoch from its plain data."""

    def merit(self, epoch: Epoch) -> float:
        """The epoch with the highest is kept."""


class Task(Protocol):
    default_head: ClassVar[str]

    @property
    def interpreter(self) -> Interpreter: ...

    def targets(self, samples: Sequence[Sample]) -> Tensor: ...

    def stratum(self, sample: Sample) -> Hashable:
        """Samples of one stratum are spread evenly over splits and folds."""

    def check_data(self, dataset: Dataset, source: str) -> None:
        """Refuse data that the task can't learn from, and give notice of what may spoil the model."""

    def check_network(self, network: Network) -> None: ...

    def solve(
        self, features: Tensor, targets: Tensor, folds: Tensor, penalty: float | None, device: torch.device
    ) -> Solution: ...

    def solve_least_squares(self, features: Tensor, targets: Tensor, folds: Tensor) -> Solution:
        """A rival to `solve`, where the features are many."""

    def output_scale(self, held_out: Scores) -> float:
        """What a solved head's outputs must be divided by to suit the objective."""

    def losses(self, held_out: Scores, train_targets: Tensor) -> Tensor:
        """Each sample's part of a bounded, proper loss, after calibration. Candidates are compared by these."""

    def room_to_gain(self, evidence: Evidence) -> float:
        """From 0 for held-out answers that can't be bettered, to 1."""

    def objective(
        self, head: nn.Module, train_targets: Tensor, settings: Steps, device: torch.device
    ) -> Objective: ...

    def calibrate(self, evidence: Evidence) -> Decision: ...

    def suspects(self, evidence: Evidence) -> Evaluation:
        """The held-out samples whose labels are probably wrong."""
