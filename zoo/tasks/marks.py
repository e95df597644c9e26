"""What a task says of a model's answers, in terms that all tasks share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from zoo.text import percent, span


class Mark(NamedTuple):
    """How well a model answered one sample."""

    merit: float
    """Higher is better, as with 1 for right and 0 for wrong, or an error's negative."""
    answer: str
    """As the user is shown it."""


@dataclass(frozen=True)
class Score:
    """The one figure that a task's models are judged by."""

    name: str
    value: float | None
    """None if nothing could be scored."""
    is_share: bool = field(default=False, kw_only=True, repr=False)
    """Whether it is shown as a percentage."""

    def text(self) -> str:
        if self.value is None:
            return "not measured"
        return percent(self.value) if self.is_share else f"{self.value:.4g}"

    def interval_text(self, interval: tuple[float, float]) -> str:
        return span(interval) if self.is_share else " to ".join(f"{end:.4g}" for end in interval)

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "value": self.value}
