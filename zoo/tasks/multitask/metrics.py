"""The figures of each output, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from zoo.data.samples import Sample
from zoo.tasks.evaluation import Evaluation, Table, Watched
from zoo.tasks.interpreter import Interpreter
from zoo.tasks.marks import Mark, Score


class JointAnswer(NamedTuple):
    sample: Sample
    parts: Sequence[Any]
    """An answer for each output. Its sample has that output's label alone."""
    unknown: bool


@dataclass(frozen=True, repr=False)
class JointEvaluation(Evaluation[JointAnswer]):
    """Where one score is needed, it is the first output's."""

    task: ClassVar[str] = "multitask"

    parts: Mapping[str, Interpreter] = field(kw_only=True)

    @cached_property
    def outputs(self) -> dict[str, Evaluation[Any]]:
        return {
            name: part.evaluation(
                [answer.parts[index]._replace(unknown=answer.unknown) for answer in self.answers],
                split=self.split,
                seen=self.seen,
                noun=self.noun,
            )
            for index, (name, part) in enumerate(self.parts.items())
        }

    @property
    def score(self) -> Score:
        return self._first.score

    @property
    def interval(self) -> tuple[float, float]:
        return self._first.interval

    @property
    def headline(self) -> str:
        return " ".join(f"{name}: {own.headline}" for name, own in self.outputs.items())

    def lines(self) -> list[str]:
        own = (
            line if line.startswith(f"{name}:") else f"{name}: {line}"
            for name, part in self.outputs.items()
            for line in part.lines()[:-1]
        )
        return [*own, *self._unknown_lines()]

    def tables(self) -> list[Table]:
        return [table for part in self.outputs.values() for table in part.tables()]

    def marks(self) -> dict[Sample, Mark]:
        first = self._first.marks()
        return {
            answer.sample: first[own] for answer in self.answers if (own := answer.parts[0].sample) in first
        }

    def watched(self, max_loss: float) -> list[Watched]:
        own = (
            each._replace(
                figure=replace(each.figure, name=f"{name}.{each.figure.name}"),
                title=f"{each.title} of {name}",
            )
            for name, part in self.outputs.items()
            for each in part.watched(max_loss)
            if each.figure.name not in ("flagged", "strays_caught")
        )
        return [*own, self._watched_unknown(max_loss)]

    def figures(self) -> dict[str, Any]:
        return {"outputs": {name: part.as_dict() for name, part in self.outputs.items()}}

    @property
    def _first(self) -> Evaluation[Any]:
        return next(iter(self.outputs.values()))
