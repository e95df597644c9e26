"""Picks the samples that stand beside a mistake, to show what each of its two labels looks like."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from zoo.data.samples import Sample
from zoo.tasks.evaluation import Evaluation, Suspect


class Example(NamedTuple):
    role: str
    """label or answer."""
    label: str
    sample: Sample | None
    """None if no other sample has that label."""


class Examples:
    def __init__(
        self, evaluation: Evaluation[Any], train: Iterable[Sample], doubted: Iterable[Sample]
    ) -> None:
        self._evaluation, self._train = evaluation, train
        self._doubted = {sample.id for sample in doubted}

    def beside(self, item: Any) -> list[Example]:
        """For an answer or a suspect."""
        own, said = (
            (item.sample.label, item.suggested)
            if isinstance(item, Suspect)
            else self._evaluation.contrast(item)
        )
        if isinstance(item, Suspect) and said not in self._by_label:  # such as a number
            own, said = own if own in self._by_label else None, None
        labels = {"label": own, "answer": None if said == own else said}
        return [
            Example(
                role, label, next((s for s in self._by_label.get(label, ()) if s.id != item.sample.id), None)
            )
            for role, label in labels.items()
            if label is not None
        ]

    @cached_property
    def _by_label(self) -> dict[str | None, list[Sample]]:
        """The best examples come first: those that the model got right, then those that it learnt from."""
        measured = (answer.sample for answer in self._evaluation.answers)
        found = defaultdict(list)
        for sample in (*self._evaluation.exemplars(), *self._train, *measured):
            if sample.id not in self._doubted:
                found[sample.label].append(sample)
        return dict(found)
