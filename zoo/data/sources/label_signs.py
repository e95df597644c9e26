"""Tells classes from tags, numbers and ids. Each sign gives its evidence as a phrase, or an empty string."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

from zoo.data.samples import Dataset, Sample
from zoo.data.sources.names import LABEL_COLUMNS, words
from zoo.data.sources.numbers import is_number
from zoo.data.sources.sheets import plain
from zoo.data.sources.tags import BRACKETED, tags_in
from zoo.errors import UsageError
from zoo.text import counted, some

# Below this share, pictures with two labels are slips, which the audit reports.
_TAGGED_SHARE = 0.02
_SURELY_TAGGED_SHARE = 0.1
_FEW_VALUES = 10
_LIST = re.compile(r".+[;|].+|[\[({].+(,|' '| \d).*[\])}]|\d+( \d{1,2})+|\d{1,2}(, ?\d{1,2}){2,}")
_PUNCTUATION = re.compile(r"\s*[,+&/]\s*")
_SPACES = re.compile(r"[ _]+(?:and[ _]+)?")
_QUANTITY = re.compile(
    r"([$€£¥]?) ?([-+\u2212]?\d+(?:[., ]\d{3})*(?:[.,]\d+)?(?:e[-+]?\d\d?)?) ?"
    r"([^\d\s_]{0,6}(?:(?<=m)[23]|(?<=ft)[23])?)"
)
_END = r"\s*([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|inf))\s*"
_RANGE = re.compile(rf"[\[(\]]{_END}[,;]{_END}[\])\[]", re.IGNORECASE)
_QUANTITY_NAMES = set(
    "age ages amount angle area bmi cost count counts days depth diameter distance duration height "
    "income length mass months num percent price quantity salary temperature thickness volume weight "
    "width years yield".split()
)
_CLASS_NAMES = set("band bin bracket category class code group id level range type".split())


def evident_task(counts: Mapping[str, int], column: str) -> str:
    """The task of labels that leave no doubt that they are tags or numbers. For all others, classification."""
    labels = set(counts)
    if _are_tuples(labels):
        return "classification"
    if any(map(BRACKETED.fullmatch, labels)) and joined_tags(labels):
        return "multilabel"
    if separator := tag_separator(labels):
        uses = Counter(tag for label in labels for tag in tags_in(label, separator))
        recur = 2 * sum(count > 1 for count in uses.values()) >= len(uses)
        if recur and separator in ";|," and joined_tags(labels) and not all(map(is_number, labels)):
            return "multilabel"
    if len(counts) > _FEW_VALUES and measurements(counts, column):
        amounts = [_amount(match[2]) for label in labels if (match := _QUANTITY.fullmatch(label))]
        if _names_a_quantity(column) or (any(each % 1 for each in amounts) and median(counts.values()) <= 2):
            return "regression"
    return "classification"


def _are_tuples(labels: Collection[str]) -> bool:
    """Brackets that always hold as many numbers may be ranges, places or colours. Lists of tags vary in length."""
    insides = [match[1] for label in labels if (match := BRACKETED.fullmatch(label))]
    lengths = {len(re.split(r"[,;\s]+", inside.strip())) for inside in insides}
    are_numbers = all(re.fullmatch(r"(?i)(?:[-+\d.,;\se]|inf)+", inside) for inside in insides)
    return len(lengths) == 1 and min(lengths) > 1 and are_numbers


def _ranges(labels: Collection[str]) -> set[str]:
    """Labels such as `(0, 2)` and `(10, 20]`, if none overlaps another."""
    matches = [match for label in labels if (match := _RANGE.fullmatch(label))]
    ends = [end for pair in sorted((float(match[1]), float(match[2])) for match in matches) for end in pair]
    are_apart = _are_tuples(labels) and all(low <= high for low, high in pairwise(ends))
    return {match[0] for match in matches if are_apart}


def _are_amounts(labels: Collection[str]) -> bool:
    return sum(bool(_QUANTITY.fullmatch(label)) for label in labels) >= 0.8 * len(labels)


def has_a_row_for_each_tag(rows: Sequence[tuple[Hashable, str]]) -> bool:
    """`rows` are pictures with labels. Votes for a class would repeat some rows, and numbers may be measured twice."""
    if _are_amounts({label for _, label in rows if label}):
        return False
    pictures = Counter(picture for picture, label in set(rows) if label)
    tagged = sum(count > 1 for count in pictures.values())
    repeats = len(rows) - len(set(rows))
    return tagged >= max(5, _SURELY_TAGGED_SHARE * len(pictures), 10 * repeats)


def tag_separator(labels: Collection[str]) -> str:
    """What stands between the tags of one cell. Empty if each cell has one."""
    inner = {match[1] if (match := BRACKETED.fullmatch(label)) else label for label in labels}
    if marks := [mark for mark in ";|,\n" if any(mark in label for label in inner)]:
        return marks[0]
    if any(_LIST.fullmatch(label) for label in labels):
        return " "
    joins = (
        mark
        for mark in ("+", "&", "/", " and ", " ", "_")
        if _combinations(inner, re.compile(rf"\s*{re.escape(mark)}\s*"), punctuated=mark in "+&/")
    )
    return next(joins, "")


def check_classes(dataset: Dataset, source: str, output: str = "") -> None:
    """Refuse labels that may be tags, measurements or ids.

    `source` is what the user calls the data. `output` is the column to check, if the samples have several.
    """

    def setting(task: str) -> str:
        return f"`--set {shlex.quote(f'task.{output}={task}')}`" if output else f"`--task {task}`"

    samples = [replace(s, label=str(s.targets[output])) if output and s.targets else s for s in dataset.train]
    counts = Counter(sample.label for sample in samples if sample.label is not None)
    column = output or (named if isinstance(named := dataset.reader.get("label"), str) else "")
    if evidence := several_rows(samples) or joined_tags(counts):
        problem = f"look like several tags for each sample: {evidence}. If so, give {setting('multilabel')}"
        problem += f". If they are measurements, give {setting('regression')}" * _are_amounts(counts)
    elif output and _are_amounts(counts):
        return  # Beside other columns, numbers are classes only where the network or the user says so.
    elif evidence := measurements(counts, column):
        problem = f"look like measurements, not classes: {evidence}. If so, give {setting('regression')}"
    elif evidence := unrepeated(counts, column):
        problem = f"look like ids or free text, not classes: {evidence}"
    else:
        return
    labelled_by = f"the column {output!r}" if output else dataset.labelled_by
    origin = f", from {labelled_by}," if labelled_by else ""
    other = " For another column, give `--label COLUMN`." if column and not output else ""
    raise UsageError(
        f"The labels of {source}{origin} {problem}. "
        f"If they really are classes, give {setting('classification')}.{other}"
    )


def several_rows(samples: Sequence[Sample]) -> str:
    """Pictures that are listed once for each of their tags."""
    labels = defaultdict(set)
    for sample in samples:
        if isinstance(sample.source, Path) and sample.label is not None:
            labels[str(sample.source)].add(sample.label)
    tagged = {source for source, own in labels.items() if len(own) > 1}
    if len(tagged) < max(2, _TAGGED_SHARE * len(labels)):
        return ""
    first = next(sample for sample in samples if str(sample.source) in tagged)
    tags = _quoted(labels[str(first.source)])
    return f"{counted(len(tagged), 'picture')} have more than one label, such as {first.id} ({tags})"


def joined_tags(labels: Collection[str]) -> str:
    """Labels such as `rust;scab`, or `rust scab` beside `rust` and `scab`."""
    labels = set(labels) - _ranges(labels)
    joined = (
        [label for label in labels if _LIST.fullmatch(label)]
        or _combinations(labels, _PUNCTUATION, punctuated=True)
        or _combinations(labels, _SPACES, punctuated=False)
    )
    return f"they include {_quoted(joined)}" if joined else ""


def _combinations(labels: Collection[str], separator: re.Pattern[str], *, punctuated: bool) -> list[str]:
    """The labels of several parts, if those parts behave as tags do and not as the words of a name."""
    parts = {label: [part for part in separator.split(label.casefold()) if part] for label in labels}
    joined = {label: own for label, own in parts.items() if len(set(own)) > 1}
    alone = {own[0] for own in parts.values() if len(own) == 1}
    orders = Counter(frozenset(own) for own in joined.values())
    enough = any if punctuated and not all(map(is_number, labels)) else all  # `0,5` may be a half.
    # A set of a thousand names has a `baseball bat` beside `baseball` and `bat`, so a few prove nothing.
    made_up = [
        label
        for label, own in joined.items()
        if orders[frozenset(own)] > 1 or enough(p in alone for p in own)
    ]
    if 4 * len(made_up) >= len(joined):
        return made_up
    # `red apple` and `green pear` recombine too, but each of their words keeps its place.
    uses = Counter(part for own in parts.values() for part in set(own))
    reused = sum(count > 1 for count in uses.values()) >= 0.75 * len(uses)
    moves = {own[0] for own in joined.values()} & {part for own in joined.values() for part in own[1:]}
    return list(joined) if reused and moves and (punctuated or len(labels) > len(uses)) else []


def measurements(counts: Mapping[str, int], column: str) -> str:
    """Numbers that say how much, such as ages, where class ids only say which."""
    matches = {label: match for label in counts if (match := _QUANTITY.fullmatch(label))}
    if len(matches) < max(3, 0.8 * len(counts)) or len({(m[1], m[3]) for m in matches.values()}) > 2:
        return ""
    order = sorted(matches, key=lambda label: _amount(matches[label][2]))
    values = np.array([_amount(matches[label][2]) for label in order])
    if _names_a_quantity(column) or _spread_like_quantities(
        values, np.array([counts[label] for label in order])
    ):
        return f"they are {len(order):,} different numbers, from {order[0]} to {order[-1]}"
    return ""


def _names_a_quantity(column: str) -> bool:
    name = set(words(column))
    return bool(name & _QUANTITY_NAMES) and not name & _CLASS_NAMES


def without_unit(cells: Sequence[str]) -> Sequence[str]:
    """Numbers without their usual unit or currency. Other cells stay as they are, to be refused by name."""
    matches = {cell: match for cell in dict.fromkeys(cells) if (match := _QUANTITY.fullmatch(cell))}
    units = Counter((match[1], match[3]) for match in matches.values())
    if not units or any(map(is_number, set(cells))):
        return cells
    usual = max(units, key=units.__getitem__)
    bare = {cell: match[2] for cell, match in matches.items() if (match[1], match[3]) == usual}
    return [bare.get(cell, cell) for cell in cells]


def _amount(text: str) -> float:
    bare = re.sub(r"[., ](?=\d{3}[., ])| |,(?=\d{3}$)", "", text)
    return float(bare.replace(",", ".").replace("\u2212", "-"))


def _spread_like_quantities(values: NDArray[np.float64], counts: NDArray[np.int64]) -> bool:
    """`values` are in rising order."""
    whole = bool((values % 1 == 0).all())
    span = values[-1] - values[0] + 1
    density = len(values) / span
    numbered = whole and density >= 0.7 and (abs(values[0]) <= 1 or (values[0] > 99 and values[0] % 100 <= 1))
    if len(values) <= _FEW_VALUES:
        return not numbered and len(values) >= 5 and bool(counts.mean() < 1.5)
    if not numbered:  # Codes, or some classes of a larger set, lie far apart and each has several samples.
        return not (whole and density < 0.5 and np.median(counts) >= 4)
    # Counts of things crowd around their mean, while a class id says nothing of how common the class is.
    mean = np.average(values, weights=counts)
    deviation = np.sqrt(np.average((values - mean) ** 2, weights=counts))
    central = 0.25 < (mean - values[0]) / span < 0.75 and counts.max() < 0.3 * counts.sum()
    return bool(central and deviation < 0.75 * span / np.sqrt(12))


def unrepeated(counts: Mapping[str, int], column: str) -> str:
    """Labels that nearly all occur once, in a column whose name does not vouch for them."""
    if not column or words(column) == ["column"] or plain(column) in LABEL_COLUMNS:
        return ""
    once = [label for label, count in counts.items() if count == 1]
    if len(once) <= max(_FEW_VALUES, 0.9 * len(counts)):
        return ""
    return f"{len(once):,} of them occur only once, such as {_quoted(once)}"


def _quoted(labels: Collection[str]) -> str:
    return some([repr(label) for label in sorted(labels)], 3)
