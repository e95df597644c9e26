"""What the cells of a label column mean: a class, a stray, or no label."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from zoo.data.samples import Target
from zoo.data.sources.names import STRAY, class_name
from zoo.data.sources.numbers import proven_mark
from zoo.data.sources.sheets import Column, Sheet
from zoo.data.sources.verdicts import blank_means_no
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted, some
from zoo_plugins.datasets.options import ListOptions

# `none`, `Na` and `-` may be classes' names.
NOT_GIVEN = {
    *("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "?"),
    *("#N/A", "#DIV/0!", "#NAME?", "#REF!", "#VALUE!"),
}
_MINUS = re.compile(r"^'?[-\u2010-\u2015\u2212] ?(?=\d)")
_REWRITTEN = re.compile(r"[-+]\d+|[-+]?\d+(\.0+|(\.\d+)?[eE]\+0\d)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_ACCOUNTING = re.compile(r"\((\d+)(?:[.,]0+)?\)|(\d+)(?:[.,]0+)?[-+\u2212]")


@dataclass
class Labels:
    by_row: list[str | None]
    """Each row's class: None for a stray, and empty where it is not given."""
    settled: dict[str, Any]
    """The options that read them so."""
    targets: Sequence[Mapping[str, Target] | None] = ()
    """Each row's, unless the labels are classes. Then `by_row` is their text."""


def read_classes(sheet: Sheet, column: Column, options: ListOptions) -> Labels:
    counts = Counter(column.cells)
    where = f"the column {column.name!r} of {sheet.shown}"
    mark = options.decimal or proven_mark(column) or options.hint("decimal")
    names = {cell: _class_in(cell, mark) for cell in counts}
    if mark is None and options.spellings != "keep":
        _check_thousands(set(names.values()), where, options)
    if options.hint("task") == "anomaly" and blank_means_no(column.name, counts.keys() - NOT_GIVEN):
        names[""] = "no"
    if options.na != "class" and (absent := sorted(NOT_GIVEN.intersection(counts))):
        _check_absent(absent, set(names.values()) - {"", *absent}, where, options)
        notice(
            f"Taken as having no label: {counted(sum(counts[cell] for cell in absent), 'row')} of {sheet.shown} "
            f"with {some([repr(cell) for cell in absent])}. If that is a class, give {options.flag(na='class')}."
        )
        names |= dict.fromkeys(absent, "")
    labels = set(names.values()) - {""}
    typed = _minus_one_as_typed(labels)
    if typed and options.strays is None:
        raise UsageError(
            f"The label {typed!r} in {where} may be -1, which marks a stray, or the name of a class. "
            f"Give {options.flag(strays='true')} or {options.flag(strays='false')}."
        )
    strays = marks_strays(labels, options)
    meant = {cell: None if strays and name in (STRAY, typed) else name for cell, name in names.items()}
    settled = {"label": column.name, "strays": strays} | ({"na": options.na} if options.na else {})
    return Labels([meant[cell] for cell in column.cells], settled)


def marks_strays(labels: Collection[str], options: ListOptions) -> bool:
    """Whether -1 marks a stray. Beside -2 it is a step on a scale, and to anomaly detection it is a verdict."""
    if options.hint("task") == "anomaly":
        return False
    if options.strays is not None:
        return options.strays
    return not any(label != STRAY and re.fullmatch(r"-\d+", label) for label in labels)


def _class_in(cell: str, mark: str | None) -> str:
    """A class's name, where a spreadsheet may have made `1.0` of `1`."""
    name = class_name(cell)
    if re.fullmatch(r"[1-9]\d{0,2}([ '\u2019]\d{3})+", name):
        return re.sub(r"\D", "", name)
    if (thousands := _THOUSANDS.fullmatch(name)) and thousands[1] != mark:
        return name.replace(thousands[1], "") if mark else name
    number = _MINUS.sub("-", name).replace(",", ".")
    return f"{float(number):.15g}" if _REWRITTEN.fullmatch(number) else name


def _check_thousands(labels: set[str], where: str, options: ListOptions) -> None:
    for label in sorted(filter(_THOUSANDS.fullmatch, labels)):
        separator = label[-4]
        large, small = label.replace(separator, ""), f"{float(label.replace(',', '.')):g}"
        if others := sorted(labels & {large, small} - {label}):
            as_large = options.flag(decimal="," if separator == "." else ".")
            raise UsageError(
                f"The label {label!r} in {where} could be {large} or {small}, and {others[0]!r} is a label too. "
                f"Give {as_large} for {large}, or {options.flag(decimal=separator)} for {small}."
            )


def _check_absent(absent: list[str], others: set[str], where: str, options: ListOptions) -> None:
    """`NA` among `EU` and `AS`, or `?` among `!` and `%`, may well be a class."""
    for cell in absent:
        alike = all(
            len(other) == len(cell) and other == other.upper() and not other.isdecimal() for other in others
        )
        if options.na is None and cell in ("NA", "?") and others and alike:
            raise UsageError(
                f"{cell!r} in {where} may be a missing label, or a class like {min(others)!r}. "
                f"Give {options.flag(na='missing')} or {options.flag(na='class')}."
            )


def _minus_one_as_typed(labels: set[str]) -> str | None:
    """`(1)` or `1-`, as accounts write -1, unless `(2)` or `1+` shows that classes are named so."""
    numbers = {label: match[1] or match[2] for label in labels if (match := _ACCOUNTING.fullmatch(label))}
    if set(numbers.values()) != {"1"} or "1+" in numbers:
        return None
    return min(numbers)
