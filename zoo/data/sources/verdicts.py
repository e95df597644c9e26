"""Which labels say that a picture is good, for anomaly detection."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePath

from zoo.data.samples import Dataset, names_of
from zoo.data.sources.names import LABEL_COLUMNS, NO, STRAY, YES, meaning, words
from zoo.data.sources.sheets import plain
from zoo.errors import UsageError
from zoo.text import some

GOOD, DEFECT = "good", "defect"
ALL_GOOD = "nothing, so all count as good"
"""What labels the pictures that have no labels."""
_GOOD_WORDS = {"good", "healthy", "nominal", "normal", "ok", "okay", "pass", "passed"}
_DEFECT_WORDS = set(
    "abnormal anomalies anomalous anomaly bad broken damage damaged defect defective defects fail failed failure "
    "fault faults faulty flaw flaws ng nok outlier outliers reject rejected rejects".split()
)
_NEGATIONS = {"no", "non", "not", "free", "without"}
_ZERO = {"0", "false"}
_NORMAL = {*_GOOD_WORDS, *_ZERO, "defectfree", "nodefect", "nondefective"}
_NOTHING = {*NO, "none", "-"}
_HASH = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}|[^\W_]*\d[^\W\d_]+\d[^\W_]*", re.IGNORECASE)
"""It may spell `bad` by chance."""


def is_normal(label: str) -> bool:
    """Whether a class is named as good parts usually are."""
    return meaning(label) in _NORMAL


def verdict_in(name: str) -> str | None:
    """`GOOD` for a name such as `is_ok` or `no_defect`, `DEFECT` for `defect_type` or `not_ok`, and else None."""
    own = set(words(name))
    is_good, is_defect = bool(own & _GOOD_WORDS), bool(own & _DEFECT_WORDS)
    if is_good == is_defect:
        return None
    is_negated = bool(own & _NEGATIONS) and words(name)[-1] != "no"  # `defect_no` is a number.
    return GOOD if is_good != is_negated else DEFECT


def blank_means_no(column: str, cells: Collection[str]) -> bool:
    """So it does in a column such as `defect` or `ok`, unless other cells say no."""
    given = {cell.lower() for cell in cells} - {""}
    if verdict_in(column) == DEFECT:
        return given.isdisjoint(_NOTHING) and not any(map(is_normal, given))
    return verdict_in(column) == GOOD and bool(given) and given <= YES


def with_verdicts(dataset: Dataset, normal: Collection[str], source: str) -> Dataset:
    """Yes and no become good and defect, as their column's name says. They stay if `normal` names one."""
    column, labels = str(dataset.reader.get("label", "")), names_of(dataset.samples)
    if set(map(meaning, labels)) & set(map(meaning, normal)) & {*YES, *_NOTHING, STRAY}:
        return dataset
    if not (yes := verdict_in(column)):
        is_usual = plain(column) in LABEL_COLUMNS or words(column) in ([], ["column"], ["y"])
        if not is_usual and (zeros := sorted(label for label in labels if meaning(label) in _ZERO)):
            raise UsageError(
                f"Is {zeros[0]!r} in the column {column!r} of {source} a good picture or a defect? Call the "
                "column `is_good` or `is_defect`, or name the good label for training with `--set normal=LABEL`."
            )
        return dataset
    no = dict.fromkeys({STRAY} if labels == {"1", STRAY} else _NOTHING, DEFECT if yes == GOOD else GOOD)
    # Beside 2, a 1 is a grade or a kind of defect.
    is_graded = any(label.isdecimal() and int(label) > 1 for label in labels)
    meant = no if is_graded else no | dict.fromkeys(YES, yes)
    return dataset.with_splits(
        lambda split: (replace(s, label=meant.get(s.label.lower(), s.label)) if s.label else s for s in split)
    )


def good_classes(dataset: Dataset) -> list[str]:
    """The training classes that are surely good."""
    counts = Counter(sample.label for sample in dataset.train if sample.label is not None)
    if named := [name for name in counts if is_normal(name)]:
        # Some number their good pictures 1, and good pictures are seldom the fewer.
        return [name for name in named if meaning(name) not in _ZERO or counts[name] == max(counts.values())]
    # Beside pictures with no label, a lone class may be the defects that were picked out of them.
    is_alone = len(counts) == 1 and not dataset.unlabelled
    column = str(dataset.reader.get("label", ""))
    return [name for name in counts if is_alone and DEFECT not in map(verdict_in, (name, column))]


def check_all_good(paths: Sequence[str]) -> None:
    """Refuse to take unlabelled pictures for good, if the names of some say otherwise."""
    parts = [PurePath(path.replace("\\", "/")).parts for path in paths]
    shared = set.intersection(*(set(own[:-1]) for own in parts)) if parts else set()
    names = (_HASH.sub(" ", " ".join(part for part in own if part not in shared)) for own in parts)
    if defects := [path for path, name in zip(paths, names, strict=True) if verdict_in(name) == DEFECT]:
        raise UsageError(
            f"With no labels, all pictures would be learnt as good, but some are named like defects: "
            f"{some(defects, 3)}. Label the good ones `good`, by their folder or in a column `label`."
        )
