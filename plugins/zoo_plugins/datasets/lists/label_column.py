"""Which column holds the labels. Where that is in doubt, the user is asked."""

import re
import shlex
from collections.abc import Sequence

from zoo.data.sources.names import LABEL_COLUMNS, words
from zoo.data.sources.numbers import is_missing, is_number
from zoo.data.sources.sheets import Column, Sheet, plain
from zoo.data.sources.tables import holds_numbers
from zoo.errors import UsageError
from zoo.text import some
from zoo_plugins.datasets.lists.columns import is_id
from zoo_plugins.datasets.lists.flags import is_blank, is_flag, is_nearly_flag
from zoo_plugins.datasets.lists.targets import are_numbered_alike, holds_amounts
from zoo_plugins.datasets.options import ListOptions

_CERTAIN = {"label", "labels", "labelname", "classlabel", "target", "y"}
"""Names that nothing but a label has."""
_PLAUSIBLE = set(LABEL_COLUMNS).union(
    "classes classification condition defect disease dx finding grade gt kind pathology quality "
    "result status tag tags truth type verdict approved attrition benign churn churned deceased "
    "defective died failed failure fraud malignant passed purchased response sick survival survived".split()
)
_UNLIKELY = set(
    "annotator artist author donor operator owner participant patient photographer subject user batch "
    "camera case clip device exam fold frame group hospital lot plate run sample scanner sequence "
    "serial series session set site slide source split study subset video visit well date datetime "
    "time timestamp bytes checksum hash height width caption comment comments description licence "
    "license note notes title url file filename mask path".split()
)
_PARTITIONS = {"fold", "kfold", "split", "subset"}
"""Names that neither a tag nor a number to predict has."""
_SUFFIXES = {"code", "id", "idx", "index", "name", "names", "no", "num", "number"}
SIDES = ("width", "height")
_SERIAL = re.compile(r"([^\W\d]+[-_ #]?)\d+|(\d{4})-\d\d-\d\d.*")


class UnclearLabels(UsageError):
    """No one column is clearly the label column."""

    def __init__(self, message: str, candidates: Sequence[Column]) -> None:
        super().__init__(message)
        self.candidates = [column for column in candidates if not _is_unlikely(column)]
        """The columns that may hold labels."""
        self.surely_labelled = any(map(_is_plausible, candidates))
        """Whether one of them surely does."""


def named_labels(sheet: Sheet, columns: Sequence[Column], options: ListOptions) -> list[Column]:
    """Those of `columns` that the user named, or else those that had the labels in the model's data."""
    if options.label:
        named = list(dict.fromkeys(map(sheet.require, options.label_names)))
        for column in set(named).difference(columns):
            raise UsageError(
                f"The column {column.name!r} of {sheet.shown} holds its paths or splits, so it can't be the labels."
            )
        return named
    hinted = [found for found in filter(None, map(sheet.find, options.label_names)) if found in columns]
    if not any(any(column.cells) for column in hinted):
        return []
    # A list may have no column for a tag that none of its pictures has.
    is_whole = len(hinted) == len(options.label_names) or options.hint("task") in (
        "classification",
        "multilabel",
    )
    return hinted if is_whole else list(map(sheet.require, options.label_names))


def labels_of_list(sheet: Sheet, columns: Sequence[Column], options: ListOptions) -> list[Column]:
    """The label columns, among a list's columns other than its paths and splits."""
    columns = [column for column in columns if column.name not in (options.hint("inputs") or ())]
    task = options.hint("task")
    candidates = [column for column in columns if _is_plausible(column) or not is_id(column)] or list(columns)
    targets = [column for column in candidates if _noun(column) not in _PARTITIONS]
    if task == "regression" and (numbers := list(filter(holds_amounts, targets))):
        return [sheet.require(column.name) for column in _numbers_to_predict(sheet, numbers)]
    if task in (None, "classification", "multilabel") and (tags := _tag_columns(sheet, targets, task)):
        return [sheet.require(column.name) for column in tags]
    if usual := _usual(columns):
        return [_unrivalled(sheet, usual[0], columns, candidates)]
    if len(candidates) == 1 and not _is_unlikely(candidates[0]):
        return candidates
    raise _unclear(sheet, candidates)


