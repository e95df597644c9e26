"""Decides whether a candidate fits in the budget, and for how many epochs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from zoo.fit.candidate import Candidate, assemble
from zoo.fit.defaults import refit_epochs
from zoo.fit.device import Device
from zoo.preparation.prepare import Data
from zoo.progress import notice
from zoo.recipe.files import updated
from zoo.recipe.methods import Steps
from zoo.recipe.settings import Entrant, Recipe
from zoo.search.clock import Clock
from zoo.search.journal import Journal
from zoo.search.ladder import recipe_for
from zoo.search.pace import Pace, measure_pace


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/field.py."""

    usual_run: tuple[float, float] = (0.5, 1)
    longer_run: tuple[float, float] = (1.5, 6)
    """Runs are fitted to the budget between these multiples of their usual epochs."""
    margin: float = 1.1
    """A plan allows so many times its estimate."""
    guess_error: float = 4
    """A rung's `cost` is taken to be at most so many times too high."""


_TUNING = _Tuning()


class Plan(NamedTuple):
    candidate: Candidate
    entrant: Entrant | None = None
    """None where there is no search."""
    pace: Pace | None = None
    """None where there is no budget."""
    is_longer_run: bool = False

    @property
    def name(self) -> str:
        """What the journal calls it."""
        return journal_name(self.entrant, self.is_longer_run) if self.entrant else ""


def journal_name(entrant: Entrant, is_longer_run: bool = False) -> str:
    return entrant.model_dump_json(exclude={"cost"}) + " longer" * is_longer_run


def assembled(entrant: Entrant, recipe: Recipe, data: Data) -> Candidate:
    """With the random weights that a run of that entrant alone would start from."""
    torch.manual_seed(recipe.seed)
    return assemble(recipe_for(entrant, recipe), data, competing=True)


class Planner:
    """A trial that the journal has is planned as it was before, so that it resumes."""

    def __init__(self, recipe: Recipe, data: Data, device: Device, clock: Clock, journal: Journal) -> None:
        self._recipe, self._data, self._device, self._clock, self._journal = (
            recipe,
            data,
            device,
            clock,
            journal,
        )

    def first(self, starts: Sequence[Entrant], highest: Candidate) -> Plan:
        """The first of `starts` that fits. `highest` is the first one's candidate."""
        if not self._clock.has_budget:
            return Plan(highest, starts[0])
        begun = [entrant for entrant in starts if self._journal.get(journal_name(entrant))]
        for entrant in begun or starts:
            plan = self._timed(entrant, highest if entrant is starts[0] else None)
            if fitted := self._fitted(plan, None, _TUNING.usual_run):
                return fitted
        notice(f"A budget of {self._recipe.budget} is too short for even the quickest candidate.")
        return plan

    def challenger(self, entrant: Entrant, leader: Plan) -> Plan | None:
        """None if it does not fit in the time that is left."""
        if not (leader.pace and leader.entrant):
            return Plan(assembled(entrant, self._recipe, self._data), entrant)
        # Merely loading its weights takes time, and may mean a download.
        guess = (
            leader.pace.to_try(leader.candidate) * entrant.cost / leader.entrant.cost / _TUNING.guess_error
        )
        if guess + self._to_finish(leader) > self._clock.left() and not self._journal.get(
            journal_name(entrant)
        ):
            return None
        return self._fitted(self._timed(entrant), leader, _TUNING.usual_run)

    def longer(self, leader: Plan) -> Plan | None:
        """The leader again, for as many more epochs as fit."""
        if not (leader.pace and isinstance(leader.candidate.method, Steps)):
            return None
        return self._fitted(leader._replace(is_longer_run=True), leader, _TUNING.longer_run)

    def can_go_on(self, plan: Plan, leader: Plan, seconds: float) -> bool:
        """Whether a trial may take so many more seconds, and leave time to save it or to finish the leader."""
        if not plan.pace:
            return True
        saving = plan.pace.to_save(plan.candidate, self._data)
        return seconds + max(saving, self._to_finish(leader) / 2) <= self._clock.left()

    def finishing(self, plan: Plan) -> Candidate:
        """The winner, with its refitting shortened if the trials took longer than was planned."""
        candidate, method = plan.candidate, plan.candidate.method
        if not (plan.pace and isinstance(method, Steps) and method.refit_epochs):
            return candidate
        left = self._clock.left() - plan.pace.to_save(candidate, self._data)
        epochs = max(1, round(method.refit_epochs * min(1, left / plan.pace.to_refit(candidate))))
        return _with_epochs(candidate, method.epochs, epochs)

    def _timed(self, entrant: Entrant, candidate: Candidate | None = None) -> Plan:
        candidate = candidate or assembled(entrant, self._recipe, self._data)
        return Plan(candidate, entrant, measure_pace(candidate, self._device))

    def _fitted(self, plan: Plan, leader: Plan | None, lengths: tuple[float, float]) -> Plan | None:
        """The plan at its longest that fits."""
        method, begun, left = plan.candidate.method, self._journal.get(plan.name), self._clock.left()
        if not isinstance(method, Steps):
            return plan if begun or self._seconds(plan, leader) <= left else None
        least, most = (math.ceil(method.epochs * multiple) for multiple in lengths)
        for epochs in [begun["epochs"]] if begun else range(most, least - 1, -1):
            sized = plan._replace(candidate=_with_epochs(plan.candidate, epochs, refit_epochs(epochs)))
            if begun or self._seconds(sized, leader) <= left:
                return sized
        return None

    def _seconds(self, plan: Plan, leader: Plan | None) -> float:
        """To try a candidate, and then to finish it or the leader."""
        assert plan.pace
        finishing = max(self._to_finish(plan), self._to_finish(leader) if leader else 0)
        return plan.pace.to_try(plan.candidate) * _TUNING.margin + finishing

    def _to_finish(self, plan: Plan) -> float:
        assert plan.pace
        return plan.pace.to_refit(plan.candidate) + plan.pace.to_save(plan.candidate, self._data)


def _with_epochs(candidate: Candidate, epochs: int, refit: int) -> Candidate:
    lengths = {"epochs": epochs, "refit_epochs": refit}
    settings = {f"training.{key}": value for key, value in lengths.items()}
    return replace(
        candidate,
        recipe=updated(candidate.recipe, settings),
        defaults=candidate.defaults
        | {key: value for key, value in settings.items() if key in candidate.defaults},
        method=candidate.method.model_copy(update=lengths),
    )
