"""A changed file's figures beside its original's, and what counts as too much."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from zoo.tasks.classification.metrics import Evaluation
from zoo.text import counted, percent


@dataclass(frozen=True)
class Comparison:
    before: Evaluation
    after: Evaluation

    @property
    def agreement(self) -> float:
        """The share of samples that keep their label."""
        pairs = zip(self.before.answers, self.after.answers, strict=True)
        return fmean(old.predicted == new.predicted for old, new in pairs)

    def problem(self, max_loss: float) -> str | None:
        """The first figure that moved too far. Only accuracy is free to rise."""
        figures = self.as_dict()
        one_sample = 1 / self.before.count
        limits = {
            "accuracy": (max_loss, "accuracy"),
            "confidence": (0.015 + max_loss, "mean confidence"),
            "flagged": (max(0.005 + max_loss, one_sample), "the share called unknown"),
            "strays_caught": (max(0.015 + max_loss, 1 / max(len(self.before.strays), 1)), "strays caught"),
        }
        for key, (limit, name) in limits.items():
            old, new = figures[f"original_{key}"], figures[key]
            if (old - new if key in ("accuracy", "strays_caught") else abs(old - new)) > limit + 1e-9:
                return f"{name} goes from {percent(old)} to {percent(new)} on {counted(self.before.count, 'sample')}"
        return None

    def as_dict(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"count": self.after.count, "measured_on": self.after.split}
        for prefix, evaluation in (("", self.after), ("original_", self.before)):
            figures |= {
                f"{prefix}accuracy": evaluation.accuracy,
                f"{prefix}confidence": evaluation.confidence,
                f"{prefix}flagged": evaluation.flagged,
                f"{prefix}strays_caught": evaluation.strays_caught / max(len(evaluation.strays), 1),
            }
        return {**figures, "agreement": self.agreement, "provider": self.after.provider}
