"""What the label columns of a list or a table say of each row: a class, tags, numbers, or several of these."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from zoo.data.samples import Target, label_text
from zoo.data.sources.label_signs import (
    evident_task,
    has_a_row_for_each_tag,
    tag_separator,
    without_unit,
)
from zoo.data.sources.names import LABEL, NO, YES, words
from zoo.data.sources.numbers import decimal_marks_of, to_numbers
from zoo.data.sources.sheets import Column, Sheet, plain
from zoo.data.sources.tables import holds_numbers
from zoo.data.sources.tags import tags_by_cell
from zoo.data.sources.tasks import NAMES
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.lists.flags import check_flags, is_blank, is_flag, is_nearly_flag
from zoo_plugins.datasets.lists.label_cells import NOT_GIVEN, Labels, read_classes
from zoo_plugins.datasets.options import ListOptions

_FEWEST_UNLABELLED = 10
_REPEATING_SHARE = 0.1
Cells = Sequence[Target | None]
"""A column's targets, with None where a row has none."""


def holds_amounts(column: Column) -> bool:
    """Whether a column holds numbers, with or without a unit."""
    return holds_numbers(replace(column, cells=without_unit(column.cells)))


def are_numbered_alike(columns: Sequence[Column]) -> bool:
    """As `tag1` and `tag2` are."""
    return len(columns) > 1 and all(c.named and words(c.name) == words(columns[0].name) for c in columns)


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
    reader, task = _Reader(sheet, options, splits, pictures), options.hint("task")
    names = [column.name for column in columns]
    of_many = len(columns) > 1 or len(options.label_names) > 1
    cells: dict[str, Cells]
    if of_many and task in (None, "classification", "multilabel") and _are_flags(columns, task):
        check_flags(sheet, columns)
        task, own = reader.flags(columns, task)
        cells = {LABEL: own}
    elif len(columns) > 1 and task == "multilabel":
        cells = {LABEL: reader.tags(columns)}
    elif len(columns) == 1 and not isinstance(task, dict):
        task = task or _task_of(columns[0], pictures)
        if task not in ("multilabel", "regression"):
            labels = read_classes(sheet, columns[0], options)
            return replace(labels, settled=labels.settled | {"task": task})
        cells = {names[0]: reader.column(columns[0], task)}
    else:
        task, cells = reader.several(columns, task)
    cells = {name: _pooled(own, pictures) for name, own in cells.items()}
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


def _are_flags(columns: Sequence[Column], task: str | None) -> bool:
    """Whether columns are meant to say yes or no, though some cell may not."""
    if task == "multilabel":
        return any(map(is_nearly_flag, columns))
    return any(map(is_flag, columns)) and all(
        is_nearly_flag(column) or is_blank(column) for column in columns
    )


def _pooled(cells: Cells, pictures: Sequence[Hashable]) -> Cells:
    """A picture that has a row for each of its tags gets them all in each."""
    tags = defaultdict[Hashable, frozenset[str]](frozenset)
    for picture, own in zip(pictures, cells, strict=False):
        if isinstance(own, frozenset):
            tags[picture] |= own
    if not tags:
        return cells
    return [None if own is None else tags[picture] for picture, own in zip(pictures, cells, strict=True)]


def _task_of(column: Column, pictures: Sequence[Hashable]) -> str:
    if pictures and has_a_row_for_each_tag(list(zip(pictures, column.cells, strict=True))):
        return "multilabel"
    return evident_task(Counter(cell for cell in column.cells if cell and cell not in NOT_GIVEN), column.name)


