"""Climbs the ladder: tries candidates in turn, and keeps the best."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import nn

from zoo.data.pictures.decode import Changed
from zoo.data.samples import Sample
from zoo.data.splits import folds
from zoo.errors import ZooError
from zoo.fit import distributed
from zoo.fit.assembly.candidate import Candidate, assemble
from zoo.fit.device import Device
from zoo.fit.fitting import cross_validate, fit, refit
from zoo.fit.methods.working_copy import Trained
from zoo.fit.steps.loop import Watch
from zoo.fit.teacher import teacher_candidate, teacher_features
from zoo.preparation.prepare import Data
from zoo.progress import notice, status
from zoo.recipe.files import updated
from zoo.recipe.methods import Steps
from zoo.recipe.settings import SEARCH_KEYS, Entrant, Recipe
from zoo.search import choice
from zoo.search.choice import Losses, Trial
from zoo.search.clock import Clock
from zoo.search.journal import Journal
from zoo.search.ladder import ladder_for, with_student, without_search
from zoo.search.limits import Limits
from zoo.search.order import Order
from zoo.search.planner import Plan, Planner, assembled
from zoo.search.standings import Standings, held_out_answers, record_for
from zoo.tasks.evidence import Scores
from zoo.tasks.results import CandidateRecord


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/field.py."""

    few_to_judge: int = 100
    watched: tuple[float, float] = (0.4, 0.75)
    leeway: float = 4
    """In that part of a run, it is stopped if its loss is over `1 + leeway * (the share left)` times the leader's."""


_TUNING = _Tuning()


class Outcome(NamedTuple):
    trained: Trained
    """The winner, which has learnt from all its training samples."""
    candidates: Sequence[CandidateRecord]
    stand_ins: Mapping[Sample, Any]
    """See `choice.stand_ins`."""
    key: str
    checkpoints: Sequence[str]
    """The keys of the states that a finished run no longer needs."""


class _Stopped(Exception):
    """Ends a trial early. Its argument says why."""


