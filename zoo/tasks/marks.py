"""What a task says of a model's answers, in terms that all tasks share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from zoo.text import number, percent, span


class Mark(NamedTuple):
    """How well a model answered one sample."""

    merit: float
    """Higher is better, as with 1 for right and 0 for wrong, or an error's negative."""
    answer: str
    """As the user is shown it."""
    part: float | None = None
    """What the sample adds to a score that is no mean of merits, to first order. Tests use it in their place."""


@dataclass(frozen=True)
class Score:
    """The one figure that a task's models are judged by."""

    name: str
    value: float | None
    """None if nothing could be scored."""

    @property
    def is_share(self) -> bool:
        """Whether it is shown as a percentage. All are, but for errors in the user's units."""
        return not self.name.endswith("absolute_error")

    @property
    def words(self) -> str:
        return "AUROC" if self.name == "auroc" else self.name.replace("_", " ")

    @property
    def title(self) -> str:
        return self.words[0].upper() + self.words[1:]

    def text(self) -> str:
        if self.value is None:
            return "not measured"
        return percent(self.value) if self.is_share else number(self.value)

    def interval_text(self, interval: tuple[float, float]) -> str:
        return span(interval) if self.is_share else " to ".join(map(number, interval))

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "value": self.value}
