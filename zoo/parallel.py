"""Work spread over threads. Processes would need a main guard and shared memory, and Pillow needs neither."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

from zoo.resources import cpu_count


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
) -> Generator[Result, None, None]:
    """Like `map`, on a thread for each core, and at most `ahead` items in front of the consumer.

    An error from `function` is raised at its item's turn. Closing the generator drops the work not yet begun.
    """
    workers = cpu_count()
    ahead = max(1, 4 * workers if ahead is None else ahead)
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(min(workers, ahead), thread_name_prefix="zoo")
    try:
        for item in items:
            # The context carries the console and the list that notices go to.
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Allowance:
    """Bounds how much all threads hold at once. One that needs more than all of it goes alone."""

    def __init__(self, amount: int) -> None:
        self._capacity = self._free = amount
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, amount: int) -> Iterator[None]:
        amount = min(amount, self._capacity)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._changed:
                self._free += amount
                self._changed.notify_all()