def _numbers_to_predict(sheet: Sheet, numbers: Sequence[Column]) -> Sequence[Column]:
    """The one that is named like a label, or else all, unless some may only describe the pictures."""
    if usual := [column for column in _usual(numbers) if plain(column.name) in _CERTAIN]:
        return [_unrivalled(sheet, usual[0], numbers, numbers)]
    sides = [column for column in numbers if _noun(column) in SIDES]
    # A width beside a height may be a picture's size before it was scaled. One alone is a measurement.
    doubtful = [c for c in numbers if c in _usual(numbers) or (_is_unlikely(c) and [c] != sides)]
    if doubtful and (len(numbers) > 1 or _is_unlikely(doubtful[0])):
        raise UnclearLabels(
            f"{sheet.shown} has numbers in {_names(numbers)}, but {_names(doubtful)} may not be meant for "
            f"predicting. Name each column to predict, as in {_flags(numbers)}.",
            numbers,
        )
    return numbers


def _tag_columns(sheet: Sheet, candidates: Sequence[Column], task: str | None) -> Sequence[Column]:
    """Several columns that say yes or no, or that hold a tag each. Empty if the labels are not so."""
    usual, is_tagged = _usual(candidates), task == "multilabel"
    likely = [column for column in candidates if not _is_unlikely(column)]
    flags = list(filter(is_nearly_flag, candidates))
    if is_tagged and not flags:
        alike = [column for column in likely if words(column.name) == words((usual or likely)[0].name)]
        return alike if are_numbered_alike(alike) and (usual or alike == likely) else []
    if not any(map(is_flag, flags)) or any(c not in flags and not is_blank(c) for c in likely):
        return []
    if usual and not (is_tagged and len(flags) > 1):
        # Beside a column `label`, or beside only one other, a yes or no is a note such as `verified`.
        if task or len(flags) < 3 or "label" in words(usual[0].name) or usual[0] not in flags:
            return []
    elif len(flags) < 2:
        return []
    doubtful = [column for column in flags if column in usual or _is_unlikely(column)]
    if doubtful and not is_tagged:
        raise UnclearLabels(
            f"The columns {_names(flags)} of {sheet.shown} all say yes or no. If each is a tag, give "
            f"`--task multilabel`. If not, name those of the labels, as in "
            f"{_flags(usual or [c for c in flags if c not in doubtful] or flags)}.",
            flags,
        )
    return flags


def label_of_table(sheet: Sheet, columns: Sequence[Column], options: ListOptions) -> Column:
    """The label column, among a table's columns other than its splits."""
    if options.hint("task") == "regression":
        numbers = [column for column in columns if holds_numbers(column) and not is_id(column)]
        if len(certain := [column for column in numbers if plain(column.name) in _CERTAIN]) != 1:
            raise _unclear(sheet, certain or numbers[::-1])
        return certain[0]
    candidates = [column for column in columns if _could_be_labels(column)]
    data = [column for column in columns if column in candidates or not is_id(column)]
    ends = [column for column in data[:1] + data[-1:] if column in candidates and not _is_unlikely(column)]
    text = [column for column in candidates if not holds_numbers(column)]
    if named := _usual(columns) or [column for column in candidates if plain(column.name) == "y"]:
        best = named[0]
    elif len(candidates) == 1 and (ends or _is_plausible(candidates[0])):
        best = candidates[0]
    elif len(text) == 1 and text == data[-1:] and text[0] in ends:
        best = text[0]
    else:
        raise _unclear(sheet, candidates)
    # `class` is also a ticket's class. The label is then often a yes or no at one end of the table.
    answers = [column for column in candidates if column is not best and is_flag(column)]
    doubtful = not named or plain(best.name) in ("class", "category")
    rivals = (
        [c for c in answers if c in ends and c.named] if doubtful and 2 * len(answers) < len(data) else []
    )
    return _unrivalled(sheet, best, columns, candidates, rivals)


