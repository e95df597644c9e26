"""The cores and the memory that this process may use."""

import math
import os
from pathlib import Path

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
