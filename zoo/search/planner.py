"""Decides whether a candidate fits in the budget, and for how many epochs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

import torch

from zoo.fit import distributed
from zoo.fit.assembly.candidate import Candidate, assemble
from zoo.fit.assembly.defaults import refit_epochs
from zoo.fit.device import Device
from zoo.fit.methods.working_copy import Trained
from zoo.preparation.prepare import Data
from zoo.progress import notice
from zoo.recipe.files import updated
from zoo.recipe.methods import Augmentation, Steps
from zoo.recipe.settings import ENTRANT_KEYS, Entrant, Recipe
from zoo.search.clock import Clock
from zoo.search.journal import Journal
from zoo.search.ladder import recipe_for
from zoo.search.pace import Pace, measure_pace, on_its_own_engine


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/field.py."""

    usual_run: tuple[float, float] = (0.5, 1)
    augmented_run: tuple[float, float] = (0.75, 1)
    longer_run: tuple[float, float] = (1.5, 6)
    """Runs are fitted to the budget between these multiples of their usual epochs."""
    reserved: tuple[float, float] = (3, 0.5)
    """Challengers leave a fine-tuned leader time to run so many times longer, up to this share of the budget."""
    least_refit: float = 0.5
    most_refit: float = 4
    """Refitting takes the time that is left. It begins by unsettling the weights, so it is never cut by over half."""
    margin: float = 1.1
    """A plan allows so many times its estimate."""
    onnx_time: float = 0.7
    """onnxruntime takes at least this share of PyTorch's time."""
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
    candidate = assemble(recipe_for(entrant, recipe), data, competing=True)
    saved = candidate.recipe.model_dump(mode="json", exclude_none=True)
    chosen = {key: saved[key] for key in ENTRANT_KEYS if saved.get(key) and not getattr(recipe, key)}
    chosen |= {"training.epochs": entrant.epochs} if entrant.epochs else {}
    return replace(candidate, defaults=candidate.defaults | chosen)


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
        plan = None
        for entrant in begun or starts:
            if plan and entrant is not starts[-1] and not self._may_fit(entrant, plan):
                continue
            plan = self._timed(entrant, highest if entrant is starts[0] else None)
            fitted = self._usual_run(plan, None)
            if not fitted and plan.pace and self._may_fit(entrant, plan):
                plan = plan._replace(
                    pace=on_its_own_engine(plan.pace, plan.candidate, self._data, self._device)
                )
                fitted = self._usual_run(plan, None)
            if fitted:
                return fitted
        assert plan
        notice(f"A budget of {self._recipe.budget} is too short for even the quickest candidate.")
        return plan

    def challenger(self, entrant: Entrant, leader: Plan, *, may_repeat: bool) -> Plan | None:
        """None if it does not fit in the time that is left. `may_repeat` keeps some for the leader's longer run."""
        if not (leader.pace and leader.entrant):
            return Plan(assembled(entrant, self._recipe, self._data), entrant)
        name = journal_name(entrant)
        if self._journal.get(name).get("passed_over"):
            return None
        # Merely loading its weights takes time, and may mean a download.
        guess = (
            leader.pace.to_try(leader.candidate) * entrant.cost / leader.entrant.cost / _TUNING.guess_error
        )
        reserve = self._reserve(leader) if may_repeat else 0
        may_fit = self._journal.get(name) or guess + self._to_finish(leader) + reserve <= self._clock.left()
        plan = self._usual_run(self._timed(entrant), leader, reserve) if may_fit else None
        if plan is None:
            self._journal.add(name, passed_over=True)
        return plan

    def can_spare(self, cost: float, leader: Plan) -> bool:
        """Whether there is time for work of this `cost`, with much left to make use of it."""
        if not (leader.pace and leader.entrant):
            return True
        return 3 * leader.pace.to_try(leader.candidate) * cost / leader.entrant.cost <= self._clock.left()

    def longer(self, leader: Plan) -> Plan | None:
        """The leader again, for as many more epochs as fit."""
        if not (leader.pace and isinstance(leader.candidate.method, Steps)):
            return None
        return self._fitted(leader._replace(is_longer_run=True), leader, _TUNING.longer_run)

    def can_go_on(self, plan: Plan, leader: Plan, epochs_left: int, seconds_each: float) -> bool:
        """Whether a trial can end, and leave time for the least that it or the leader needs to be finished."""
        if not (plan.pace and isinstance(method := plan.candidate.method, Steps)):
            return True
        own = method.refit_epochs * _TUNING.least_refit * seconds_each + plan.pace.to_save(
            plan.candidate, self._data
        )
        finishing = max(own, self._to_finish(leader) * _TUNING.least_refit)
        return epochs_left * seconds_each + finishing <= self._clock.left()

    def finishing(self, plan: Plan, trained: Trained) -> Candidate:
        """The winner, with its refitting fitted to the time that is left."""
        candidate, method = plan.candidate, plan.candidate.method
        if not (plan.pace and isinstance(method, Steps) and method.refit_epochs):
            return candidate
        seconds = distributed.from_main(lambda: median(epoch.seconds for epoch in trained.epochs[1:]))
        pace = replace(plan.pace, step=seconds / (len(trained.samples) + plan.pace.unlabelled))
        share = (self._clock.left() - pace.to_save(candidate, self._data)) / pace.to_refit(candidate)
        share = max(min(1, share), share / _TUNING.margin)
        self._journal.add(
            plan.name,
            refit=math.ceil(method.refit_epochs * min(_TUNING.most_refit, max(_TUNING.least_refit, share))),
        )
        return _with_steps(candidate, refit_epochs=self._journal.get(plan.name)["refit"])

    def _may_fit(self, entrant: Entrant, timed: Plan) -> bool:
        """Going by its cost beside one that has been timed, and the quickest that onnxruntime may be."""
        assert timed.entrant
        least = self._seconds(timed, None) * entrant.cost / timed.entrant.cost * _TUNING.onnx_time
        return entrant.backbone != timed.entrant.backbone or least <= self._clock.left()

    def _timed(self, entrant: Entrant, candidate: Candidate | None = None) -> Plan:
        candidate = candidate or assembled(entrant, self._recipe, self._data)
        return Plan(candidate, entrant, measure_pace(candidate, self._data, self._device))

    def _reserve(self, leader: Plan) -> float:
        """The seconds that a longer run of the leader needs, beyond those for finishing it as it is."""
        if not isinstance(method := leader.candidate.method, Steps):
            return 0
        multiple, share = _TUNING.reserved
        longer = _lasting(leader, math.ceil(method.epochs * multiple))
        return min(self._seconds(longer, None), share * self._clock.total) - self._to_finish(leader)

    def _usual_run(self, plan: Plan, leader: Plan | None, reserve: float = 0) -> Plan | None:
        """Short of time, a network with frozen layers goes without augmentation, so that they are computed once."""
        if plan.pace and plan.pace.frozen:
            begun = self._journal.get(plan.name)
            if not (
                begun.get("is_augmented")
                if begun
                else self._fitted(plan, leader, _TUNING.augmented_run, reserve)
            ):
                candidate = _with_steps(plan.candidate, augment=Augmentation())
                plan = plan._replace(
                    candidate=candidate,
                    pace=replace(plan.pace, step=max(plan.pace.step - plan.pace.frozen, plan.pace.step / 10)),
                )
        return self._fitted(plan, leader, _TUNING.usual_run, reserve)

    def _fitted(
        self, plan: Plan, leader: Plan | None, lengths: tuple[float, float], reserve: float = 0
    ) -> Plan | None:
        """The plan at its longest that fits."""
        method, begun = plan.candidate.method, self._journal.get(plan.name)
        left = self._clock.left() - max(0, reserve)
        if not isinstance(method, Steps):
            return plan if begun or self._seconds(plan, leader) <= left else None
        least, most = (math.ceil(method.epochs * multiple) for multiple in lengths)
        for epochs in [begun["epochs"]] if begun else range(most, least - 1, -1):
            sized = _lasting(plan, epochs)
            if begun or self._seconds(sized, leader) <= left:
                return sized
        return None

    def _seconds(self, plan: Plan, leader: Plan | None) -> float:
        """To try a candidate, and then to finish it or the leader."""
        assert plan.pace
        finishing = max(self._to_finish(plan), self._to_finish(leader) if leader else 0)
        return plan.pace.to_try(plan.candidate) * (1 if plan.pace.is_exact else _TUNING.margin) + finishing

    def _to_finish(self, plan: Plan) -> float:
        assert plan.pace
        return plan.pace.to_refit(plan.candidate) + plan.pace.to_save(plan.candidate, self._data)


def _lasting(plan: Plan, epochs: int) -> Plan:
    return plan._replace(
        candidate=_with_steps(plan.candidate, epochs=epochs, refit_epochs=refit_epochs(epochs))
    )


def _with_steps(candidate: Candidate, **changes: Any) -> Candidate:
    method = candidate.method.model_copy(update=changes)
    settings = {f"training.{key}": value for key, value in method.model_dump(include=set(changes)).items()}
    return replace(
        candidate,
        recipe=updated(candidate.recipe, settings),
        defaults=candidate.defaults
        | {key: value for key, value in settings.items() if key in candidate.defaults},
        method=method,
    )
