"""Work spread over threads. Processes would need a main guard and shared memory, and Pillow needs neither."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")


def cpu_count() -> int:
    """The cores that this process may use, given its affinity, its container's quota and its fellows."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([cores, *_quotas()]) // fellows())


def fellows() -> int:
    """How many processes `torchrun` started on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def free_memory() -> int:
    """The bytes that this process may still take, given its container's limit."""
    import psutil

    files = [folder / "memory.max" for folder in _own_groups()] + [_CGROUPS / "memory/memory.limit_in_bytes"]
    limits = [int(word) for file in files for word in _words(file) if word.isdigit()]
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - used for limit in limits)])


def _quotas() -> list[int]:
    """The limits, in cores, of version 1 and version 2 control groups."""
    limits = [_words(folder / "cpu.max") for folder in _own_groups()]
    limits.append(_words(_CGROUPS / "cpu/cpu.cfs_quota_us") + _words(_CGROUPS / "cpu/cpu.cfs_period_us"))
    return [math.ceil(int(limit[0]) / int(limit[1])) for limit in limits if limit and limit[0].isdigit()]


def _own_groups() -> list[Path]:
    """This process's version 2 control group, and its parents."""
    own = Path(next((word[4:] for word in _words(_OWN_CGROUP) if word.startswith("0::/")), ""))
    return [_CGROUPS / folder for folder in (own, *own.parents)]


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def ordered_map(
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
