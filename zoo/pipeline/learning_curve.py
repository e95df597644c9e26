"""Learning curves from the features that fitting already has, by ridge regression on nested subsets of each fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.data.feedback.provenance import can_measure, is_unchecked
from zoo.data.samples import Sample
from zoo.fit.methods.working_copy import Trained
from zoo.inputs.rows import Rows
from zoo.recipe.methods import Solve, Steps
from zoo.tasks.classification.calibration import class_weights
from zoo.tasks.evidence import Evidence, Scores
from zoo.tasks.marks import Score
from zoo.tasks.multitask.task import MultiTask
from zoo.tasks.results import Curve
from zoo.tasks.ridge import ridge_path
from zoo.tasks.task import Task


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/advice.py."""

    fewest: int = 30
    fewest_groups: int = 16
    """With fewer held-out samples, or groups of them, a curve would be all noise."""
    enough: int = 600
    """No more folds are scored than hold this many samples."""
    strengths: tuple[float, ...] = (0.01, 0.3, 10)
    """For features of unit size, and divided by the number of samples. Each point has its best."""
    settled: int = 150
    """The best strength for so many samples is kept for the later points, which cost the most."""
    widest: int = 1280
    """More features than this are projected at random to so many."""
    hidden: int = 256


_TUNING = _Tuning()
_PARTS = 8
_SUBSETS = ((range(1),), (range(0, 8, 4),), (range(0, 8, 2), range(1, 8, 2)), (range(8),))
"""The parts that each point learns from. The last doubling decides the advice, so both halves are tried."""
_FAR_OUT = 15


class _Split(NamedTuple):
    """One fold. Groups stay whole."""

    held: Tensor
    rest: Tensor
    parts: Tensor
    """The part that each of the rest is in."""


def learning_curves(trained: Trained) -> list[Curve]:
    """One for each output. There is none without frozen features: those of a trained network have seen the labels."""
    candidate = trained.candidate
    is_solved = isinstance(candidate.method, Solve)
    evidence = trained.evidence if is_solved else trained.evidence.start
    scorable = list(filter(can_measure, evidence.held_out.samples)) if evidence else []
    groups = {sample.group or sample for sample in scorable}
    if evidence is None or len(scorable) < _TUNING.fewest or len(groups) < _TUNING.fewest_groups:
        return []
    task, samples = candidate.task, candidate.splits.train
    outputs = (
        [(part.column, part.task, part.evidence(evidence), part.samples(samples)) for part in task.parts]
        if isinstance(task, MultiTask)
        else [("", task, evidence, list(samples))]
    )
    stands_in = not is_solved or bool(trained.network.own_features)
    curves = []
    for name, own, given, rows in outputs:
        splits, features = (
            list(_splits(given, rows, task.recipe.seed)),
            _narrowed(given.embeddings.values, task.recipe.seed),
        )
        points = list(_points(own, features, given.embeddings.targets, splits, _SUBSETS))
        if not points[1:]:
            continue
        flexible = None
        if is_solved and isinstance(candidate.preprocessing.input, Rows):
            wider = _with_hidden_layer(features, task.recipe.seed)
            ((_, flexible),) = _points(own, wider, given.embeddings.targets, splits, _SUBSETS[-1:])
        curves.append(Curve(name, points, stands_in, flexible))
    return curves


def _points(
    task: Task, features: Tensor, targets: Tensor, splits: Sequence[_Split], sizes: Sequence[Sequence[range]]
) -> Iterator[tuple[int, Score]]:
    width, strengths = len(task.interpreter.labels), list(_TUNING.strengths)
    is_class = targets.dim() == 1
    wanted = functional.one_hot(targets, width).float() if is_class else targets.clamp(-_FAR_OUT, _FAR_OUT)
    size = float(features.var(0, correction=0).sum()) or 1.0
    measure = task.objective(nn.Identity(), targets, Steps.model_construct(), torch.device("cpu")).measure

    def outputs(learnt: Tensor, held: Tensor) -> Tensor:
        """For each penalty."""
        own = targets[learnt]
        weights = (
            class_weights(own, width, task.recipe.training.balanced)[own]
            if is_class
            else torch.ones(len(own))
        )
        penalties = [strength * size / len(learnt) for strength in strengths]
        layers = ridge_path(features[learnt], wanted[learnt], weights, penalties)
        return torch.stack([functional.linear(features[held], *layer) for layer in layers])

    truth = targets[torch.cat([held for held, _, _ in splits])]
    for subsets in sizes:
        draws = [[rest[torch.isin(parts, torch.tensor(own))] for _, rest, parts in splits] for own in subsets]
        counts = [len(learnt) for draw in draws for learnt in draw]
        # With less than a sample of each class, a point would show only which classes were left out.
        if min(counts) < max(4, width * is_class):
            continue
        scores = [
            [
                measure(Scores((), truth, path))
                for path in torch.cat(
                    [outputs(learnt, held) for learnt, (held, _, _) in zip(draw, splits, strict=True)], 1
                )
            ]
            for draw in draws
        ]
        if (kind := scores[0][0]).value is None:
            return
        means = [fmean(score.value or 0 for score in own) for own in zip(*scores, strict=True)]
        best = max(means) if kind.is_share else min(means)
        yield round(fmean(counts)), Score(kind.name, best)
        if max(counts) >= _TUNING.settled:
            strengths = [strengths[means.index(best)]]


def _splits(evidence: Evidence, samples: Sequence[Sample], seed: int) -> Iterator[_Split]:
    """Groups are dealt to the parts at random, a class at a time, so that each part has its share of every class."""
    given, scored, generator = evidence.embeddings, 0, torch.Generator().manual_seed(seed)
    scorable = given.held_out[torch.tensor(list(map(can_measure, evidence.held_out.samples)))]
    firsts: dict[object, int] = {}
    first_of_group = torch.tensor(
        [firsts.setdefault(each.group or each, row) for row, each in enumerate(samples)]
    )
    classes = given.targets if given.targets.dim() == 1 else torch.zeros(len(samples))
    # A model's answers would give the held-out labels away.
    is_checked = torch.tensor([not is_unchecked(sample) for sample in samples])
    for fold in given.folds[scorable].unique():
        if scored >= _TUNING.enough:
            break
        held = scorable[given.folds[scorable] == fold]
        rest = ((given.folds != fold) & is_checked).nonzero()[:, 0]
        groups, group_of = first_of_group[rest].unique(return_inverse=True)
        order = (
            classes[groups] + torch.rand(len(groups), generator=generator, dtype=torch.float64)
        ).argsort()
        scored += len(held)
        yield _Split(held, rest, order.argsort()[group_of] % _PARTS)


def _with_hidden_layer(features: Tensor, seed: int) -> Tensor:
    """The features beside those of a random hidden layer (Rahimi and Recht, 2008), at about the same scale."""
    generator, width = torch.Generator().manual_seed(seed), features.shape[1]
    standard = (features - features.mean(0)) / (features.std(0) + 1e-12)
    weight, bias = (torch.randn(rows, _TUNING.hidden, generator=generator) for rows in (width, 1))
    hidden = (standard @ weight / width**0.5 + bias).relu()
    return torch.cat([standard / width**0.5, 2 * hidden / _TUNING.hidden**0.5], 1)


def _narrowed(features: Tensor, seed: int) -> Tensor:
    if min(features.shape) <= _TUNING.widest:
        return features
    return features @ torch.randn(
        features.shape[1], _TUNING.widest, generator=torch.Generator().manual_seed(seed)
    )
