"""Regression as a `Task`: robust ridge regression when solved, and a smooth absolute error by minibatches."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.data.samples import Dataset, Sample
from zoo.data.splits import Stratify
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.recipe.methods import Steps
from zoo.recipe.settings import Recipe
from zoo.tasks.evidence import Evidence, Scores, Solution
from zoo.tasks.marks import Score
from zoo.tasks.regression.decision import Units, ValueDecision
from zoo.tasks.regression.interpreter import ValueInterpreter
from zoo.tasks.ridge import solve_ridge
from zoo.tasks.task import FLIPS, Decision, Habits, Objective, Task
from zoo.text import counted, number, some


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/tasks.py. Distances are in units of a column's spread."""

    strata: int = 5
    smooth_within: float = 0.3
    """Smaller errors are squared in the loss."""
    far_out: float = 15
    """A value this far from the median gets a notice."""
    worst_error: float = 4
    """Larger errors count as this when candidates are compared, and weigh less in a solved head."""
    coarsest_step: float = 0.01
    """The file's float32 outputs must come in steps no larger than this."""


_TUNING = _Tuning()
_FEWEST = 3


class Regression(Task):
    interpreter: ValueInterpreter

    def __init__(self, interpreter: ValueInterpreter, recipe: Recipe, train: Sequence[Sample]) -> None:
        super().__init__(interpreter, recipe)
        if len(train) < _FEWEST:
            raise UsageError(
                f"{recipe.source} has {counted(len(train), 'sample')} to learn from. Regression needs more."
            )
        truths = interpreter.truths(train)
        centre, least = torch.from_numpy(np.median(truths, 0)), torch.from_numpy(truths.min(0))
        self._units = Units(
            centre, torch.tensor(interpreter.details["spreads"], dtype=torch.float64), least == 0
        )
        shares = np.arange(1, _TUNING.strata) / _TUNING.strata
        self._edges = np.quantile(truths, shares, axis=0, method="lower").T
        # Cropping loses what is counted, and zooming changes sizes. A signed value may well be a direction.
        is_signed = bool((least < 0).any())
        self.habits = Habits(
            length=1.5, assumed=frozenset(), tested=frozenset({"lighting"}) | (set() if is_signed else FLIPS)
        )

    def targets(self, samples: Sequence[Sample]) -> Tensor:
        truths = torch.from_numpy(self.interpreter.truths(samples))
        return ((truths - self._units.centre) / self._units.spread).float()

    def stratum(self, sample: Sample) -> Hashable:
        return self._fifth(sample, 0)

    def partings(self) -> Sequence[Stratify]:
        return [partial(self._fifth, column=column) for column in range(len(self._edges))]

    def check_data(self, dataset: Dataset, source: str) -> None:
        self.check_recalls((), "a class or a tag")
        distances, truths = self.targets(dataset.train).abs(), self.interpreter.truths(dataset.train)
        columns = zip(
            self.interpreter.labels, distances.T, truths.T, self._units.spread.tolist(), strict=True
        )
        for name, own, values, spread in columns:
            if not own.any():
                raise UsageError(
                    f"Every {name} in {source} is {number(values[0])}, so there is nothing to learn."
                )
            centre = float(np.median(values))
            if (step := float(np.spacing(np.float32(abs(centre))))) > _TUNING.coarsest_step * spread:
                offset = round(centre, -math.ceil(math.log10(spread)) - 1)
                raise UsageError(
                    f"The values of {name} in {source} vary by about {number(spread)}, but a model's float32 "
                    f"outputs come in steps of {number(step)} at their size. Subtract an offset such as "
                    f"{offset:.15g} from the column, and add it to the predictions."
                )
            if far := (own > _TUNING.far_out).nonzero()[:, 0].tolist():
                examples = some([f"{dataset.train[index].id} ({number(values[index])})" for index in far], 3)
                notice(
                    f"These values of {name} lie far from the rest: {examples}. Check that they are meant."
                )

    def solve(
        self, features: Tensor, targets: Tensor, folds: Tensor, penalty: float | None, device: torch.device
    ) -> Solution:
        """A sample that is missed by far is weighed down, so that one slip can't bend the whole head."""
        bounded = targets.clamp(-_TUNING.far_out, _TUNING.far_out)
        solution = solve_ridge(features, bounded, folds, penalty, apart=True)
        errors = torch.zeros(len(targets))
        errors[solution.held_out] = (solution.outputs - targets[solution.held_out]).abs().amax(1)
        if errors.max() <= _TUNING.worst_error:
            return solution
        return solve_ridge(
            features, targets, folds, penalty, (_TUNING.worst_error / errors).clamp(max=1) ** 4, apart=True
        )

    def losses(self, held_out: Scores, train_targets: Tensor) -> Tensor:
        floor = torch.where(self._units.stops_at_zero, -self._units.centre / self._units.spread, -torch.inf)
        errors = (held_out.outputs.maximum(floor.float()) - held_out.targets).abs()
        return errors.clamp(max=_TUNING.worst_error).mean(1)

    def room_to_gain(self, evidence: Evidence) -> float:
        """The error, as a share of that of guessing the median."""
        guess = evidence.held_out._replace(outputs=torch.zeros_like(evidence.held_out.outputs))
        own, baseline = (
            self.losses(each, evidence.train_targets).sum() for each in (evidence.held_out, guess)
        )
        return min(1, float(own / baseline.clamp(min=1e-9)))

    def objective(
        self, head: nn.Module, train_targets: Tensor, settings: Steps, device: torch.device
    ) -> Objective:
        return _AbsoluteError(self._units.spread)

    def calibrate(self, evidence: Evidence) -> Decision:
        return ValueDecision(self, evidence, self._units)

    def _fifth(self, sample: Sample, column: int) -> int:
        return int(np.searchsorted(self._edges[column], self.interpreter.truths([sample])[0, column]))


@dataclass
class _AbsoluteError(Objective):
    spread: Tensor

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.smooth_l1_loss(outputs, targets, beta=_TUNING.smooth_within)

    def measure(self, validation: Scores) -> Score:
        errors = (validation.outputs - validation.targets).abs() * self.spread
        return Score("mean_absolute_error", float(errors.mean()))
