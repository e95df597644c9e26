"""Reads a learning curve: would more samples help?"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from zoo.tasks.evaluation import Evaluation
from zoo.tasks.marks import Score
from zoo.tasks.results import Curve


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/advice.py."""

    little_left: float = 0.98
    """A share has little left to gain from this value on, unless a class lags behind."""
    cut_of_share: float = 0.06
    cut_of_error: float = 0.025
    """A curve rises if its last doubling took this part off what a share lacks, or off an error."""
    least_gain: float = 0.005
    fewest_to_be_flat: int = 80
    """With fewer samples at its last point, a curve can be flat by chance."""


_TUNING = _Tuning()


class Trend(NamedTuple):
    curve: Curve
    verdict: Literal["rising", "flat", "at the top", "unclear"]
    fact: str
    """What the last doubling did."""
    text: str
    """That, and what follows from it."""

    def as_dict(self) -> dict[str, Any]:
        curve = self.curve
        return {
            "output": curve.output or None,
            "score": curve.points[0][1].name,
            "points": [{"samples": count, "value": score.value} for count, score in curve.points],
            "stands_in": curve.stands_in,
            "verdict": self.verdict,
            "text": self.text,
        }


def has_little_left(evaluation: Evaluation[Any]) -> bool:
    score = evaluation.score
    return score.is_share and (score.value or 0) >= _TUNING.little_left and not evaluation.weaknesses()


def trend(curve: Curve, evaluation: Evaluation[Any]) -> Trend:
    """`evaluation` is that of the curve's output."""
    (fewer, before), (more, after) = curve.points[-2:]
    nouns = f"{evaluation.noun}s"
    subject = "a simpler model's" if curve.stands_in else "the"
    figure = f"{subject} {after.words}{f' for {curve.output}' * bool(curve.output)}"
    old, new = before.text(), after.text()
    change = f"left {figure} at {new}" if old == new else f"took {figure} from {old} to {new}"
    fact = f"Going from {fewer:,} to {more:,} training {nouns} {change}."
    if has_little_left(evaluation):
        return Trend(
            curve, "at the top", fact, f"{fact} The model has little left to gain from more like these."
        )
    if is_gain(before, after):
        hedge = "probably help this one too" if curve.stands_in else "help"
        return Trend(curve, "rising", fact, f"{fact} So more {nouns} should {hedge}.")
    if more < _TUNING.fewest_to_be_flat:
        return Trend(curve, "unclear", fact, f"{fact} These are too few to tell, and more usually help.")
    if curve.stands_in:
        return Trend(
            curve,
            "unclear",
            fact,
            f"{fact} This model can learn more than that one, so more {nouns} may still help it.",
        )
    return Trend(curve, "flat", fact, f"{fact} So more {nouns} like these would probably help little.")


def is_gain(before: Score, after: Score) -> bool:
    """Whether a change is large enough to act on."""
    least = (
        max(_TUNING.least_gain, _TUNING.cut_of_share * _lack(before))
        if after.is_share
        else _TUNING.cut_of_error * _lack(before)
    )
    return _lack(before) - _lack(after) > least


def _lack(score: Score) -> float:
    return 1 - (score.value or 0) if score.is_share else score.value or 0
