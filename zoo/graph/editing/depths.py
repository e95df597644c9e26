"""Reads a network at several depths, so that its head sees fine detail beside the last layer's meaning."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from zoo.errors import UsageError
from zoo.graph.editing import output, surgery
from zoo.graph.modules import DepthMerge, Patches, StatisticsPooling
from zoo.graph.shapes import Probe, Shape, Value
from zoo.graph.structure import Graph, Ref, Vertex

NAME, PATCHES = "depths", "patches"
_MOST_EXTRA_TOKENS = 16


def read_at_depths(graph: Graph, probe: Probe, names: Sequence[str], count: int) -> None:
    """Take the head off, and end the network in its own features beside the statistics of these vertices."""
    surgery.check_name(graph, NAME)
    own = output.without_head(graph, probe, f"{NAME}:pool")
    taps = [graph.resolve(name) for name in names] or _evenly_spread(
        graph, probe.require(graph, [own]), own, count
    )
    picture, parts = graph.vertices[graph.inputs[0]].target, [own]
    for number, tap in enumerate(taps, 1):
        pooling = StatisticsPooling(_has_channels_last(_spatial_shape(graph, probe, tap), picture))
        parts.append(surgery.attach(graph, f"{NAME}:{number}", pooling, tap))
        _run_right_after(graph, parts[-1], tap)
    graph.parts[NAME] = DepthMerge(surgery.sample_shape(graph, probe, own)[0])
    graph.add(Vertex(NAME, "module", NAME, (([Ref(part) for part in parts],), {})))
    graph.outputs[0] = NAME


def read_patches(graph: Graph, probe: Probe, names: Sequence[str]) -> None:
    """Take the head off, and end the network in one feature map that combines these vertices."""
    surgery.check_name(graph, PATCHES)
    own = output.without_head(graph, probe, f"{PATCHES}:pool")
    taps = [graph.resolve(name) for name in names] or _evenly_spread(
        graph, probe.require(graph, [own]), own, 4
    )
    picture, shapes = (
        graph.vertices[graph.inputs[0]].target,
        [_spatial_shape(graph, probe, tap) for tap in taps],
    )
    layouts = [_has_channels_last(shape, picture) for shape in shapes]
    grids = [_grid(shape, last, picture) for shape, last in zip(shapes, layouts, strict=True)]
    graph.parts[PATCHES] = Patches(grids, layouts)
    graph.add(Vertex(PATCHES, "module", PATCHES, (([Ref(tap) for tap in taps],), {})))
    graph.outputs[0] = PATCHES


def _spatial_shape(graph: Graph, probe: Probe, name: str) -> Shape:
    if len(shape := surgery.sample_shape(graph, probe, name)) not in (2, 3):
        raise UsageError(f"{name!r} gives {list(shape)}, which is neither a feature map nor a row of tokens.")
    return shape


def _grid(shape: Shape, channels_last: bool, picture: Shape) -> tuple[int, int]:
    """The rows and columns of a feature map, or of the square patches that a row of tokens ends in."""
    if len(shape) == 3:
        return (shape[0], shape[1]) if channels_last else (shape[1], shape[2])
    for side in range(1, min(picture[1:]) + 1):
        rows, columns = picture[1] // side, picture[2] // side
        if 0 <= shape[0] - rows * columns <= _MOST_EXTRA_TOKENS:
            return rows, columns
    raise UsageError(f"The network's {shape[0]} tokens make no grid over the picture. Use another backbone.")


def _evenly_spread(graph: Graph, values: Mapping[str, Value], end: str, count: int) -> list[str]:
    """Vertices that all data passes through, with about as many layers between each and the next."""
    before = graph.ancestors([end])
    order = [name for name in graph.vertices if name in before and values[name].is_data]
    depth = dict(zip(order, accumulate(bool(graph.parameters(name)) for name in order), strict=True))
    position = {name: index for index, name in enumerate(order)}
    narrows, earliest = [], len(order)
    for name in reversed(order):
        shape = values[name].shape or ()
        if position[name] <= earliest and depth[name] and len(shape) in (2, 3) and min(shape) > 1:
            narrows.append(name)
        tensors = (s for s in graph.vertices[name].inputs if s in position)
        earliest = min([earliest, *(position[source] for source in tensors)])
    if not narrows:
        raise UsageError("The network has no feature maps or tokens to read at several depths.")
    wanted = (depth[narrows[0]] * step / count for step in range(1, count + 1))
    # Of equals, the later one comes first here, and is past its activation.
    return list(dict.fromkeys(min(narrows, key=lambda name: abs(depth[name] - goal)) for goal in wanted))


def _has_channels_last(shape: Shape, picture: Shape) -> bool:
    """A feature map's rows and columns are the neighbouring axes whose ratio is nearest the picture's."""
    if len(shape) == 2 or len(picture) != 3:
        return len(shape) == 2
    ratio = picture[1] / picture[2]
    return abs(shape[0] / shape[1] - ratio) < abs(shape[1] / shape[2] - ratio)


def _run_right_after(graph: Graph, name: str, source: str) -> None:
    """So that the large tensor is not held until the end."""
    order = [other for other in graph.vertices if other != name]
    order.insert(order.index(source) + 1, name)
    graph.vertices = {other: graph.vertices[other] for other in order}
