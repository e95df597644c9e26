"""What the columns of a list or a table are for, apart from the labels."""

import re
from collections.abc import Sequence

from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sources.names import LABEL_COLUMNS, settle_eval, split_of
from zoo.data.sources.sheets import Column, Sheet, plain
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.options import ListOptions

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|index|idx|row|no\.?|nr\.?|#|unnamed: \d+|row[\W_]?(number|num|no))"
    r"|.*[a-z](Id|ID)"
)
_OF_LABELS = re.compile(r"(?i)labels?(?!l?ed)|annotations?|classes|ground.?truth|gt|meta(data)?|solutions?")
_YES_NO = {"true": "valid", "1": "valid", "false": "train", "0": "train"}


def is_id(column: Column) -> bool:
    """Whether a column is named like an identifier, or merely counts the rows."""
    if _ID_NAME.fullmatch(column.name):
        return True
    if not all(cell.isdecimal() and len(cell) < 20 for cell in column.cells):
        return False
    numbers = set(map(int, column.cells))
    if column.is_index and len(numbers) == len(column.cells):
        return True
    counts_rows = len(numbers) == len(column.cells) == max(numbers) - min(numbers) + 1
    return counts_rows and (len(numbers) >= 20 or (not column.named and min(numbers) <= 1 < len(numbers) - 1))


def split_column(sheet: Sheet, options: ListOptions) -> Column | None:
    if options.split:
        return sheet.require(options.split)
    column = sheet.find(options.hint("split") or "split")
    if column and all(_split_in(column, cell) for cell in set(column.cells)):
        return column
    label = sheet.find(next(iter(options.label_names), "label"))
    if (column := sheet.find("split") or sheet.find("is_valid")) and column is not label:
        return column
    if len(sheet.columns) > 2:
        for column in sheet.columns:
            values = set(column.cells) - {""}
            is_label = column is label or plain(column.name) in LABEL_COLUMNS
            if not is_label and all(map(split_of, values)) and len(set(map(split_of, values))) > 1:
                return column
    return None


def _split_in(column: Column, cell: str) -> str | None:
    return _YES_NO.get(cell.lower()) if plain(column.name) == "isvalid" else split_of(cell)


def split_of_file(name: str) -> str | None:
    """The split that a list or a table is named for, as in `train.csv` and `val_annotations.txt`."""
    return split_of(_OF_LABELS.sub("", name.rpartition(".")[0] or name))


def splits_by_row(sheet: Sheet, column: Column) -> list[str]:
    splits = {}
    for cell in dict.fromkeys(column.cells):
        if (split := _split_in(column, cell)) is None:
            raise UsageError(
                f"{sheet.shown}, line {sheet.lines[column.cells.index(cell)]}, column {column.name!r}: "
                f"{cell!r} is not a split. Write train, valid or test."
            )
        splits[cell] = split
    settled = {cell: settle_eval(split, set(splits.values())) for cell, split in splits.items()}
    return [settled[cell] for cell in column.cells]


def gather(placed: Sequence[tuple[str, Sample]], skipped: Sequence[Skipped]) -> Dataset:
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
    return Dataset(train, valid, test, unlabelled, skipped)