def restates(column: Column, label: Column) -> bool:
    """Whether a column is the labels again, as `class_id` is beside `class_name`."""
    if plain(column.name) not in LABEL_COLUMNS:
        return False
    pairs = set(zip(column.cells, label.cells, strict=True))
    one_to_one = len(pairs) == len(set(column.cells)) == len(set(label.cells))
    return one_to_one and (holds_numbers(column) != holds_numbers(label) or all(a == b for a, b in pairs))


def _usual(columns: Sequence[Column]) -> list[Column]:
    usual = [column for column in columns if plain(column.name) in LABEL_COLUMNS]
    return sorted(usual, key=lambda column: LABEL_COLUMNS.index(plain(column.name)))


def _unrivalled(
    sheet: Sheet,
    best: Column,
    columns: Sequence[Column],
    candidates: Sequence[Column],
    rivals: Sequence[Column] = (),
) -> Column:
    likely = {best, *rivals, *_usual(columns)}
    if plain(best.name) not in _CERTAIN:
        likely.update(filter(_is_plausible, candidates))
    left = [
        c for c in columns if c is best or (c in likely and len(set(c.cells)) > 1 and not restates(c, best))
    ]
    if len(left) > 1:
        raise _unclear(sheet, left)
    return sheet.require(best.name)  # It is stored by name, so no two may be alike.


def _unclear(sheet: Sheet, candidates: Sequence[Column]) -> UnclearLabels:
    if not candidates:
        message = f"{sheet.shown} has no column of labels. Add one called `label`, or give `--label COLUMN`."
    elif len(candidates) == 1:
        message = (
            f"The column {_names(candidates)} of {sheet.shown} may not hold the labels. "
            f"If it does, give {_flag(candidates[0])}. If not, add a column called `label`."
        )
    else:
        flags = " or ".join(map(_flag, candidates[:3]))
        message = (
            f"Which column of {sheet.shown} holds the labels: {_names(candidates)}? Say so, as in {flags}."
        )
        if any(map(holds_numbers, candidates)):
            message += " To predict numbers, give `--task regression`, and `--label` for each."
    return UnclearLabels(message, candidates)


def _names(columns: Sequence[Column]) -> str:
    return some([repr(column.name) for column in columns], 8)


def _flag(column: Column) -> str:
    return _flags([column])


def _flags(columns: Sequence[Column]) -> str:
    return f"`{' '.join(f'--label {shlex.quote(column.name)}' for column in columns[:8])}`"


def _noun(column: Column) -> str:
    """The word that says what a column holds: `patient` in `patient_id`, and `type` in `sample_type`."""
    return next((word for word in reversed(words(column.name)) if word not in _SUFFIXES), "")


def _is_plausible(column: Column) -> bool:
    return _noun(column) in _PLAUSIBLE or plain(column.name) in LABEL_COLUMNS


def _is_unlikely(column: Column) -> bool:
    """Whether a column says where a sample came from, by its name or with values such as `p17`."""
    if not column.named or _is_plausible(column):
        return False
    if _noun(column) in _UNLIKELY or is_id(column):
        return True
    serials = [_SERIAL.fullmatch(cell) for cell in set(column.cells) - {""}]
    return len(serials) > 2 and all(serials) and len({serial[1] for serial in serials if serial}) == 1


def _could_be_labels(column: Column) -> bool:
    """Classes repeat, and are words or whole numbers."""
    names = {cell for cell in set(column.cells) if not is_missing(cell)}
    if not 0 < len(names) <= max(2, len(column.cells) // 2):
        return False
    measured = any(is_number(name) and not re.fullmatch(r"\W?\w+([.,]0+)?", name) for name in names)
    return not measured and (_is_plausible(column) or not is_id(column))