class Search:
    """Where the recipe says what to train, that is the only candidate."""

    def __init__(
        self, recipe: Recipe, data: Data, own_network: nn.Module | None, device: Device, clock: Clock
    ) -> None:
        self._recipe, self._data, self._device, self._has_budget = recipe, data, device, clock.has_budget
        self._ladder = ladder_for(recipe, data, has_own_network=own_network is not None)
        self._limits = Limits(recipe, data, device)
        if self._ladder:
            self._start_from(self._ladder.starts)
        else:
            named = recipe if own_network is not None else with_student(recipe, data)
            self._first = assemble(without_search(named), data, own_network)
            self._limits.check(self._first)
        self.key = self._first.run_key(data, device)
        """A hash of all that decides the search, the machine's speed aside."""
        if self._ladder or self._limits:
            asked = recipe.model_dump_json(include={*SEARCH_KEYS, "size"})
            self.key = hashlib.sha256(f"{self.key} {asked}".encode()).hexdigest()[:32]
        self._journal = Journal(f"{self.key}-search")
        self._planner = Planner(recipe, data, device, clock, self._journal)
        self._standings = Standings(self._first)
        self._trials = self._standings.trials
        self._checkpoints = [self.key]
        self._fine_tuned: tuple[int, Plan, Trained] | None = None
        """The last such trial of tags or numbers. Classes have no time to spare for a second look."""

    def run(self) -> Outcome:
        ladder = self._ladder
        if self._recipe.teacher and self._has_budget:  # so that plans are made with the time that this leaves
            splits = self._first.splits
            samples = [*splits.train, *splits.validation, *self._data.teaching.unlabelled]
            teacher_features(self._recipe, self._data, self._device, samples)
        standings = self._standings
        standings.leading, standings.leader = self._first_rung()
        order = (
            Order(ladder, standings, self._is_within_limits, self._has_budget, self._teacher_losses)
            if ladder
            else ()
        )
        for entrant, is_further in order:
            planned = partial(self._planner.challenger, entrant, standings.leading, may_repeat=is_further)
            self._challenge(entrant, planned)
        if standings.leading.entrant and ladder and not ladder.is_listed:
            self._challenge(standings.leading.entrant, partial(self._planner.longer, standings.leading))
        if self._fine_tuned:
            self._settle(*self._fine_tuned)
        winner = standings.winner()
        if len(self._trials) > 1:
            status(f"Chosen: {self._trials[winner].record.name}.")
        return Outcome(
            refit(
                replace(
                    standings.leader, candidate=self._planner.finishing(standings.leading, standings.leader)
                ),
                self._data,
            ),
            choice.records(self._trials, winner),
            choice.stand_ins(self._trials, winner, self._first.task, self._recipe.seed),
            self.key,
            self._checkpoints,
        )

    def _start_from(self, starts: Sequence[Entrant]) -> None:
        """Drop those that are over the limits, up to the first that is not."""
        while starts and not self._limits.allow(starts[0], is_last=len(starts) == 1):
            starts = starts[1:]
        if not starts:
            raise self._limits.error()
        self._starts, self._first = starts, assembled(starts[0], self._recipe, self._data)

    def _first_rung(self) -> tuple[Plan, Trained]:
        while True:
            plan = self._planner.first(self._starts, self._first) if self._ladder else Plan(self._first)
            try:
                return plan, self._try(plan)
            except _Stopped as stop:  # its file is over the limits
                status(f"Stopped: {stop}.")
                self._trials.clear()
                self._start_from(self._starts[self._starts.index(plan.entrant) + 1 :] if plan.entrant else ())

    def _is_within_limits(self, entrant: Entrant) -> bool:
        with _left_out_on_failure(entrant.backbone.name):
            return self._limits.allow(entrant)
        return False

    def _teacher_losses(self, name: str) -> Losses | None:
        if self._planner.can_spare(1, self._standings.leading):
            status(f"Trying {name} as a teacher.")
            with _left_out_on_failure(name):
                teacher = teacher_candidate(name, self._recipe, self._data)
                return self._standings.losses(cross_validate(teacher, self._data, self._device).held_out)
        return None

    def _challenge(self, entrant: Entrant, planned: Callable[[], Plan | None]) -> None:
        with _left_out_on_failure(entrant.backbone.name):
            if plan := planned():
                trained, position = self._try(plan), len(self._trials) - 1
                if trained.epochs and plan.candidate.task.habits.needs_detail and not self._has_budget:
                    self._fine_tuned = position, plan, trained
                if self._standings.winner() == position:
                    self._standings.leading, self._standings.leader = plan, trained

    def _settle(self, position: int, plan: Plan, trained: Trained) -> None:
        """A fine-tuned candidate that is ahead, though on too few samples to win, is measured on as many again."""
        losses, winner = self._trials[position].losses, self._standings.winner()
        is_open = winner != position and len(losses) < _TUNING.few_to_judge
        if is_open and distributed.from_main(lambda: choice.is_ahead(losses, self._trials[winner].losses)):
            self._try_another_fifth(position, plan.candidate)
            if self._standings.winner() == position:
                self._standings.leading, self._standings.leader = plan, trained

    def _try_another_fifth(self, position: int, candidate: Candidate) -> None:
        """Train a candidate again without other samples, and add their answers to its trial."""
        status(
            f"Trying {self._trials[position].record.name} on another fifth, since it is ahead, but not clearly."
        )
        splits, seed, start = candidate.splits, candidate.recipe.seed + 1, time.perf_counter()
        fold_of = folds(splits.train, 4, seed, candidate.task.stratum)
        learnt, held = (list(compress(splits.train, own)) for own in (fold_of > 0, fold_of == 0))
        again = replace(
            candidate,
            recipe=updated(candidate.recipe, {"seed": seed % 2**32}),
            splits=replace(splits, train=[*learnt, *splits.validation], validation=held),
        )
        self._checkpoints.append(again.run_key(self._data, self._device))
        trained, last = fit(again, self._data, self._device), self._trials[position]
        assert last.evaluation
        self._trials[position] = replace(
            last,
            record=replace(last.record, seconds=last.record.seconds + time.perf_counter() - start),
            losses={**last.losses, **self._standings.losses(trained.evidence.held_out)},
            evaluation=replace(
                last.evaluation, answers=[*last.evaluation.answers, *held_out_answers(trained).answers]
            ),
        )

    def _try(self, plan: Plan) -> Trained:
        """Fit a candidate, and add its trial."""
        candidate, record, start = plan.candidate, record_for(plan), time.perf_counter()
        if self._trials:
            status(f"Trying {record.name}.")
        if plan.entrant:
            epochs, augment = (getattr(candidate.method, key, None) for key in ("epochs", "augment"))
            self._journal.add(plan.name, epochs=epochs, is_augmented=bool(augment))
        self._checkpoints.append(candidate.run_key(self._data, self._device))
        try:
            trained = fit(candidate, self._data, self._device, self._watch(plan))
            if self._limits:
                trained = replace(trained, footprint=(cost := self._limits.of_file(trained)))
                if not self._limits.fit(record.name, cost):
                    raise _Stopped(
                        f"over the limit, with {cost.megabytes:.3g} MB and {cost.milliseconds:.3g} ms"
                    )
        except _Stopped as stop:
            record = replace(record, seconds=time.perf_counter() - start, stopped=str(stop))
            self._trials.append(Trial(record, {}, None))
            raise
        seconds = self._journal.get(plan.name).get("seconds", time.perf_counter() - start)
        if plan.entrant:
            self._journal.add(plan.name, seconds=seconds)
        repeats = self._standings.winner() if plan.is_longer_run else None
        assert trained.footprint
        record = replace(record, seconds=seconds, **trained.footprint._asdict())
        self._trials.append(
            Trial(
                record,
                self._standings.losses(trained.evidence.held_out),
                held_out_answers(trained),
                not trained.epochs,
                repeats,
            )
        )
        return trained

    def _watch(self, plan: Plan) -> Watch | None:
        """Stops a challenger that is far behind the leader, or that can't end in time."""
        if not self._trials or not isinstance(method := plan.candidate.method, Steps):
            return None
        leader, ends = self._standings.best_losses, list[float]()

        def watch(epoch: int, scores: Scores) -> None:
            done, losses, when = (
                epoch / method.epochs,
                self._standings.losses(scores),
                f"after {epoch} of {method.epochs} epochs",
            )
            is_behind = (
                _TUNING.watched[0] <= done <= _TUNING.watched[1]
                and choice.loss_ratio(losses, leader) > 1 + _TUNING.leeway * (1 - done)
                and choice.wins_clearly(leader, losses)
            )
            if distributed.from_main(lambda: is_behind and not plan.is_longer_run):
                raise _Stopped(f"far behind {when}")
            ends.append(distributed.from_main(time.monotonic))
            each = (ends[-1] - ends[0]) / max(1, len(ends) - 1)
            if not self._planner.can_go_on(plan, self._standings.leading, method.epochs - epoch, each):
                raise _Stopped(f"out of time {when}")

        return watch


@contextmanager
def _left_out_on_failure(backbone: str) -> Iterator[None]:
    """A challenger that can't be built or trained costs the run nothing but its time."""
    try:
        yield
    except _Stopped as stop:
        status(f"Stopped: {stop}.")
    except Changed:
        raise
    except (ZooError, torch.OutOfMemoryError) as error:
        if distributed.world_size() > 1:  # the others may not have failed, and would wait for this one
            raise
        notice(f"The candidate {backbone} was left out. {error}")