class _Reader:
    def __init__(
        self,
        sheet: Sheet,
        options: ListOptions,
        splits: Sequence[str | None],
        pictures: Sequence[Hashable] = (),
    ) -> None:
        self._sheet, self._options, self._splits, self._pictures = sheet, options, splits, pictures
        self.settled: dict[str, object] = {}

    def several(
        self, columns: Sequence[Column], task: str | dict[str, str] | None
    ) -> tuple[str | dict[str, str], dict[str, Cells]]:
        """Beside others, a column of numbers is one to predict, unless it is said to hold classes."""
        if task == "anomaly":
            raise UsageError("Anomaly detection takes one column, which says whether a picture is good.")
        names = self._options.label_names if len(self._options.label_names) == len(columns) else ()
        given = {plain(name): own for name, own in task.items()} if isinstance(task, dict) else {}
        tasks = {}
        for name, column in zip(names or [column.name for column in columns], columns, strict=True):
            asked = task if isinstance(task, str) else given.get(plain(name))
            if asked and asked != NAMES:
                tasks[name] = asked
            elif _task_of(column, self._pictures) == "multilabel" or (not asked and is_flag(column)):
                tasks[name] = "multilabel"
            else:
                tasks[name] = "regression" if not asked and holds_amounts(column) else "classification"
        is_ragged = "" in columns[-1].cells and set(tasks.values()) == {"classification"}
        if not task and is_ragged and are_numbered_alike(columns):
            raise UsageError(
                f"Do {columns_text(list(tasks))} of {self._sheet.shown} hold a picture's tags? If so, give "
                "`--task multilabel`. If each is an output of its own, give `--task classification`."
            )
        cells = {name: self.column(column, tasks[name]) for name, column in zip(tasks, columns, strict=True)}
        return "regression" if set(tasks.values()) == {"regression"} else tasks, cells

    def column(self, column: Column, task: str) -> Cells:
        if task == "regression":
            return [None if math.isnan(number) else number for number in self.numbers(column)]
        if task == "multilabel":
            return self.flags([column], task)[1] if is_flag(column) else self.tags([column])
        options = self._options.model_copy(update={"strays": False})
        return [name or None for name in read_classes(self._sheet, column, options).by_row]

    def numbers(self, column: Column) -> list[float]:
        bare, options = replace(column, cells=without_unit(column.cells)), self._options
        stored = {column.name: mark} if (mark := options.hint("decimal")) else {}
        marks = (
            [options.decimal] if options.decimal else decimal_marks_of([bare], self._sheet.delimiter, stored)
        )
        return to_numbers(self._sheet, [bare], marks)[:, 0].tolist()

    def flags(self, columns: Sequence[Column], task: str | None) -> tuple[str, Cells]:
        """With exactly one yes in every row, the columns are classes."""
        rows: list[frozenset[str] | None] = []
        for cells in zip(*(column.cells for column in columns), strict=True):
            yes = frozenset(c.name for c, cell in zip(columns, cells, strict=True) if cell.lower() in YES)
            rows.append(yes if NOT_GIVEN.isdisjoint(cells) else None)
        if gaps := [
            c.name for c in columns if "" in c.cells and not NO.isdisjoint(map(str.lower, set(c.cells)))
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

    def tags(self, columns: Sequence[Column]) -> Cells:
        """From the names in one column, or in several."""
        rows = list(zip(*(column.cells for column in columns), strict=True))
        cells = set[str]().union(*rows) - (set() if self._options.na == "class" else NOT_GIVEN)
        repeating = sum(
            len(own := [cell for cell in row if cell in cells and cell]) > len(set(own)) for row in rows
        )
        if repeating > _REPEATING_SHARE * len(
            rows
        ):  # They are answers or grades, and the columns' names are the tags.
            check_flags(self._sheet, columns)
        separator = self._options.separator or self._options.hint("separator") or ""
        if not (separator and (self._options.separator or any(separator in cell for cell in cells))):
            separator = tag_separator(cells)
        self.settled |= {"separator": separator} if separator else {}
        tags = tags_by_cell(cells, separator, strict=bool(self._options.separator))
        # A data frame pads its shorter rows with NA, so only the first column can say that nothing is known.
        return self._unless_blank(
            [
                tags[first].union(*(tags.get(cell, ()) for cell in rest)) if first in tags else None
                for first, *rest in rows
            ]
        )

    def _unless_blank(self, rows: Sequence[frozenset[str] | None]) -> Cells:
        """A held-out split in which no row has a tag has not been labelled, as with a competition's test pictures."""
        tagged = {"train", *(split for split, row in zip(self._splits, rows, strict=True) if row)}
        blank = {
            s for s, size in Counter(self._splits).items() if s not in tagged and size >= _FEWEST_UNLABELLED
        }
        if blank:
            count = sum(split in blank for split in self._splits)
            notice(
                f"None of {counted(count, 'row')} of {self._sheet.shown} has a tag, so they count as unlabelled."
            )
        return [None if split in blank else row for split, row in zip(self._splits, rows, strict=True)]
