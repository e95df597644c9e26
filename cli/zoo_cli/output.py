"""How results reach standard output. Users' text is never read as markup."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

from zoo.text import one_line


def say(text: str = "") -> None:
    """One line, whatever the text holds."""
    click.echo(one_line(text))


def say_lines(text: str) -> None:
    for line in text.split("\n"):
        say(line)


def say_json(data: Any) -> None:
    click.echo(json.dumps(data, default=str))


def say_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, numbers_from: int | None = None
) -> None:
    """Columns from `numbers_from` on are aligned right. Nothing is ever wrapped or cut."""
    from rich.cells import cell_len

    cells = [[one_line(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        right = range(len(row) if numbers_from is None else numbers_from, len(row))
        line = "  ".join(gaps[i] + cell if i in right else cell + gaps[i] for i, cell in enumerate(row))
        click.secho(line.rstrip(), bold=number == 0 or None)
