"""From a network's outputs to values in the user's units, each with a conformal interval (Lei and others, 2018)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo.tasks.evaluation import Suspect
from zoo.tasks.evidence import Evidence
from zoo.tasks.regression.interpreter import ValueInterpreter
from zoo.tasks.regression.metrics import COVERAGE, ValueAnswer, ValueEvaluation
from zoo.tasks.task import Decision, Task
from zoo.tasks.unknown.gate import Unknown

_HALF_TRUSTED = 30
"""With so many held-out samples, half of the trend in their errors is believed."""
_NARROWEST = 0.3
"""As a share of the usual width."""
_SUSPECT = 3
"""A label is suspect at so many times the distance from the value to the interval's end."""
_BEYOND = 0.25
"""A value is unknown if it lies so far outside the training values, as a share of their range."""
_NO_FLOOR = -3e38


class Units(NamedTuple):
    """A network's outputs are `(value - centre) / spread`."""

    centre: Tensor
    spread: Tensor
    stops_at_zero: Tensor
    """True for a column whose least training value is zero, as a count's is."""


class _Reach(nn.Module):
    """The distance from a value to its interval's ends. It follows the value, as errors often do."""

    intercept: Tensor
    slope: Tensor
    least: Tensor

    def __init__(self, outputs: Tensor, targets: Tensor) -> None:
        super().__init__()
        if not (count := len(outputs)):  # then as wide as the training values lie
            outputs = torch.zeros(1, outputs.shape[1])
            targets, count = outputs + 0.6, 1
        errors = (outputs - targets).abs()
        usual = errors.minimum(errors.quantile(0.95, 0))
        offsets = outputs - outputs.mean(0)
        slope = (offsets * usual).sum(0) / (offsets.square().sum(0) + 1e-9) * count / (count + _HALF_TRUSTED)
        line = usual.mean(0) - slope * outputs.mean(0), slope, _NARROWEST * usual.mean(0) + 1e-6
        ratios = errors / (line[0] + line[1] * outputs).maximum(line[2])
        level = COVERAGE * (count + 1) / count
        # Too few samples to hold the quantile must be reached beyond.
        beyond = math.sqrt(max(1, COVERAGE / (1 - COVERAGE) / count))
        factor = ratios.quantile(min(1, level), 0).clamp(min=1) * beyond
        for name, values in zip(("intercept", "slope", "least"), line, strict=True):
            self.register_buffer(name, values * factor)

    def forward(self, outputs: Tensor) -> Tensor:
        return (self.intercept + self.slope * outputs).maximum(self.least)


class ValueDecision(Decision):
    output_names = ("value", "low", "high", "unknown")
    centre: Tensor
    spread: Tensor
    floor: Tensor
    bounds: Tensor
    takes_whole: Tensor

    def __init__(self, task: Task, evidence: Evidence, units: Units) -> None:
        super().__init__(task)
        self.unknown = Unknown(evidence, task.recipe.unknown_share)
        self.register_buffer("centre", units.centre.float())
        self.register_buffer("spread", units.spread.float())
        self.register_buffer("floor", torch.where(units.stops_at_zero, 0, _NO_FLOOR))
        self.reach = _Reach(evidence.held_out.outputs, evidence.held_out.targets)
        least, most = self.calibrated(evidence.train_targets).aminmax(dim=0)
        margin = _BEYOND * (most - least) if self.flags_unknown else -_NO_FLOOR
        self.register_buffer("bounds", torch.stack([least - margin, most + margin]))
        # Where nearly every count is hit, the errors are only noise about a whole number, which refitting shifts.
        learnt, truths, answers = map(self.calibrated, (evidence.train_targets, *evidence.held_out[1:]))
        is_hit = ((answers.maximum(self.floor) - truths).abs() < 0.5).float().mean(0) >= COVERAGE
        self.register_buffer("takes_whole", is_hit & ((learnt - learnt.round()).abs() < 1e-3).all(0))

    def forward(
        self, outputs: Tensor, embedding: Tensor, inputs: Tensor, midway: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        value, low, high = self._estimates(outputs, self.reach(outputs))
        # No held-out error speaks for a value that is unlike all those that were learnt.
        is_beyond = torch.maximum(self.bounds[0] - value, value - self.bounds[1]).amax(1) > 0
        return value, low, high, self.unknown(outputs, embedding, inputs, midway) | is_beyond

    def calibrated(self, outputs: Tensor) -> Tensor:
        return outputs * self.spread + self.centre

    def held_out(self, evidence: Evidence) -> ValueEvaluation:
        (samples, targets, outputs), interpreter = evidence.held_out, self._task.interpreter
        assert isinstance(interpreter, ValueInterpreter)
        reaches = torch.empty_like(outputs)
        for own in evidence.fold_masks():
            reaches[own] = _Reach(outputs[~own], targets[~own])(outputs[own])
        value, low, high = (each.numpy() for each in self._estimates(outputs, reaches))
        rows = zip(
            samples,
            interpreter.truths(samples),
            value,
            low,
            high,
            self.unknown.held_out(evidence),
            strict=True,
        )
        return interpreter.evaluation([ValueAnswer(*row) for row in rows])

    def suspects(self, evidence: Evidence, tested: Sequence[ValueAnswer] = ()) -> list[Suspect]:
        known = ValueEvaluation(self._task.interpreter.labels, self._unseen_answers(evidence, tested))
        reaches = known.column("high") - known.column("value")
        # Where most values are hit exactly, a narrow interval says little about how far a right label can lie.
        excess = known.errors / np.maximum(reaches, 0.5 * self.spread.numpy())
        return [
            Suspect(
                known.answers[row].sample,
                known.values_text(known.answers[row].value),
                None,
                known.labels[excess[row].argmax()],
            )
            for row in np.argsort(-excess.max(1), kind="stable")
            if excess[row].max() > _SUSPECT
        ]

    def _estimates(self, outputs: Tensor, reach: Tensor) -> list[Tensor]:
        value, low, high = (
            self.calibrated(each).maximum(self.floor) for each in (outputs, outputs - reach, outputs + reach)
        )
        whole = torch.where(self.takes_whole, (value + 0.5).floor(), value)
        return [value, low.minimum(whole), high.maximum(whole)]
