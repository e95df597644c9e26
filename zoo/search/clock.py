"""The time that a run has left."""

import math
import time

from zoo.fit import distributed
from zoo.recipe.budget import seconds_in

_PLANNED_SHARE = 0.97
_START_UP = 3.0
"""The seconds that a command spends on imports before the clock can start."""


class Clock:
    """It starts when it is made. Without a budget, time never runs out."""

    def __init__(self, budget: str | None) -> None:
        self.total = seconds_in(budget) if budget else math.inf
        self._end = time.monotonic() + self.total * _PLANNED_SHARE - _START_UP
        self.has_budget = bool(budget)

    def left(self) -> float:
        """In seconds. All processes get the first one's answer."""
        return distributed.from_main(lambda: self._end - time.monotonic())
