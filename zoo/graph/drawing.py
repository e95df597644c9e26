"""A network as a picture: one box for each row of its summary, top to bottom."""

from html import escape

from zoo.graph.network import Network
from zoo.graph.summary import Summary, SummaryRow
from zoo.text import printable

_MOST_ROWS = 48
_MARGIN, _TOP, _HEIGHT, _PITCH, _LANE = 16, 56, 26, 40, 10
_LETTER = 7.3
"""The width of a character of the monospace font."""
_INK, _LINE = "#1f2933", "#52606d"
_COLOURS = {
    "frozen": ("#dbeafe", "#2563eb"),
    "partly frozen": ("#ede9fe", "#7c3aed"),
    "trainable": ("#dcfce7", "#15803d"),
    "new": ("#ffedd5", "#c2410c"),
    "": ("#f5f7fa", "#9aa5b1"),
}


def svg(network: Network, depth: int | None = None) -> str:
    """A self-contained SVG document. By default containers are folded until the picture is readable."""
    summary = _readable(network) if depth is None else network.summary(depth)
    rows = summary.rows
    place = {row.name: index for index, row in enumerate(rows)}
    edges = [(place[source], index) for index, row in enumerate(rows) for source in row.inputs]
    lanes = _lanes([(start, end) for start, end in edges if end != start + 1])
    cells = [_cells(row, row.name in summary.outputs) for row in rows]
    columns = [(max(map(len, column)) + 2) * _LETTER for column in zip(*cells, strict=True)]
    left = _MARGIN + _LANE * (max(lanes.values(), default=-2) + 2)
    title = (
        f"{summary.total_parameters:,} parameters: {summary.trainable_parameters:,} trainable, "
        f"{summary.frozen_parameters:,} frozen"
    )
    width = round(left + max(sum(columns) + _LETTER, len(title) * _LETTER) + _MARGIN)
    height = _top(len(rows) - 1) + _HEIGHT + _MARGIN
    shapes = [_box(row, index, cells[index], left, columns) for index, row in enumerate(rows)]
    shapes += [_arrow(start, end, left, lanes.get((start, end))) for start, end in edges]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" fill="{_INK}" font-size="12" '
            'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">',
            f"<title>{title}</title>",
            f'<rect width="{width}" height="{height}" fill="white"/>',
            f'<text x="{left}" y="32" font-weight="bold">{title}</text>',
            *shapes,
            "</svg>\n",
        ]
    )


def _readable(network: Network) -> Summary:
    summary = network.summary()
    depth = max(row.name.count(".") for row in summary.rows)
    while depth >= 1 and len(summary.rows) > _MOST_ROWS:
        summary = network.summary(depth)
        depth -= 1
    return summary


def _cells(row: SummaryRow, is_output: bool) -> tuple[str, ...]:
    state = ", ".join(filter(None, [row.state, "output" if is_output else ""]))
    count = f"{row.parameters:,}" if row.parameters else ""
    return tuple(map(printable, (row.name, row.type, row.output, count, state)))


def _top(index: int) -> int:
    return _TOP + index * _PITCH


def _lanes(skips: list[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """A lane beside the boxes for each edge that skips some, with the short ones innermost."""
    lanes: dict[tuple[int, int], int] = {}
    for edge in sorted(skips, key=lambda edge: abs(edge[1] - edge[0])):
        # Edges from one vertex may share a line, as the branches of a tree do.
        busy = {
            lane
            for other, lane in lanes.items()
            if other[0] != edge[0] and min(other) < max(edge) and min(edge) < max(other)
        }
        lanes[edge] = min(set(range(len(busy) + 1)) - busy)
    return lanes


def _box(row: SummaryRow, index: int, cells: tuple[str, ...], left: int, columns: list[float]) -> str:
    fill, stroke = _COLOURS[row.state]
    parts = [
        f'<rect x="{left}" y="{_top(index)}" width="{sum(columns) + _LETTER:.0f}" height="{_HEIGHT}" rx="5" '
        f'fill="{fill}" stroke="{stroke}" stroke-width="{2 if row.new else 1}"/>'
    ]
    styles = (' font-weight="bold"', "", "", ' text-anchor="end"', f' fill="{stroke}"')
    x = left + 1.5 * _LETTER
    for cell, column, style in zip(cells, columns, styles, strict=True):
        anchor = x + column - 2 * _LETTER if "end" in style else x
        if cell:
            parts.append(f'<text x="{anchor:.0f}" y="{_top(index) + 17}"{style}>{escape(cell)}</text>')
        x += column
    return f"<g>{''.join(parts)}</g>"


def _arrow(start: int, end: int, left: int, lane: int | None) -> str:
    if lane is None:
        x, y = left + 40, _top(end)
        line, tip = f"M{x} {_top(start) + _HEIGHT}V{y - 5}", f"M{x} {y}l-4 -6h8z"
    else:
        y = _top(end) + 8
        line = f"M{left} {_top(start) + _HEIGHT - 7}H{left - _LANE * (lane + 2)}V{y}H{left - 5}"
        tip = f"M{left} {y}l-6 -4v8z"
    return f'<path d="{line}" fill="none" stroke="{_LINE}"/><path d="{tip}" fill="{_LINE}"/>'
