"""The figures of each output, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from zoo.data.samples import Sample
from zoo.tasks.evaluation import Cell, Evaluation, Table, Watched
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

    @property
    def by_output(self) -> dict[str, Evaluation[Any]]:
        return self.outputs

    def expectation(self) -> str:
        # A number's own sentence names its column.
        return " ".join(
            f"{name}: " * (name not in own.labels) + own.expectation()
            for name, own in self.outputs.items()
            if own.count
        )

    @cached_property
    def mistakes(self) -> list[JointAnswer]:
        """The answers with any output wrong."""
        wrong = {answer.sample for own in self.outputs.values() for answer in own.mistakes}
        return [answer for answer in self.answers if any(part.sample in wrong for part in answer.parts)]

    def answer_text(self, answer: JointAnswer) -> str:
        return ", ".join(f"{name}: {own.answer_text(part)}" for name, own, part in self._parts_of(answer))

    @property
    def columns(self) -> list[str]:
        return [f"{name}.{column}" for name, own in self.outputs.items() for column in own.columns]

    def cells(self, answer: JointAnswer) -> list[Cell]:
        return [cell for _, own, part in self._parts_of(answer) for cell in own.cells(part)]

    def _parts_of(self, answer: JointAnswer) -> Iterator[tuple[str, Evaluation[Any], Any]]:
        return zip(self.outputs, self.outputs.values(), answer.parts, strict=True)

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
