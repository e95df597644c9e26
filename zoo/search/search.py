"""Climbs the ladder: tries candidates in turn, and keeps the best."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from zoo.fit.candidate import Candidate, assemble
from zoo.fit.device import Device
from zoo.fit.fitting import Trained, fit, refit
from zoo.fit.steps.loop import Watch
from zoo.inputs.pictures import Pictures
from zoo.preparation.prepare import Data
from zoo.progress import collected_notices, hushed, notice, status
from zoo.recipe.files import updated
from zoo.recipe.methods import Steps
from zoo.recipe.settings import SEARCH_KEYS, Entrant, Recipe
from zoo.search import choice
from zoo.search.choice import Losses, Trial
from zoo.search.clock import Clock
from zoo.search.journal import Journal
from zoo.search.ladder import Ladder, ladder_for, without_search
from zoo.search.limits import Limits
from zoo.search.planner import Plan, Planner, assembled, journal_name
from zoo.tasks.evaluation import Evaluation
from zoo.tasks.evidence import Scores
from zoo.tasks.results import CandidateRecord
from zoo.text import counted


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/field.py."""

    little_to_gain: float = 0.025
    """Without a budget, a leader with no more room than this ends the search. With one, it must have none."""
    fewest_samples: int = 30
    fewest_to_fine_tune: tuple[int, int] = (100, 50)
    """Samples and groups. Fine-tuning is judged, and measured, on only a fifth of them."""
    rare: int = 10
    """A stratum is rare with fewer samples than this, and no more than a third as many as the largest."""
    most_rare_strata: float = 0.25
    """With a greater share of rare strata, that fifth would hardly show how they fare, so nothing is fine-tuned."""
    few_to_judge: int = 100
    far_ahead: float = 0.5
    """Fine-tuning that ends with this share of the first rung's loss is beyond the reach of frozen features."""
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
            self._first = assemble(without_search(recipe), data, own_network)
            self._limits.check(self._first)
        self.key = self._first.run_key(data, device)
        """A hash of all that decides the search, the machine's speed aside."""
        if self._ladder:
            asked = recipe.model_dump_json(include={*SEARCH_KEYS, "size"})
            self.key = hashlib.sha256(f"{self.key} {asked}".encode()).hexdigest()[:32]
        self._journal = Journal(f"{self.key}-search")
        self._planner = Planner(recipe, data, device, clock, self._journal)
        self._trials: list[Trial] = []
        self._checkpoints = [self.key]

    def run(self) -> Outcome:
        ladder = self._ladder
        self._leading, self._leader = self._first_rung()
        for entrant in self._entrants(ladder) if ladder else ():
            may_repeat = bool(ladder and entrant in ladder.further)
            self._challenge(
                entrant, partial(self._planner.challenger, entrant, self._leading, may_repeat=may_repeat)
            )
        if self._leading.entrant and ladder and not ladder.is_listed:
            self._challenge(self._leading.entrant, partial(self._planner.longer, self._leading))
        winner = self._winner()
        if len(self._trials) > 1:
            status(f"Chosen: {self._trials[winner].record.name}.")
        return Outcome(
            refit(
                replace(self._leader, candidate=self._planner.finishing(self._leading, self._leader)),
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

    def _entrants(self, ladder: Ladder) -> Iterator[Entrant]:
        """Each is picked once the last has been tried. Of the further ones, those of the leader's kind go first."""
        tried = {self._leading.name}
        if ladder.is_listed:
            yield from filter(
                self._limits.allow, (own for own in ladder.next if journal_name(own) not in tried)
            )
            return
        can_fine_tune = _can_judge_on_a_fifth(self._first)
        for entrants in (ladder.next, ladder.further):
            waiting = [entrant for entrant in entrants if can_fine_tune or not entrant.freeze]
            while waiting and self._has_room():
                if entrants is ladder.further:
                    waiting.sort(
                        key=lambda entrant: (bool(entrant.freeze) != self._is_led_by_steps, entrant.cost)
                    )
                entrant = waiting.pop(0)
                if distributed.from_main(partial(self._is_hopeless, entrant, self._winner())):
                    continue
                stand_ins = ladder.smaller if entrant.freeze and entrants is ladder.next else ()
                allowed = next(filter(self._limits.allow, (entrant, *stand_ins)), None)
                if allowed and journal_name(allowed) not in tried:
                    tried.add(journal_name(allowed))
                    yield allowed

    @property
    def _is_led_by_steps(self) -> bool:
        return isinstance(self._leader.candidate.method, Steps)

    def _is_hopeless(self, entrant: Entrant, leader: int) -> bool:
        """A stopped backbone is not fine-tuned again, and none is tried frozen once fine-tuning is far ahead."""
        if entrant.freeze:
            return any(t.record.stopped and t.record.backbone == entrant.backbone.name for t in self._trials)
        ratio = choice.loss_ratio(self._trials[leader].losses, self._trials[0].losses)
        return self._is_led_by_steps and ratio < _TUNING.far_ahead

    def _has_room(self) -> bool:
        """Whether the leader could be beaten clearly."""
        if len(self._trials[0].losses) < _TUNING.fewest_samples:
            return False
        if self._has_budget and self._is_led_by_steps:
            return True  # a fifth of the samples can all be right by luck
        room = self._first.task.room_to_gain(self._leader.evidence)
        return distributed.from_main(lambda: room > (0 if self._has_budget else _TUNING.little_to_gain))

    def _winner(self) -> int:
        return distributed.from_main(lambda: choice.choose(self._trials))

    def _challenge(self, entrant: Entrant, planned: Callable[[], Plan | None]) -> None:
        """A challenger that can't be built or trained costs the run nothing but its time."""
        try:
            if plan := planned():
                trained = self._try(plan)
                if distributed.from_main(partial(self._is_undecided, plan.candidate)):
                    self._try_another_fifth(plan.candidate)
                if self._winner() == len(self._trials) - 1:
                    self._leading, self._leader = plan, trained
        except _Stopped as stop:
            status(f"Stopped: {stop}.")
        except Changed:
            raise
        except (ZooError, torch.OutOfMemoryError) as error:
            if distributed.world_size() > 1:  # the others may not have failed, and would wait for this one
                raise
            notice(f"The candidate {entrant.backbone.name} was left out. {error}")

    def _is_undecided(self, candidate: Candidate) -> bool:
        """Whether the last trial is ahead, though on too few samples to win. Classes have no time to spare for that."""
        last, leader = self._trials[-1], self._trials[self._winner()]
        return (
            candidate.task.habits.needs_detail
            and not (self._has_budget or last.is_solved or last is leader)
            and len(last.losses) < _TUNING.few_to_judge
            and choice.loss_ratio(last.losses, leader.losses) < 1
        )

    def _try_another_fifth(self, candidate: Candidate) -> None:
        """Train the last candidate again without other samples, and add their answers to its trial."""
        status("It is ahead, but not clearly, so it is tried on another fifth of the samples.")
        splits, seed, start = candidate.splits, candidate.recipe.seed + 1, time.perf_counter()
        fold_of = folds(splits.train, 4, seed, candidate.task.stratum)
        learnt, held = (list(compress(splits.train, own)) for own in (fold_of > 0, fold_of == 0))
        again = replace(
            candidate,
            recipe=updated(candidate.recipe, {"seed": seed % 2**32}),
            splits=replace(splits, train=[*learnt, *splits.validation], validation=held),
        )
        self._checkpoints.append(again.run_key(self._data, self._device))
        trained, last = fit(again, self._data, self._device), self._trials[-1]
        assert last.evaluation
        self._trials[-1] = replace(
            last,
            record=replace(last.record, seconds=last.record.seconds + time.perf_counter() - start),
            losses={**last.losses, **self._losses(trained.evidence.held_out)},
            evaluation=replace(
                last.evaluation, answers=[*last.evaluation.answers, *_held_out(trained).answers]
            ),
        )

    def _try(self, plan: Plan) -> Trained:
        """Fit a candidate, and add its trial."""
        candidate, record, start = plan.candidate, _record(plan), time.perf_counter()
        if self._trials:
            status(f"Trying {record.name}.")
        if plan.entrant:
            self._journal.add(plan.name, epochs=getattr(candidate.method, "epochs", None))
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
        repeats = self._winner() if plan.is_longer_run else None
        assert trained.footprint
        record = replace(record, seconds=seconds, **trained.footprint._asdict())
        self._trials.append(
            Trial(
                record,
                self._losses(trained.evidence.held_out),
                _held_out(trained),
                not trained.epochs,
                repeats,
            )
        )
        return trained

    def _losses(self, scores: Scores) -> Losses:
        task, splits = self._first.task, self._first.splits
        if not scores.samples:
            return {}
        losses = task.losses(scores, task.targets([*splits.train, *splits.validation]))
        return dict(zip(scores.samples, losses.tolist(), strict=True))

    def _watch(self, plan: Plan) -> Watch | None:
        """Stops a challenger that is far behind the leader, or that can't end in time."""
        if not self._trials or not isinstance(method := plan.candidate.method, Steps):
            return None
        leader, ends = self._trials[self._winner()].losses, list[float]()

        def watch(epoch: int, scores: Scores) -> None:
            done, losses, when = (
                epoch / method.epochs,
                self._losses(scores),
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
            if not self._planner.can_go_on(plan, self._leading, method.epochs - epoch, each):
                raise _Stopped(f"out of time {when}")

        return watch


def _held_out(trained: Trained) -> Evaluation[Any]:
    with hushed(True), collected_notices():  # the winner's are given when it is calibrated for good
        return trained.candidate.task.calibrate(trained.evidence).held_out(trained.evidence)


def _can_judge_on_a_fifth(candidate: Candidate) -> bool:
    counts = Counter(map(candidate.task.stratum, candidate.splits.train)).values()
    rare = sum(count < _TUNING.rare and 3 * count <= max(counts) for count in counts)
    groups = len({sample.group or sample for sample in candidate.splits.train})
    fewest_samples, fewest_groups = _TUNING.fewest_to_fine_tune
    return (
        sum(counts) >= fewest_samples
        and groups >= fewest_groups
        and rare <= _TUNING.most_rare_strata * len(counts)
    )


def _record(plan: Plan) -> CandidateRecord:
    candidate = plan.candidate
    backbone = plan.entrant.backbone.name if plan.entrant else candidate.backbone
    recipe, model_input = candidate.recipe, candidate.preprocessing.input
    if not isinstance(method := candidate.method, Steps):
        how = "frozen"
    else:
        part = f" after {', '.join(recipe.freeze)}" if recipe.freeze not in ((), ("none",)) else ""
        how = f"{'fine-tuned' if recipe.freeze else 'trained'}{part}, {counted(method.epochs, 'epoch')}"
    how += f", read at {counted(recipe.depths, 'depth')}" if recipe.depths else ""
    how += ", 8-bit weights" if recipe.weight_bits == 8 else ""
    return CandidateRecord(
        backbone, max(model_input.shape[:2]) if isinstance(model_input, Pictures) else None, how
    )
