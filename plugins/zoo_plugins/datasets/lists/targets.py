"""What the label columns of a list or a table say of each row: a class, tags, numbers, or several of these."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from zoo.data.samples import Target, label_text
from zoo.data.sources.label_signs import (
    evident_task,
    has_a_row_for_each_tag,
    tag_separator,
    tags_in,
    without_unit,
)
from zoo.data.sources.names import LABEL
from zoo.data.sources.numbers import decimal_marks_of, to_numbers
from zoo.data.sources.sheets import Column, Sheet
from zoo.data.sources.tables import holds_numbers
from zoo.data.sources.tasks import NAMES
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.lists.label_cells import NOT_GIVEN, Labels, read_classes
from zoo_plugins.datasets.options import ListOptions

_YES, _NO = {"1", "1.0", "1,0", "true", "yes", "y", "x"}, {"0", "0.0", "0,0", "false", "no", "n"}
_FEWEST_UNLABELLED = 10
Cells = Sequence[Target | None]
"""A column's targets, with None where a row has none."""


def is_flag(column: Column) -> bool:
    """Whether a column says yes or no. The no may also be -1, or an empty cell."""
    cells = {cell.lower() for cell in set(column.cells) - NOT_GIVEN} - {""}
    return bool(cells) and (cells <= _YES | _NO or cells <= {"1", "-1"})


def columns_text(names: str | Sequence[str]) -> str:
    """As in "the column 'species'"."""
    return (
        f"the column {names!r}" if isinstance(names, str) else f"the columns {some([repr(n) for n in names])}"
    )


def read_labels(
    sheet: Sheet,
    columns: Sequence[Column],
    options: ListOptions,
    splits: Sequence[str | None],
    pictures: Sequence[Hashable] = (),
) -> Labels:
    """`splits` has each row's split, and `pictures` each row's picture, if it is a list's."""
    reader, task = _Reader(sheet, options, splits), options.hint("task")
    names = [column.name for column in columns]
    of_many = len(columns) > 1 or len(options.label_names) > 1
    cells: dict[str, Cells]
    if of_many and task in (None, "classification", "multilabel") and all(map(is_flag, columns)):
        task, own = reader.flags(columns, task)
        cells = {LABEL: own}
    elif len(columns) == 1 and not isinstance(task, dict):
        task = task or _task_of(columns[0], pictures)
        if task not in ("multilabel", "regression"):
            labels = read_classes(sheet, columns[0], options)
            return replace(labels, settled=labels.settled | {"task": task})
        cells = {names[0]: reader.column(columns[0], task)}
    else:
        task, cells = reader.several(columns, task)
    rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
    targets = [
        None if None in row.values() else {name: own for name, own in row.items() if own is not None}
        for row in rows
    ]
    settled = reader.settled | {"label": names if of_many else names[0], "task": task}
    return Labels([label_text(row) if row else "" for row in targets], settled, targets)


def read_extras(sheet: Sheet, options: ListOptions) -> list[dict[str, float] | None]:
    """Each row's numbers for a network's further inputs. None where one is missing."""
    names = options.hint("inputs") or ()
    reader = _Reader(sheet, options, ())
    columns = {name: reader.numbers(sheet.require(name)) for name in names}
    rows = ({name: own[index] for name, own in columns.items()} for index in range(len(sheet.lines)))
    return [None if any(map(math.isnan, row.values())) else row for row in rows]


def _task_of(column: Column, pictures: Sequence[Hashable] = ()) -> str:
    if pictures and has_a_row_for_each_tag(list(zip(pictures, column.cells, strict=True))):
        return "multilabel"
    return evident_task(Counter(cell for cell in column.cells if cell and cell not in NOT_GIVEN), column.name)


