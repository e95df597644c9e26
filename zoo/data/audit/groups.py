"""Samples that must stay on one side of every split. Each function gives sets of indices."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from zoo.data.audit.signatures import Signatures
from zoo.data.samples import Sample, Source
from zoo.errors import UsageError, did_you_mean
from zoo.progress import notice
from zoo.text import counted, some

BURST_GAP = 10.0
# A run that holds this much of a class, in so many pictures, is cut, or the class can't be measured.
_MOST_OF_A_CLASS = 0.8
_LONG_RUN = 10
_STRETCHES = 5
_MOST_VERSIONS = 10
_ROWS_LOOKED_AT, _MANY_VALUES, _UNLIKELY = 5000, 10, 10


def sharing(keys: Iterable[Hashable | None]) -> list[list[int]]:
    """The indices that have each key. None is no key."""
    members = defaultdict(list)
    for index, key in enumerate(keys):
        if key is not None:
            members[key].append(index)
    return list(members.values())


def named_groups(samples: Sequence[Sample], by: str, *, quiet: bool = False) -> list[list[int]]:
    """The groups that `--group` names: by a column, by `subfolder`, or by a pattern in the file's name."""
    columns = sorted({name for sample in samples for name in sample.fields or ()})
    column = (
        by if by in columns else next((name for name in columns if name.casefold() == by.casefold()), None)
    )
    keys: list[Hashable | None]
    if column is not None:
        keys = [(sample.fields or {}).get(column, "").strip() or None for sample in samples]
    elif by == "subfolder":
        raise UsageError("--group subfolder needs folders inside the class folders, and there are none.")
    else:
        keys = _matches(samples, by)
    groups = sharing(keys)
    if not groups:
        choices = f"a column ({some(columns, 10)}), " if columns else ""
        example = f" such as {_file_name(samples[0])!r}" if samples else ""
        raise UsageError(
            f"--group {by!r} matches nothing.{did_you_mean(by, {*columns, 'subfolder'} - {by})} "
            f"Give {choices}'subfolder', or a regular expression that matches file names{example}."
        )
    alone = [sample.id for sample, key in zip(samples, keys, strict=True) if key is None]
    if alone and not quiet:
        notice(f"--group {by!r} gives no group to {counted(len(alone), 'sample')}: {some(alone, 3)}.")
    return groups


def _matches(samples: Sequence[Sample], expression: str) -> list[Hashable | None]:
    """What the expression's parentheses capture in each name or, if it has none, what it matches."""
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise UsageError(
            f"--group {expression!r} is no column, and no regular expression: {error}."
        ) from error
    matches = (pattern.search(_file_name(sample)) for sample in samples)
    return [(match.groups() or match[0]) if match and match[0] else None for match in matches]


def _file_name(sample: Sample) -> str:
    return sample.source.name if isinstance(sample.source, Path) else sample.id


def rows_are_distinctive(rows: Sequence[Source]) -> bool:
    """Whether a table's measurements are too fine for any two rows to be equal by chance.

    Columns of few values don't count, since they are often tied to each other.
    """
    some = np.unique(np.array(rows[:: 1 + len(rows) // _ROWS_LOOKED_AT]), axis=0)
    values = [len(np.unique(column)) for column in some.T]
    combinations = math.prod(count for count in values if count >= max(_MANY_VALUES, len(some) / 2))
    return combinations > _UNLIKELY * len(rows) ** 2


def exported_versions(samples: Sequence[Sample]) -> list[list[int]]:
    """The files that Roboflow made of one picture, as in `x_jpg.rf.HASH.jpg`. Many with one name are not."""
    stems = (_file_name(sample).partition(".rf.") for sample in samples)
    keys = (
        (stem, sample.label) if mark and not sample.cut_from else None
        for (stem, mark, _), sample in zip(stems, samples, strict=True)
    )
    return [members for members in sharing(keys) if len(members) <= _MOST_VERSIONS]


def bursts(
    train: Sequence[Sample], signatures: Signatures, digests: Sequence[bytes]
) -> tuple[list[list[int]], list[list[int]]]:
    """Pictures that one camera took seconds apart: the whole bursts, and the stretches of runs that were cut.

    `signatures` and `digests` cover all splits, and begin with `train`.
    """
    cameras, times = signatures["camera"].tolist(), signatures["time"].tolist()
    runs: list[list[int]] = []
    dated = (index for index in range(len(times)) if times[index])
    for index in sorted(dated, key=lambda i: (cameras[i], times[i], digests[i])):
        if (
            runs
            and cameras[last := runs[-1][-1]] == cameras[index]
            and times[index] - times[last] <= BURST_GAP
        ):
            runs[-1].append(index)
        else:
            runs.append([index])

    totals = Counter(sample.class_name for sample in train)
    whole, stretches = [], []
    for run in runs:
        shots = [index for index in run if index < len(train)]
        held = Counter(train[index].class_name for index in shots)
        filled = {label for label, n in held.items() if n > _MOST_OF_A_CLASS * totals[label]}
        if len(shots) >= _LONG_RUN and (cut := {label for label in filled if held[label] >= _STRETCHES}):
            for places in sharing(
                (train[i].class_name,) if train[i].class_name in cut else None for i in shots
            ):
                stretches += _stretches([shots[place] for place in places], times)
            run = [index for index in run if index >= len(train) or train[index].class_name not in cut]
        if len({digests[index] for index in run}) > 1:
            whole.append(run)
    return whole, stretches


def _stretches(run: list[int], times: Sequence[float]) -> list[list[int]]:
    """Cut a run into nearly equal parts, each at the longest pause near where it should end."""
    pauses = np.diff([times[index] for index in run])
    reach = len(run) // (3 * _STRETCHES)
    cuts = [0]
    for part in range(1, _STRETCHES):
        even = part * len(run) // _STRETCHES
        cuts.append(
            max(range(even - reach, even + reach + 1), key=lambda at: (pauses[at - 1], -abs(at - even)))
        )
    return [run[start:end] for start, end in pairwise([*cuts, len(run)])]


def check_groups(train: Sequence[Sample], by: str | None) -> None:
    groups = defaultdict(list)
    for sample in train:
        groups[sample.class_name].append(sample.group)
    if by and len(train) > 1 and len({sample.group for sample in train}) == 1:
        raise UsageError(
            f"--group {by!r} puts all the training samples in one group, which can't be split. "
            "Name what differs from one subject or session to the next."
        )
    if stuck := sorted(name for name, own in groups.items() if name and len(own) > 1 and len(set(own)) == 1):
        notice(
            f"All training samples of {some(stuck)} belong together, as related pictures or a group, so no "
            "split can both learn and measure such a label. Add samples from another source."
        )
