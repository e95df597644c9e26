"""Tells samples of the known classes from those of none.

A sample is strange if its embedding is far from its predicted class's mean, and if its top logit is low. The
first finds unrelated pictures, and the second near relatives of the classes.
"""

from dataclasses import dataclass
from statistics import NormalDist

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.tasks.evidence import Embeddings


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/answers.py."""

    directions: int = 4
    """How many of the directions in which classes vary most are discounted."""
    samples_per_direction: int = 20
    follows_class: float = 0.3
    """How far a threshold follows its class's mean. Following all the way lets strays into the most varied class."""
    few: int = 5
    """In a class with fewer held-out samples, each is set against the mean of the others."""
    class_deviations: float = 1.6
    """No threshold is nearer than this to its class's mean, so that no class loses much over 5% of its own."""


_TUNING = _Tuning()
_MOST_RESIDUALS = 4096
_NEVER = 1e30


class Distance(nn.Module):
    """A low-rank Mahalanobis distance to a class's mean, squared: the few widest directions are discounted."""

    means: Tensor
    directions: Tensor

    def __init__(self, given: Embeddings, used: Tensor, classes: int) -> None:
        """`used` is a mask of the samples to learn from."""
        super().__init__()
        self.unit, embeddings, targets = given.by_direction, given.values, given.targets
        width, rows = embeddings.shape[1], used.nonzero().squeeze(1)
        means = torch.zeros(classes, width)
        for part in rows.split(_MOST_RESIDUALS):
            means.index_add_(0, targets[part], self._scaled(embeddings[part]))
        means /= torch.bincount(targets[rows], minlength=classes).clamp(min=1)[:, None]
        self.register_buffer("means", self._scaled(means))
        apart = self.means if classes > 1 else self._scaled(embeddings[rows[:_MOST_RESIDUALS]])
        self.spread = float(apart.var(0, correction=0).sum()) if len(apart) else 0.0
        """The variance among the classes' means or, with one class, among the samples."""

        # One column of zeros discounts nothing, and spares runtimes an empty tensor.
        directions = torch.zeros(width, 1)
        if count := min(_TUNING.directions, len(rows) // _TUNING.samples_per_direction, width - 1):
            rows = rows[:: 1 + len(rows) // _MOST_RESIDUALS]
            residuals = self._scaled(embeddings[rows]) - means[targets[rows]]
            with torch.random.fork_rng(devices=[]):  # the same directions, however the run came here
                torch.default_generator.manual_seed(0)
                _, spread, axes = torch.svd_lowrank(residuals, min(count + 4, width), niter=4)
            variance = spread[:count].square()
            rest = (residuals.square().sum() - variance.sum()).clamp(min=1e-12) / width
            directions = axes[:, :count] * (variance / (variance + rest)).sqrt()
        self.register_buffer("directions", directions.contiguous())

    def forward(self, embeddings: Tensor, predicted: Tensor) -> Tensor:
        offsets = self._scaled(embeddings) - self.means[predicted]
        along = offsets @ self.directions
        return (offsets * offsets).sum(1) - (along * along).sum(1)

    def _scaled(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings) if self.unit else embeddings


def fit_distance(embeddings: Embeddings, held_out_logits: Tensor) -> tuple[Distance, Tensor]:
    """The model's distance, and each held-out sample's own, from the means of the other folds."""
    rows, classes = embeddings.held_out, held_out_logits.shape[1]
    distances = torch.empty(len(rows))
    for fold in embeddings.folds[rows].unique():
        inside, others = (
            embeddings.folds[rows] == fold,
            Distance(embeddings, embeddings.learnt & (embeddings.folds != fold), classes),
        )
        distances[inside] = others(embeddings.values[rows[inside]], held_out_logits[inside].argmax(1))
    return Distance(embeddings, embeddings.learnt, classes), distances


class Novelty(nn.Module):
    """Flags about `share` of held-out samples, whose `logits` and `distances` set a threshold for each class."""

    scales: Tensor
    thresholds: Tensor

    def __init__(self, distance: Distance, logits: Tensor, distances: Tensor, share: float) -> None:
        super().__init__()
        self.distance = distance
        count, classes = logits.shape
        self.register_buffer("scales", torch.zeros(2))
        self.register_buffer("thresholds", torch.full((classes,), _NEVER))
        if count > 1 and share:
            # Among few classes a low top logit means "between two of them", not "neither".
            trust = torch.tensor([1, (1 - 2 / classes) ** 2])
            self.scales = trust / torch.stack([distances.std(), _lead(logits).std()]).clamp(min=1e-4)
            self.thresholds = _thresholds(self._score(logits, distances), logits.argmax(1), classes, share)

    def forward(self, logits: Tensor, embeddings: Tensor) -> Tensor:
        return self.flags(logits, self.distance(embeddings, logits.argmax(1)))

    def flags(self, logits: Tensor, distances: Tensor) -> Tensor:
        return self._score(logits, distances) > self.thresholds[logits.argmax(1)]

    def _score(self, logits: Tensor, distances: Tensor) -> Tensor:
        return distances * self.scales[0] - _lead(logits) * self.scales[1]


def _lead(logits: Tensor) -> Tensor:
    return logits.amax(1) - logits.mean(1)


def _thresholds(scores: Tensor, predicted: Tensor, classes: int, share: float) -> Tensor:
    total = len(scores)
    scores, centre = scores - scores.mean(), scores.mean()
    counts = torch.bincount(predicted, minlength=classes).float()
    means = torch.zeros(classes).index_add(0, predicted, scores) / counts.clamp(min=1)
    squares = torch.zeros(classes).index_add(0, predicted, (scores - means[predicted]).square())
    freedom = (counts - 1).clamp(min=0)
    pooled = squares.sum() / freedom.sum() if freedom.sum() else scores.var()
    # A small class borrows two samples' worth of spread from all the others.
    spreads = ((squares + 2 * pooled) / (freedom + 2) * (1 + 1 / counts.clamp(min=1))).sqrt()

    # Among so few, a sample would pull its class's mean towards itself, as a new one can't.
    others = (means[predicted] * counts[predicted] - scores) / (counts[predicted] - 1).clamp(min=1)
    is_few = counts[predicted] < _TUNING.few
    relative = scores - _TUNING.follows_class * torch.where(is_few, others, means[predicted])
    shared = relative.quantile(min(1.0, (1 - share) * (total + 1) / total))
    deviations = NormalDist().inv_cdf(1 - share)
    if total * share < 1:  # too few samples to hold the quantile, so reach beyond them
        shared = shared.maximum(relative.mean() + relative.std() * deviations * (1 + 4 / total))
    own = means + spreads * min(_TUNING.class_deviations, deviations * 0.8)
    if total * share >= 1 and counts.median() < _TUNING.few:
        # A class would look varied for one odd sample, and then take in the strays that resemble it.
        own = own.new_tensor(-_NEVER)
    # The margin keeps rounding from deciding where all scores are alike.
    return centre + own.maximum(shared + _TUNING.follows_class * means) + 1e-2
