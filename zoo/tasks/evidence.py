"""The values that pass from fitting to a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from zoo.data.samples import Sample
from zoo.tasks.unknown.texture import Texture
from zoo.tasks.unknown.typicality import Atypical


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
    memory: nn.Module | None = None
    """That of good patches, where nothing was fitted."""

    def fold_masks(self) -> list[Tensor]:
        """For each fold, which of the held-out samples are in it."""
        folds = self.embeddings.folds[self.embeddings.held_out]
        return [folds == fold for fold in folds.unique()]
