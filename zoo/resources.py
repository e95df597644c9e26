"""The cores and the memory that this process may use."""

import os
from pathlib import Path

import loky

_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpu_count() -> int:
    """This process's share of the cores that its affinity and its container's quota allow."""
    return max(1, loky.cpu_count() // local_world_size())


def local_world_size() -> int:
    """How many processes `torchrun` started on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def free_memory() -> int:
    """The bytes that this process may still take, given its container's limit."""
    import psutil

    # A version 2 control group, such as a batch job's, is held to its parents' limits too.
    own = Path(_OWN_CGROUP.read_text().partition("0::/")[2].strip() if _OWN_CGROUP.exists() else "")
    files = [_CGROUPS / folder / "memory.max" for folder in (own, *own.parents)]
    files.append(_CGROUPS / "memory/memory.limit_in_bytes")
    limits = [file.read_text().strip() for file in files if file.is_file()]
    used = psutil.Process().memory_info().rss
    return min(
        [psutil.virtual_memory().available, *(int(limit) - used for limit in limits if limit.isdigit())]
    )