class _Reader:
    def __init__(self, sheet: Sheet, options: ListOptions, splits: Sequence[str | None]) -> None:
        self._sheet, self._options, self._splits = sheet, options, splits
        self.settled: dict[str, object] = {}

    def several(
        self, columns: Sequence[Column], task: str | dict[str, str] | None
    ) -> tuple[str | dict[str, str], dict[str, Cells]]:
        """Beside others, a column of numbers is one to predict, unless it is said to hold classes."""
        if task == "anomaly":
            raise UsageError("Anomaly detection takes one column, which says whether a picture is good.")
        names = self._options.label_names if len(self._options.label_names) == len(columns) else ()
        tasks = {}
        for name, column in zip(names or [column.name for column in columns], columns, strict=True):
            asked = task.get(name, task.get(column.name)) if isinstance(task, dict) else task
            if asked and asked != NAMES:
                tasks[name] = asked
            elif _task_of(column) == "multilabel" or (not asked and is_flag(column)):
                tasks[name] = "multilabel"
            else:
                tasks[name] = "regression" if not asked and holds_numbers(column) else "classification"
        cells = {name: self.column(column, tasks[name]) for name, column in zip(tasks, columns, strict=True)}
        return "regression" if set(tasks.values()) == {"regression"} else tasks, cells

    def column(self, column: Column, task: str) -> Cells:
        if task == "regression":
            return [None if math.isnan(number) else number for number in self.numbers(column)]
        if task == "multilabel":
            return self.flags([column], task)[1] if is_flag(column) else self._tags(column)
        options = self._options.model_copy(update={"strays": False})
        return [name or None for name in read_classes(self._sheet, column, options).by_row]

    def numbers(self, column: Column) -> list[float]:
        plain, options = replace(column, cells=without_unit(column.cells)), self._options
        stored = {column.name: mark} if (mark := options.hint("decimal")) else {}
        marks = (
            [options.decimal] if options.decimal else decimal_marks_of([plain], self._sheet.delimiter, stored)
        )
        return to_numbers(self._sheet, [plain], marks)[:, 0].tolist()

    def flags(self, columns: Sequence[Column], task: str | None) -> tuple[str, Cells]:
        """With exactly one yes in every row, the columns are classes."""
        rows: list[frozenset[str] | None] = []
        for cells in zip(*(column.cells for column in columns), strict=True):
            yes = frozenset(c.name for c, cell in zip(columns, cells, strict=True) if cell.lower() in _YES)
            rows.append(yes if NOT_GIVEN.isdisjoint(cells) else None)
        if gaps := [
            c.name for c in columns if "" in c.cells and not _NO.isdisjoint(map(str.lower, set(c.cells)))
        ]:
            notice(f"Empty cells of {self._sheet.shown} count as no, in {columns_text(gaps)}.")
        is_one_hot = all(len(row) == 1 for row in rows if row is not None)
        if (task := task or ("classification" if is_one_hot else "multilabel")) == "multilabel":
            return task, self._unless_blank(rows)
        for index, row in enumerate(rows):
            if row and len(row) > 1:
                raise UsageError(
                    f"{self._sheet.place(index)} has several classes: {some(sorted(row))}. Correct it, or give "
                    "`--task multilabel`."
                )
        return task, [min(row) if row else None for row in rows]

    def _tags(self, column: Column) -> Cells:
        cells = set(column.cells) - (set() if self._options.na == "class" else NOT_GIVEN)
        separator = self._options.separator or self._options.hint("separator") or ""
        if not (separator and (self._options.separator or any(separator in cell for cell in cells))):
            separator = tag_separator(cells)
        self.settled |= {"separator": separator} if separator else {}
        tags = {cell: tags_in(cell, separator) for cell in cells}
        return self._unless_blank([tags.get(cell) for cell in column.cells])

    def _unless_blank(self, rows: Sequence[frozenset[str] | None]) -> Cells:
        """A split in which no row has a tag has not been labelled, as with a competition's test pictures."""
        tagged = {split for split, row in zip(self._splits, rows, strict=True) if row}
        blank = {
            s for s, size in Counter(self._splits).items() if s not in tagged and size >= _FEWEST_UNLABELLED
        }
        if blank:
            count = sum(split in blank for split in self._splits)
            notice(
                f"None of {counted(count, 'row')} of {self._sheet.shown} has a tag, so they count as unlabelled."
            )
        return [None if split in blank else row for split, row in zip(self._splits, rows, strict=True)]
