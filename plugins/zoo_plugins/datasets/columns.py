"""What the columns of a list or a table are for."""

import re
from collections.abc import Sequence

from zoo.data.names import settle_eval, split_of
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sheets import Column, Sheet
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|index|idx|row|no\.?|nr\.?|#|unnamed: \d+|row[\W_]?(number|num|no))"
    r"|.*[a-z](Id|ID)"
)
_YES_NO = {"true": "valid", "1": "valid", "false": "train", "0": "train"}


def is_id(column: Column) -> bool:
    """Whether a column is named like an identifier, or merely counts the rows."""
    if _ID_NAME.fullmatch(column.name):
        return True
    if not all(cell.isdecimal() and len(cell) < 20 for cell in column.cells):
        return False
    numbers = set(map(int, column.cells))
    counts_rows = len(numbers) == len(column.cells) == max(numbers) - min(numbers) + 1
    return counts_rows and (len(numbers) >= 20 or (not column.named and min(numbers) <= 1 < len(numbers) - 1))


def split_column(sheet: Sheet, name: str | None) -> Column | None:
    if name:
        return sheet.require(name)
    if column := sheet.first_of(["split", "is_valid"]):
        return column
    if len(sheet.columns) > 2:
        for column in sheet.columns:
            values = set(column.cells) - {""}
            if all(map(split_of, values)) and len(set(map(split_of, values))) > 1:
                return column
    return None


def splits_by_row(sheet: Sheet, column: Column | None, default: str = "train") -> list[str]:
    if column is None:
        return [default] * len(sheet.lines)
    splits = {}
    for cell in dict.fromkeys(column.cells):
        split = _YES_NO.get(cell.lower()) if column is sheet.find("is_valid") else split_of(cell)
        if split is None:
            raise UsageError(
                f"{sheet.shown}, line {sheet.lines[column.cells.index(cell)]}, column {column.name!r}: "
                f"{cell!r} is not a split. Write train, valid or test."
            )
        splits[cell] = split
    settled = {cell: settle_eval(split, set(splits.values())) for cell, split in splits.items()}
    return [settled[cell] for cell in column.cells]


def no_label_column(sheet: Sheet, candidates: Sequence[Column]) -> UsageError:
    if not candidates:
        return UsageError(f"{sheet.shown} has no column of labels. Add one, called `label`.")
    return UsageError(
        f"Which column of {sheet.shown} holds the labels: {some([repr(c.name) for c in candidates], 8)}? "
        "Call it `label`, or name it in the dataset's option `label`."
    )


def gather(
    placed: Sequence[tuple[str, Sample]], skipped: Sequence[Skipped], columns: Sequence[str] = ()
) -> Dataset:
    """A dataset from samples, each with the name of its split."""
    train, valid, test, unlabelled = (
        [sample for split, sample in placed if split == wanted]
        for wanted in ("train", "valid", "test", "unlabelled")
    )
    if not (train or valid or test):
        raise UsageError(f"No row has a label, starting with {unlabelled[0].id}. Fill in the label column.")
    if unlabelled:
        names = some([sample.id for sample in unlabelled], 3)
        notice(f"Left out as unlabelled: {counted(len(unlabelled), 'row')} ({names}).")
    return Dataset(train, valid, test, unlabelled, skipped, columns=columns)
