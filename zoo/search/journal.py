"""Remembers a search's plans, so that the same command resumes it."""

from typing import Any

from zoo.fit import distributed
from zoo.fit.steps.checkpoints import Checkpoint


class Journal:
    """The epochs that each started trial was given, and the seconds that each finished one took.

    The trials' own work is in the cache: features for a solved head, and a checkpoint for minibatch training.
    """

    def __init__(self, key: str) -> None:
        self._checkpoint = Checkpoint(key)
        self._entries: dict[str, dict[str, Any]] = distributed.from_main(
            lambda: self._checkpoint.load() or {}
        )

    def get(self, name: str) -> dict[str, Any]:
        return self._entries.get(name, {})

    def add(self, name: str, **facts: Any) -> None:
        """A fact that is known already is kept."""
        self._entries[name] = facts | self.get(name)
        if distributed.is_main():
            self._checkpoint.save(self._entries, now=True)
