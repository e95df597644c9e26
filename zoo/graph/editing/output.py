"""Finds the output layer, replaces it, and freezes what feeds it."""

from collections.abc import Mapping

from torch import nn
from torch.nn import functional

from zoo.errors import UsageError
from zoo.graph.editing import surgery
from zoo.graph.modules import GlobalPooling, affine, is_activated, pooling_before
from zoo.graph.shapes import Probe, Value
from zoo.graph.specs import layers
from zoo.graph.structure import Graph, Vertex, is_within, overlap, without_weights

# Words in the names of the operations that may follow a classifier and leave it one.
_AFTER_LOGITS = set("flatten reshape squeeze pool mean identity softmax contiguous dropout".split())


def operation(graph: Graph, vertex: Vertex) -> str:
    """What a vertex does: its module's class, or its function's name."""
    if vertex.kind == "module":
        return type(graph.part(vertex.name)).__name__
    if vertex.kind == "function":
        return vertex.target.__name__
    return vertex.target if vertex.kind == "method" else vertex.kind


def is_dropout(vertex: Vertex) -> bool:
    return vertex.target in (functional.dropout, functional.dropout1d, functional.dropout2d)


def last_layer(graph: Graph, output: str) -> str | None:
    """The last module with parameters on the way to an output."""
    before = graph.ancestors([output])
    modules = (name for name, v in reversed(graph.vertices.items()) if name in before and v.kind == "module")
    return next((name for name in modules if graph.parameters(name)), None)


def logits_layer(graph: Graph, values: Mapping[str, Value], output: str) -> str | None:
    """The layer whose result reaches an output with no more done to it than reshaping, pooling or softmax."""
    name = output
    while not graph.parameters(name):
        vertex = graph.vertices[name]
        sources = [other for other in vertex.inputs if values[other].is_data]
        if len(sources) != 1 or not any(word in operation(graph, vertex).lower() for word in _AFTER_LOGITS):
            return None
        name = sources[0]
    return name


def find_classifier(graph: Graph, values: Mapping[str, Value]) -> str | None:
    """The layer that gives the first output's logits, judged by its form."""
    output = graph.outputs[0]
    name = logits_layer(graph, values, output)
    if name is None or len(values[output].shape or ()) != 1:
        return None
    part = graph.part(name)
    if layer := affine(part):
        return name if layer.weight[0, 0].numel() == 1 and not is_activated(part) else None
    return name if isinstance(graph.vertices[name].spec, layers.Head | layers.OwnModule) else None


def note_unclear_head(graph: Graph, probe: Probe) -> None:
    """Say so if a new head is about to follow a dense layer that may be the old one."""
    output = graph.outputs[0]
    last = last_layer(graph, output)
    if last is None or _current_head(graph, probe):
        return
    part = graph.part(last)
    assert isinstance(part, nn.Module)
    shape = probe.require(graph, [output])[output].shape
    dense = [
        path
        for path, layer in part.named_modules(prefix=last)
        if isinstance(layer, nn.Linear) and shape == (layer.out_features,)
    ]
    if dense:
        graph.notes.append(
            f"No output layer was found, so the new head follows {output!r}, and {dense[-1]!r} stays. If that is "
            "the old head, name its path in zoo.Backbone(..., classifier=PATH), with the mean and std of its pictures."
        )


def _current_head(graph: Graph, probe: Probe) -> str | None:
    if not graph.outputs:
        raise UsageError("The network has no output. Name one with set_outputs.")
    values = probe.require(graph, graph.outputs[:1])
    classifier = find_classifier(graph, values)
    if classifier and graph.vertices[classifier].spec:
        return classifier
    before = graph.ancestors(graph.outputs[:1])
    members = {name for name in before if graph.classifier and overlap(name, graph.classifier)}
    later = (graph.descendants(members) & before) - members
    is_last = members and not any(graph.vertices[n].spec and graph.parameters(n) for n in later)
    return graph.classifier if is_last else None


def _empty_inside(graph: Graph, classifier: str) -> bool:
    """Where the classifier is inside an opaque vertex, have that vertex give the features."""
    for path, part in graph.parts.items():
        if path != classifier and is_within(classifier, path) and isinstance(part, nn.Module):
            emptied = graph.parts[path] = without_weights(part)
            emptied.set_submodule(classifier.removeprefix(f"{path}."), nn.Identity())
            return True
    return False


def replace_head(graph: Graph, probe: Probe, spec: layers.BaseLayer, own: nn.Module | None) -> None:
    if not isinstance(spec, layers.Weighted | layers.OwnModule):
        raise UsageError(f"A {type(spec).__name__} can't be a head. Use Head, Dense, Conv or an nn.Module.")
    name, source, pooling = _take_off_head(graph, probe)
    is_conv = isinstance(spec, layers.Conv) or isinstance(affine(own), nn.Conv2d)
    if len(surgery.sample_shape(graph, probe, source)) > 1 and not is_conv:
        source = surgery.attach(graph, f"{name}:pool", pooling, source)
    surgery.place(graph, probe, name, spec, source, own)
    graph.outputs[0] = surgery.attach(graph, f"{name}:logits", GlobalPooling(), name) if is_conv else name
    graph.classifier = name


def without_head(graph: Graph, probe: Probe, pool_name: str) -> str:
    """Drop the head, if there is one. Gives the vertex of the flat features that a new one would read."""
    _, source, pooling = _take_off_head(graph, probe)
    is_flat = len(surgery.sample_shape(graph, probe, source)) == 1
    return source if is_flat else surgery.attach(graph, pool_name, pooling, source)


def _take_off_head(graph: Graph, probe: Probe) -> tuple[str, str, GlobalPooling]:
    """The name for a new head, the vertex that it reads, and the pooling that suits that."""
    name = _current_head(graph, probe)
    if name and _empty_inside(graph, name):
        name = None
    if name is None and graph.outputs[0] == "head" and isinstance(graph.part("head"), nn.Identity):
        name = "head"  # What timm leaves in place of a classifier.
    if name is not None:
        return name, *_cut_head(graph, probe, name)
    taken = {other.partition(".")[0] for other in graph.vertices}
    name = next(n for n in ("head", *(f"head@{i}" for i in range(2, len(taken) + 3))) if n not in taken)
    return name, graph.outputs[0], GlobalPooling()


def _cut_head(graph: Graph, probe: Probe, name: str) -> tuple[str, GlobalPooling]:
    """Drop a head and what follows it. Gives its input, and the pooling that suits that."""
    # Helpers that merge or flatten the head's input stay, since they define the features.
    members = [
        m for m in graph.members(name) if m not in (f"{name}:merge", f"{name}:flatten", f"{name}:pool")
    ]
    sources = surgery.feeders(graph, probe, members)
    if len(sources) != 1:
        raise UsageError(f"The head {name!r} has {len(sources)} inputs. Replace it with add_layer.")
    first = next((layer for member in members if (layer := affine(graph.part(member)))), None)
    graph.drop(graph.descendants(members) - (graph.ancestors(graph.outputs[1:]) - set(members)))
    return sources[0], pooling_before(first)


def freeze_features(graph: Graph, probe: Probe) -> None:
    """Untrained layers stay trainable, and so does what they feed, whose inputs are about to change."""
    head = _current_head(graph, probe)
    if head is None and (last := last_layer(graph, graph.outputs[0])) and graph.vertices[last].spec:
        head = last
    layer = [name for name in graph.vertices if head and overlap(name, head) and ":" not in name]
    features = graph.ancestors(layer or graph.outputs[:1]) - set(layer)
    graph.frozen |= features - graph.descendants(name for name in graph.vertices if graph.is_new(name))
