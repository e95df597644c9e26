"""What `--min-recall` means for classes and for tags alike."""

import math
from typing import Any

from torch import Tensor

from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, percent


def check_held_out(label: str, recall: float, count: int) -> None:
    if not count:
        raise UsageError(f"--min-recall needs held-out samples of {label!r}, and there are too few to spare.")
    if (count + 1) * (1 - recall) < 1:
        notice(
            f"With {counted(count, 'held-out sample')} of {label!r}, a recall of {recall:.1%} can't be promised."
        )


def least_to_catch(margins: Tensor, recall: float) -> Tensor:
    """What this share of new samples will reach. One falls below the k-th of n with a chance of k / (n + 1)."""
    return margins.kthvalue(max(1, math.floor((1 - recall) * (len(margins) + 1) + 1e-9))).values


def with_measured_recall(point: dict[str, Any], recall: float | None, count: int) -> dict[str, Any]:
    """An operating point, with the recall that the headline's `count` samples of its label show."""
    asked = f"A recall of {percent(point['target'])} was asked for {point['label']!r}"
    if recall is None:
        notice(f"{asked}, and none of its samples was there to measure it on.")
    elif recall < point["target"]:
        caught = f"{round(recall * count):,} of {count:,}"
        notice(f"{asked}, but {caught} were caught. More samples of it to learn from would help.")
    return {**point, "measured_recall": recall, "measured_count": count}
