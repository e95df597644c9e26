"""Tells a label's mistakes from the model's own.

Any model is sometimes sure and wrong, and a weak one often. But its mistakes thin out as it grows surer, while wrong
labels are as common among its surest answers as anywhere. So the held-out scores are fitted as a mixture: the answers
of a sharper model, and a share of labels that are drawn at random.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from zoo.tasks.classification.calibration import some_rows
from zoo.tasks.evaluation import Suspect
from zoo.tasks.evidence import Scores

_SHARPNESSES = torch.logspace(0, 4, 17, base=2).tolist()
_SHARES = torch.logspace(-4, math.log10(0.4), 40, dtype=torch.float64)
_MOST_ROWS = 10_000


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/answers.py."""

    right_in_prior: int = 50
    """The prior is one wrong label among so many right ones. A small set can't move the share far from that."""
    leeway: float = 2
    """How many times worse it is to miss a wrong label than to list a right one."""
    least_gain: float = 1
    """The log-likelihood that sharpening must gain."""
    sharpened_odds: float = 5
    calibrated_odds: float = 2
    """The least odds against a suspect label. Without them, a model that only guesses would pass for wrong labels."""


_TUNING = _Tuning()


def suspect_labels(scores: Sequence[Scores], classes: Sequence[str]) -> list[Suspect]:
    """Those whose own label has the least chance come first. The scores are calibrated logits."""
    samples = [sample for part in scores for sample in part.samples]
    targets, logits = (
        torch.cat([part.targets for part in scores]),
        torch.cat([part.outputs for part in scores]),
    )
    found = find_suspects(logits, targets)
    found = found[(logits[found, targets[found]] - logits[found].amax(1)).argsort(stable=True)]
    confidences, suggested = logits[found].softmax(1).max(1)
    rows = zip(found.tolist(), suggested.tolist(), confidences.tolist(), strict=True)
    return [Suspect(samples[index], classes[best], confidence) for index, best, confidence in rows]


def find_suspects(logits: Tensor, targets: Tensor) -> Tensor:
    """The positions of the labels that are probably wrong, given calibrated logits."""
    if not len(targets):
        return targets
    some = some_rows(logits, targets, _MOST_ROWS)
    fits = [_fit(*some, sharpness) for sharpness in _SHARPNESSES]
    _, sharpness, share = max(fits) if max(fits)[0] > fits[0][0] + _TUNING.least_gain else fits[0]
    gaps = logits.amax(1) - logits.gather(1, targets[:, None])[:, 0]
    # The share is not divided among the other classes, since people mistake a picture for one that looks like it.
    least = math.log(max(1 / (_TUNING.leeway * share), _TUNING.sharpened_odds)) / sharpness
    (unlikely,) = torch.where(gaps > max(least, math.log(_TUNING.calibrated_odds)))
    return unlikely[(logits[unlikely] * sharpness).softmax(1).amax(1) > 0.5]


def _fit(logits: Tensor, targets: Tensor, sharpness: float) -> tuple[float, float, float]:
    """The best log-likelihood at this sharpness, the sharpness, and the share of wrong labels that gives it."""
    own = (logits * sharpness).softmax(1).gather(1, targets[:, None]).double()
    chances = torch.lerp(own, (1 - own) / (logits.shape[1] - 1), _SHARES)
    likelihoods = chances.log().sum(0) + _SHARES.log() + _TUNING.right_in_prior * (1 - _SHARES).log()
    return float(likelihoods.max()), sharpness, float(_SHARES[likelihoods.argmax()])
