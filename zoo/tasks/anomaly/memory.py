"""A memory of good patches, as in PatchCore (Roth and others, 2022), with a learnt metric.

Good patches differ from their nearest neighbours in some directions far more than in others. Those directions are
scaled down, so that dust and shifts count for less than a defect does.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/anomaly.py."""

    patches: int = 22_000
    width: int = 320
    """These two bound the memory, at 28 MB."""
    whitening: float = 0.8
    """The power to which the neighbours' differences are evened out."""
    neighbours: int = 6
    rounds: int = 6
    """Of choosing patches. Each favours those that are far from all chosen before."""
    smoothing: float = 0.12
    """The weight of each neighbour along a row and along a column. A defect seldom lies within one patch."""
    top_share: float = 0.008
    """A picture's score is the mean of this share of its map."""
    far_out: tuple[float, float] = (3.5, 1.15)
    """A training picture is suspect at so many robust deviations above the median score, and so many times it."""
    crowd: tuple[int, int, float] = (8, 4, 1.3)
    """For `unlike_most`: the parts to make, the patches that count, and how many times the median is suspect."""
    benefit_of_doubt: float = 0.6
    """Suspects may make up so much of the false alarms that the threshold is set for."""


_TUNING = _Tuning()
MOST_MEMORY_BYTES = 4 * _TUNING.patches * _TUNING.width
_QUERIES = 512
_PAIRS = 8000


class Candidates(NamedTuple):
    values: Tensor
    """`[patches, channels]`."""
    owners: Tensor
    """A number for the group of each patch's picture."""


