"""A network as a table."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from zoo.errors import UsageError
from zoo.graph.editing.output import operation
from zoo.graph.modules import Layer, Merge, is_activated
from zoo.graph.shapes import Shape, Value
from zoo.graph.structure import Graph
from zoo.text import printable, some


@dataclass(frozen=True)
class SummaryRow:
    """A vertex, or a folded container."""

    name: str
    type: str
    inputs: tuple[str, ...]
    shape: Shape | None
    """One sample's shape. None where the batch is not the first axis."""
    output: str
    """The whole shape, as in "[batch, 512, 7, 7]"."""
    parameters: int
    trainable_parameters: int
    frozen: bool
    new: bool

    @property
    def state(self) -> str:
        if self.frozen or self.new:
            return "frozen" if self.frozen else "new"
        if self.trainable_parameters < self.parameters:
            return "partly frozen"
        return "trainable" if self.parameters else ""


@dataclass(frozen=True, repr=False)
class Summary:
    rows: tuple[SummaryRow, ...]
    outputs: tuple[str, ...]
    notes: tuple[str, ...]
    """What the edits did beyond what they named."""

    @property
    def total_parameters(self) -> int:
        return sum(row.parameters for row in self.rows)

    @property
    def trainable_parameters(self) -> int:
        return sum(row.trainable_parameters for row in self.rows)

    @property
    def frozen_parameters(self) -> int:
        return self.total_parameters - self.trainable_parameters

    def as_dict(self) -> dict[str, Any]:
        return {
            "vertices": [dataclasses.asdict(row) for row in self.rows],
            "outputs": self.outputs,
            "total_parameters": self.total_parameters,
            "trainable_parameters": self.trainable_parameters,
            "frozen_parameters": self.frozen_parameters,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        table = [("Vertex", "Type", "Inputs", "Output shape", "Parameters", "State")]
        table += [
            (r.name, r.type, some(r.inputs, 2), r.output, f"{r.parameters:,}", r.state) for r in self.rows
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        header, *body = (
            "  ".join(f"{c:{side}{w}}" for c, side, w in zip(cells, "<<<<><", widths, strict=True)).rstrip()
            for cells in table
        )
        rule = "-" * (sum(widths) + 2 * (len(widths) - 1))
        totals = [
            f"Total parameters:     {self.total_parameters:>13,}",
            f"Trainable parameters: {self.trainable_parameters:>13,}",
            f"Frozen parameters:    {self.frozen_parameters:>13,}",
        ]
        return printable("\n".join([header, rule, *body, rule, *totals, *self.notes]))


def summarise(graph: Graph, values: Mapping[str, Value], depth: int | None) -> Summary:
    if depth is not None and depth < 1:
        raise UsageError(f"The depth must be 1 or more, not {depth}.")
    # Arithmetic on sizes gets no row.
    shown = [name for name in graph.vertices if values[name].is_tensor or values[name].is_data]
    group_of = {name: ".".join(name.split(".")[:depth]) for name in shown}
    groups: dict[str, list[str]] = {}
    for name, group in group_of.items():
        groups[group] = [*groups.pop(group, []), name]  # A container stands where its output does.
    counted: set[nn.Parameter] = set()
    rows = []
    for group, members in groups.items():
        own = {parameter for name in members for parameter in graph.parameters(name)}
        first_here = own - counted
        counted |= own
        sources = (group_of[n] for name in members for n in graph.vertices[name].inputs if n in group_of)
        value = values[members[-1]]
        is_frozen = graph.frozen.issuperset(members) and graph.vertices[members[0]].kind != "input"
        rows.append(
            SummaryRow(
                name=group,
                type=_type(graph, members[0]) if len(members) == 1 else f"{len(members)} vertices",
                inputs=tuple(source for source in dict.fromkeys(sources) if source != group),
                shape=value.shape,
                output=value.text or "several tensors",
                parameters=sum(parameter.numel() for parameter in first_here),
                trainable_parameters=sum(p.numel() for p in first_here if p.requires_grad),
                frozen=not any(p.requires_grad for p in own) if own else is_frozen,
                new=any(map(graph.is_new, members)),
            )
        )
    return Summary(tuple(rows), tuple(group_of[name] for name in graph.outputs), tuple(graph.notes))


def _type(graph: Graph, name: str) -> str:
    part = graph.part(name)
    if isinstance(part, Layer):
        activation = f"+{type(part.activation).__name__}" if is_activated(part) else ""
        return type(part.layer).__name__ + activation
    return part.kind if isinstance(part, Merge) else operation(graph, graph.vertices[name])
