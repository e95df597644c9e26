"""A changed file's figures beside its original's, and what counts as too much."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from zoo.tasks.evaluation import Evaluation, Watched
from zoo.text import counted


@dataclass(frozen=True)
class Comparison:
    before: Evaluation[Any]
    after: Evaluation[Any]

    @property
    def agreement(self) -> float | None:
        """The share of samples that keep their answer. None where answers are numbers."""
        pairs = zip(self.before.marks().values(), self.after.marks().values(), strict=True)
        return fmean(old.answer == new.answer for old, new in pairs) if self.before.score.is_share else None

    def pairs(self, max_loss: float = 0) -> list[tuple[Watched, Watched]]:
        """Each figure that could be measured, before and after."""
        both = zip(self.before.watched(max_loss), self.after.watched(max_loss), strict=True)
        return [(old, new) for old, new in both if old.figure.value is not None]

    def problem(self, max_loss: float) -> str | None:
        """The first figure that moved too far."""
        for old, new in self.pairs(max_loss):
            change = (new.figure.value or 0) - (old.figure.value or 0)
            if (-change * old.good_way if old.good_way else abs(change)) > old.limit + 1e-9:
                samples = counted(self.before.count, "sample")
                return f"{old.title} goes from {old.figure.text()} to {new.figure.text()} on {samples}"
        return None

    def as_dict(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"count": self.after.count, "measured_on": self.after.split}
        for prefix, evaluation in (("", self.after), ("original_", self.before)):
            figures |= {prefix + each.figure.name: each.figure.value for each in evaluation.watched(0)}
        return {**figures, "agreement": self.agreement, "provider": self.after.provider}
