"""Temperature scaling (Guo and others, 2017) and logit adjustment (Menon and others, 2021), on held-out logits."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from zoo.tasks.evidence import Scores

_MOST_LOGITS = 2**22


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/answers.py."""

    unbalanced: float = 3
    """The ratio of the largest class to the smallest at which rare classes are lifted."""
    least_taken: float = 0.01
    fully_trusted: int = 50
    """A class of n samples may take `least_taken + (n / fully_trusted) ** 2` of larger classes' samples."""
    half_trusted: int = 10
    """In the fit of the temperature, a class of so many samples counts half."""


_TUNING = _Tuning()


class Temperature(NamedTuple):
    value: float
    loss: float
    """The cross-entropy of the logits divided by it."""


def class_weights(targets: Tensor, classes: int, balanced: bool) -> Tensor:
    """A weight for each class, such that the samples' weights average 1."""
    counts = torch.bincount(targets, minlength=classes).float()
    if not balanced:
        return torch.ones_like(counts)
    return len(targets) / counts.count_nonzero().clamp(min=1) / counts.clamp(min=1)


def some_rows(logits: Tensor, targets: Tensor, most: float = math.inf) -> tuple[Tensor, Tensor]:
    """Enough of them to fit a number or two on."""
    stride = math.ceil(max(logits.numel() / _MOST_LOGITS, len(logits) / most))
    return logits[::stride], targets[::stride]


def fit_temperature(
    logits: Tensor, targets: Tensor, balanced: bool, half_trusted: int = _TUNING.half_trusted
) -> Temperature:
    """The divisor of the logits that gives the lowest cross-entropy.

    If every sample is right, that would be zero and every answer certain. So, as in Laplace's rule of
    succession, each of n samples gives 1/(n + 2) of its weight to its likeliest wrong class. Where classes are
    `balanced`, one of `half_trusted` samples has half the weight of a large one.
    """
    if not len(targets):
        return Temperature(1.0, math.inf)
    logits, targets = some_rows(logits, targets)
    weights = 1 / (torch.bincount(targets)[targets] + half_trusted) if balanced else torch.ones(len(targets))
    weights = (weights / weights.sum()).to(logits.device)
    gaps = logits - logits.gather(1, targets[:, None])
    rival = gaps.scatter(1, targets[:, None], -math.inf).amax(1)
    doubt = rival / (len(targets) + 2)

    # The loss is convex in the inverse temperature, so the sign of its slope says which way to go.
    # Importing scipy's minimiser would take longer than all the fits of a run.
    inverse = 1 / max(float(rival.abs().median()), 1e-12)
    for halving in range(10):
        slope = weights @ (((gaps * inverse).softmax(1) * gaps).sum(1) - doubt)
        inverse *= math.exp((-3 if slope > 0 else 3) / 2**halving)
    return Temperature(1 / inverse, float(weights @ ((gaps * inverse).logsumexp(1) - doubt * inverse)))


def lift_rare_classes(logits: Tensor, targets: Tensor, counts: Tensor) -> Tensor:
    """Offsets that make up for how much less a head trusts the classes of which it saw few samples.

    Equal total weights do not: a small class is fitted closely, so its new samples fall on the wrong side more
    often. Each offset is one multiple of the class's log count (logit adjustment), and held-out samples choose the
    multiple. A few samples choose badly, so a rare class gets no more than `_most_lift` allows.
    """
    rarity = counts.clamp(min=1).float().log()
    rarity = rarity.max() - rarity
    if not len(targets) or rarity.max() < math.log(_TUNING.unbalanced):
        return torch.zeros_like(rarity)
    most = _most_lift(logits, targets, counts)
    unit = rarity * fit_temperature(logits, targets, True).value
    # A class that had no sample to spare says nothing against the most.
    untried = (torch.bincount(targets, minlength=len(counts)) == 0) & most.isfinite()
    candidates = (
        torch.where(untried, most, most.minimum(unit * multiple)) for multiple in (0, 0.25, 0.5, 0.75, 1)
    )
    return min(candidates, key=lambda offsets: fit_temperature(logits + offsets, targets, True, 0).loss)


def _most_lift(logits: Tensor, targets: Tensor, counts: Tensor) -> Tensor:
    """For each rare class, the offset at which it takes its allowed share of far larger classes' samples.

    Those are many, so this is well measured however few the rare class's own are. It can be negative.
    """
    logits, targets = some_rows(logits, targets)
    most = torch.full((len(counts),), math.inf)
    (rare,) = torch.where(counts * _TUNING.unbalanced <= counts.max())
    leads = logits.gather(1, targets[:, None]).maximum(
        logits.index_fill(1, rare, -math.inf).amax(1, keepdim=True)
    )
    for index in rare.tolist():
        margins = (leads[:, 0] - logits[:, index])[counts[targets] >= _TUNING.unbalanced * counts[index]]
        share = (_TUNING.least_taken + (int(counts[index]) / _TUNING.fully_trusted) ** 2) / math.sqrt(
            len(rare)
        )
        if len(margins) and share < 0.5:
            # A new sample falls below the k-th of n margins with a chance of k / (n + 1).
            k = math.floor(share * (len(margins) + 1))
            most[index] = margins.kthvalue(k).values if k else margins.min().clamp(max=0)
            most[index] -= 1e-3 * margins.std(correction=0)
    return most


def neutral_calibration(held_out: Scores, train_targets: Tensor, balanced: bool) -> tuple[float, Tensor]:
    """The temperature, and the offsets that follow it, that calibrate the held-out logits and favour no class."""
    _, targets, logits = held_out
    lift = lift_rare_classes(logits, targets, train_targets.bincount(minlength=logits.shape[1])) * balanced
    temperature = fit_temperature(logits + lift, targets, balanced).value
    return temperature, lift / temperature


def calibrated_scores(held_out: Scores, train_targets: Tensor, balanced: bool) -> Scores:
    temperature, lift = neutral_calibration(held_out, train_targets, balanced)
    return held_out._replace(outputs=held_out.outputs / temperature + lift)


def cautious_weights(targets: Tensor, train_targets: Tensor, balanced: bool) -> Tensor:
    """A weight for each of `targets`, 1 on average in training. Classes are balanced, but a tiny one counts less."""
    if not balanced:
        return torch.ones(len(targets))
    weights = 1 / (train_targets.bincount(minlength=int(targets.max()) + 1) + _TUNING.half_trusted)
    return weights[targets] / weights[train_targets].mean()