class Memory(nn.Module):
    """Gives each patch's distance from a blend of its nearest good patches."""

    mean: Tensor
    metric: Tensor
    bank: Tensor
    half_norms: Tensor

    def __init__(self, candidates: Candidates, generator: torch.Generator) -> None:
        """`candidates` are in random order."""
        super().__init__()
        self.register_buffer("mean", candidates.values.mean(0))
        self.register_buffer("metric", _metric(candidates._replace(values=candidates.values - self.mean)))
        values = self._placed(candidates.values)
        chosen = _coreset(values, generator)
        self.register_buffer("bank", values[chosen])
        self.register_buffer("half_norms", self.bank.square().sum(1) / 2)
        self._owners = candidates.owners[chosen]

    def forward(self, features: Tensor) -> Tensor:
        """From `[batch, channels, rows, columns]` to `[batch, rows, columns]`."""
        _, channels, rows, columns = map(int, features.shape)
        queries = self._placed(features.permute(0, 2, 3, 1).reshape(-1, channels))
        return _smoothed(self._distances(queries, self.half_norms).reshape(-1, rows, columns))

    def without_own(self, features: Tensor, owner: int) -> Tensor:
        """One training picture's map, as it would be if the memory had nothing of its group."""
        half_norms = self.half_norms.masked_fill(self._owners == owner, 1e30)
        queries = self._placed(features.flatten(1).T).split(_QUERIES)
        distances = torch.cat([self._distances(part, half_norms) for part in queries])
        return _smoothed(distances.view(1, *features.shape[1:]))[0]

    def unlike_most(self) -> Tensor:
        """The groups with patches that half of the other pictures have nothing like. Twins can't hide each other."""
        (parts, counted, times), owners = _TUNING.crowd, self._owners.unique()
        if len(owners) < parts:
            return owners[:0]
        gaps = []
        for part in owners.tensor_split(parts):
            is_in = torch.isin(self._owners, part)
            gap = (self.bank - self.bank[is_in][_nearest(self.bank, self.bank[is_in])]).norm(dim=1)
            gaps.append(gap.masked_fill(is_in, 0))
        usual = torch.stack(gaps).quantile(0.6, 0)
        scores = torch.stack([usual[self._owners == own].sort().values[-counted:].mean() for own in owners])
        return owners[far_out(scores, times)]

    def forget(self, owners: Tensor) -> None:
        kept = ~torch.isin(self._owners, owners.to(self._owners.device))
        self.bank, self.half_norms, self._owners = self.bank[kept], self.half_norms[kept], self._owners[kept]

    def _placed(self, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            return (values - self.mean) @ self.metric

    def _distances(self, queries: Tensor, half_norms: Tensor) -> Tensor:
        """The last neighbour has no weight, so that it does not matter which of two near equals that is."""
        count = min(_TUNING.neighbours, int(self.bank.shape[0]))
        nearest = functional.linear(queries, self.bank, -half_norms).topk(count).indices
        offsets = self.bank[nearest] - queries[:, None]
        squares = (offsets * offsets).sum(2)
        weights = squares.amax(1, keepdim=True) * 1.001 + 1e-9 - squares
        blend = (offsets * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)
        return (blend * blend).sum(1).sqrt()


def picture_scores(maps: Tensor) -> Tensor:
    patches = int(maps.shape[1]) * int(maps.shape[2])
    return maps.flatten(1).topk(max(1, round(_TUNING.top_share * patches))).values.mean(1)


def far_out(scores: Tensor, times: float = _TUNING.far_out[1]) -> Tensor:
    """Which of the training pictures' scores are too high for a good part."""
    logs, deviations = scores.clamp(min=1e-9).log(), _TUNING.far_out[0]
    # The spread is that of the upper side, which is longer.
    spread = (logs.quantile(0.8) - logs.median()) / NormalDist().inv_cdf(0.8)
    return logs - logs.median() > max(deviations * float(spread), math.log(times))


def threshold_for(scores: Tensor, is_good: Tensor, false_alarms: float) -> Tensor:
    """The score that this share of new good pictures will pass. Too few to hold that quantile are reached beyond.

    Some suspects are only unusual, and leaving all out would bring more false alarms. So the mildest few count.
    """
    doubted = scores[~is_good].sort().values[: int(_TUNING.benefit_of_doubt * false_alarms * len(scores))]
    scores = torch.cat([scores[is_good], doubted])
    level = (1 - false_alarms) * (len(scores) + 1) / len(scores)
    threshold = scores.quantile(min(1, level))
    if level > 1 and len(scores) > 1:
        logs, deviations = scores.clamp(min=1e-9).log(), NormalDist().inv_cdf(1 - false_alarms)
        threshold = threshold.maximum((logs.mean() + logs.std() * deviations * (1 + 4 / len(scores))).exp())
    return threshold.clamp(min=1e-3)


def _smoothed(maps: Tensor) -> Tensor:
    for _ in range(2):
        beside = torch.cat([maps[:, :1], maps[:, :-1]], 1) + torch.cat([maps[:, 1:], maps[:, -1:]], 1)
        maps = (maps * (1 - 2 * _TUNING.smoothing) + beside * _TUNING.smoothing).transpose(1, 2)
    return maps


def _nearest(queries: Tensor, bank: Tensor) -> Tensor:
    half_norms = bank.square().sum(1) / 2
    return torch.cat(
        [functional.linear(part, bank, -half_norms).max(1).indices for part in queries.split(_QUERIES)]
    )


def _metric(centred: Candidates) -> Tensor:
    """The principal axes of the differences between patches and their nearest neighbours in other pictures."""
    is_asked = torch.isin(centred.owners, centred.owners.unique()[::2])
    queries, others = centred.values[is_asked][:_PAIRS], centred.values[~is_asked][: 2 * _PAIRS]
    differences = (queries - others[_nearest(queries, others)]).double()
    variances, axes = torch.linalg.eigh(differences.T @ differences / len(differences))
    variances, axes = variances[-_TUNING.width :], axes[:, -_TUNING.width :]
    return (
        (axes * (variances + 0.01 * variances.mean() + 1e-6) ** (-_TUNING.whitening / 2)).float().contiguous()
    )


def _coreset(values: Tensor, generator: torch.Generator) -> Tensor:
    """The positions of patches that leave none far from them, by oversampling as in k-means|| (Bahmani and others)."""
    if len(values) <= _TUNING.patches:
        return torch.arange(len(values))
    each, squares = _TUNING.patches // _TUNING.rounds, torch.full((len(values),), math.inf)
    chosen = [torch.arange(each)]
    for _ in range(_TUNING.rounds - 1):
        bank = values[chosen[-1]]
        squares = squares.minimum((values - bank[_nearest(values, bank)]).square().sum(1).cpu())
        chances = (squares**3 + 1e-20).index_fill(0, torch.cat(chosen), 0)
        chosen.append(torch.multinomial(chances, each, generator=generator))
    return torch.cat(chosen)
