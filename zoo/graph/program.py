"""Writes a graph as one Python function, so that a forward pass spends no time on walking the graph."""

import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import nn
from torch.nn import functional

from zoo.graph.structure import Graph, Ref, Vertex, mapped, members_of

type Program = Callable[..., tuple[Any, ...]]
"""Takes a function that finds a part by its path, and then the inputs. It holds no weights."""
# Their results are new tensors that autograd does not keep.
_SAFE_TO_OVERWRITE = (nn.Conv2d, nn.Linear, nn.BatchNorm2d, nn.BatchNorm1d)
_PLAIN = (type(None), bool, int, float, str)


def program_of(graph: Graph, *, training: bool) -> Program:
    """The text holds only names that are made here. All that comes from the graph is passed as a value."""
    names = {name: f"value_{place}" for place, name in enumerate(graph.vertices)}
    constants: dict[str, Any] = {"dropout": functional.dropout, "filled": _filled}

    def constant(value: Any) -> str:
        constants[name := f"constant_{len(constants)}"] = value
        return name

    def text(value: Any) -> str:
        if isinstance(value, Ref):
            return names[value.name]
        if type(value) is tuple:
            return f"({''.join(f'{text(item)}, ' for item in value)})"
        if type(value) is list:
            return f"[{', '.join(map(text, value))}]"
        if type(value) in _PLAIN:
            return constant(value)
        refs = ", ".join(f"{constant(ref.name)}: {text(ref)}" for ref in members_of(value, Ref))
        return f"filled({constant(value)}, {{{refs}}})"

    def call(vertex: Vertex) -> str:
        if vertex.kind == "tensor":
            return f"part({constant(vertex.path)})"
        is_training = training and vertex.name not in graph.frozen
        args, kwargs = (is_training and vertex.training_arguments) or vertex.arguments
        given = list(map(text, args))
        if is_training and vertex.dropout:
            given[0] = f"dropout({given[0]}, {constant(vertex.dropout)})"
        elif given and vertex.name in copying:
            given[0] += ".clone()"
        if kwargs:
            given.append(f"**{{{', '.join(f'{constant(key)}: {text(own)}' for key, own in kwargs.items())}}}")
        if vertex.kind == "method":
            return f"getattr({given[0]}, {constant(vertex.target)})({', '.join(given[1:])})"
        target = f"part({constant(vertex.path)})" if vertex.kind == "module" else constant(vertex.target)
        return f"{target}({', '.join(given)})"

    copying = _copying(graph)
    last_reader = {name: vertex.name for vertex in graph.vertices.values() for name in vertex.inputs}
    lines = [f"def forward(part, {', '.join(names[name] for name in graph.inputs)}):"]
    for name, vertex in graph.vertices.items():
        if vertex.kind != "input":
            lines.append(f"{names[name]} = {call(vertex)}")
            done = (own for own in vertex.inputs if last_reader[own] == name and own not in graph.outputs)
            lines += [f"del {names[own]}" for own in done]
    lines.append(f"return {text(tuple(map(Ref, graph.outputs)))}")
    exec(compile("\n    ".join(lines), "<a zoograft network>", "exec"), constants)
    return constants["forward"]


def _filled(argument: Any, values: dict[str, Any]) -> Any:
    return mapped(argument, Ref, lambda ref: values[ref.name])


def _copying(graph: Graph) -> set[str]:
    """The vertices that work in place on a value that must be kept."""
    readers = Counter(name for vertex in graph.vertices.values() for name in vertex.inputs)
    readers.update(graph.outputs)

    def may_overwrite(name: str) -> bool:
        """After surgery a value may have gained a reader, or come from the feature cache."""
        vertex, part = graph.vertices[name], graph.part(name)
        if readers[name] > 1:
            return False
        if isinstance(part, nn.Identity):
            return may_overwrite(vertex.inputs[0])
        return type(part) in _SAFE_TO_OVERWRITE or vertex.target is operator.add

    return {
        name
        for name, vertex in graph.vertices.items()
        if vertex.works_in_place(graph.part(name)) and not all(map(may_overwrite, vertex.inputs[:1]))
    }
