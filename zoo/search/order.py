"""Picks the candidate to try next, going by how the earlier ones have fared."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from zoo.fit import distributed
from zoo.fit.assembly.candidate import Candidate
from zoo.recipe.methods import Steps
from zoo.recipe.settings import Entrant
from zoo.search import choice
from zoo.search.choice import Losses
from zoo.search.ladder import Ladder
from zoo.search.planner import journal_name
from zoo.search.standings import Standings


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
    far_ahead: float = 0.5
    """Fine-tuning that ends with this share of the first rung's loss is beyond the reach of frozen features."""


_TUNING = _Tuning()


@dataclass(frozen=True)
class Order:
    ladder: Ladder
    standings: Standings
    is_within_limits: Callable[[Entrant], bool]
    has_budget: bool
    teacher_losses: Callable[[str], Losses | None]
    """Cross-validates a backbone, if it can."""

    def __iter__(self) -> Iterator[tuple[Entrant, bool]]:
        """Each entrant, picked once the last has been tried, and whether it is one of the `further` ones."""
        tried = {self.standings.leading.name}
        for alternatives, is_further in self._alternatives():
            if (entrant := next(filter(self.is_within_limits, alternatives), None)) and journal_name(
                entrant
            ) not in tried:
                tried.add(journal_name(entrant))
                yield entrant, is_further

    def _alternatives(self) -> Iterator[tuple[Sequence[Entrant], bool]]:
        """Of the further entrants, those of the leader's kind go first."""
        ladder = self.ladder
        if ladder.is_listed:
            yield from (([entrant], False) for entrant in ladder.next)
            return
        can_fine_tune = _can_judge_on_a_fifth(self.standings.first)
        teacher = None
        if ladder.students and can_fine_tune and self._has_room():
            teacher = self._better_teacher()
            yield (
                [own if teacher else own.model_copy(update={"teacher": None}) for own in ladder.students],
                False,
            )
        is_promising = partial(self._is_promising, since=len(self.standings.trials))
        # A student that is still behind its teacher would not do better alone.
        taught_by = self.standings.leader.candidate.recipe.teacher
        if teacher and self._agreed(choice.loss_ratio(self.standings.best_losses, teacher) <= 1):
            taught_by = None
        for entrant in ladder.next:
            if not (entrant.freeze and (taught_by or not can_fine_tune)) and is_promising(entrant):
                yield [entrant, *(ladder.smaller if entrant.freeze else ladder.quicker)], False
        waiting = [entrant for entrant in ladder.further if can_fine_tune or not entrant.freeze]
        while waiting:
            waiting.sort(key=lambda entrant: (bool(entrant.freeze) != self._is_led_by_steps, entrant.cost))
            if is_promising(entrant := waiting.pop(0)):
                yield [entrant.model_copy(update={"teacher": taught_by if entrant.freeze else None})], True

    def _better_teacher(self) -> Losses | None:
        """The losses of the students' teacher, if it is ahead of the first rung."""
        name, first = self.ladder.students[0].teacher, self.standings.trials[0]
        losses = self.teacher_losses(name) if name and name != first.record.backbone else None
        return losses if losses and self._agreed(choice.loss_ratio(losses, first.losses) < 1) else None

    @property
    def _is_led_by_steps(self) -> bool:
        return isinstance(self.standings.leader.candidate.method, Steps)

    def _is_promising(self, entrant: Entrant, since: int) -> bool:
        """A stopped backbone is not fine-tuned again, and none is tried frozen once fine-tuning is far ahead.

        Only stops `since` that trial count: a student's says little of its network with every layer free.
        """
        trials = self.standings.trials
        if not self._has_room():
            return False
        if entrant.freeze:
            return not any(
                own.record.stopped and own.record.backbone == entrant.backbone.name for own in trials[since:]
            )
        ratio = choice.loss_ratio(self.standings.best_losses, trials[0].losses)
        return self._agreed(not self._is_led_by_steps or ratio >= _TUNING.far_ahead)

    def _has_room(self) -> bool:
        """Whether the leader could be beaten clearly."""
        if len(self.standings.trials[0].losses) < _TUNING.fewest_samples:
            return False
        if self.has_budget and self._is_led_by_steps:
            return True  # a fifth of the samples can all be right by luck
        room = self.standings.first.task.room_to_gain(self.standings.leader.evidence)
        return self._agreed(room > (0 if self.has_budget else _TUNING.little_to_gain))

    @staticmethod
    def _agreed(verdict: bool) -> bool:
        """The first process's, since rounding can differ between machines."""
        return distributed.from_main(lambda: bool(verdict))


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
