"""Finds where a vertex puts each channel of its inputs, by trying it on random values."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from zoo.graph.resizing import Channels
from zoo.graph.shapes import Blank, Value, call
from zoo.graph.structure import Part, Ref, Vertex, found


def changed_axis(old: Value, new: Value) -> int | None:
    """The one axis along which two tensors differ."""
    if len(old.whole_shape) != len(new.whole_shape):
        return None
    axes = [axis for axis, size in enumerate(old.whole_shape) if size != new.whole_shape[axis]]
    return axes[0] if len(axes) == 1 else None


def follow(
    vertex: Vertex,
    parts: tuple[Part | None, Part | None],
    old: Mapping[str, Value],
    new: Mapping[str, Value],
    changed: Mapping[str, Channels],
) -> Channels:
    """The origins of a vertex's channels. There are none unless the surviving ones keep their values."""
    before = {name: old[name].examples[0] for name in vertex.inputs}
    after = {name: new[name].examples[0] for name in vertex.inputs}
    arriving: dict[str, tuple[int, Channels]] = {}
    for name, example in before.items():
        if isinstance(example, Blank):
            before[name] = after[name] = torch.randn(example.shape).to(example.device, example.dtype)
            if name in changed and (axis := changed_axis(old[name], new[name])) is not None:
                arriving[name] = (example.shape[axis], changed[name])
                after[name] = changed[name].take(before[name], axis, torch.randn(new[name].whole_shape))
    axis = changed_axis(old[vertex.name], new[vertex.name])
    assert axis is not None
    expected, got = call(vertex, parts[0], before), call(vertex, parts[1], after)
    for origins in _guesses(vertex, arriving, old, axis):
        if len(origins) == got.shape[axis] and origins.max() < expected.shape[axis]:
            guess = Channels(len(origins), origins)
            if torch.allclose(guess.take(expected, axis, got), got, rtol=1e-4, atol=1e-5, equal_nan=True):
                return guess
    return Channels(got.shape[axis])


def _guesses(
    vertex: Vertex, arriving: Mapping[str, tuple[int, Channels]], old: Mapping[str, Value], axis: int
) -> Iterator[Tensor]:
    """Channels stay in place, are flattened before or after the pixels, or are concatenated."""
    for width, channels in arriving.values():
        times = old[vertex.name].whole_shape[axis] // width
        if (spread := channels.repeated(times).origins) is not None:
            yield spread
        if times > 1:
            yield _joined([(width, channels)] * times)
    pieces = [(ref.name, old[ref.name].whole_shape) for ref in found(vertex.arguments, Ref)]
    sizes = [(name, shape[axis]) for name, shape in pieces if len(shape) > axis]
    if len(sizes) > 1:
        yield _joined([arriving.get(name, (n, Channels.resized(n, n, keep=True))) for name, n in sizes])


def _joined(pieces: list[tuple[int, Channels]]) -> Tensor:
    origins, offset = [], 0
    for width, channels in pieces:
        assert channels.origins is not None
        origins.append(torch.where(channels.origins < 0, -1, channels.origins + offset))
        offset += width
    return torch.cat(origins)
