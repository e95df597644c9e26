"""Finds where a vertex puts each channel of its inputs, by trying it on random values."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from zoo.graph.editing.resized_modules import Channels
from zoo.graph.shapes import Blank, Value, call
from zoo.graph.structure import Part, Ref, Vertex, mapped, members_of


def changed_axis(old: Value, new: Value) -> int | None:
    """The one axis along which two tensors differ."""
    if len(old.whole_shape) != len(new.whole_shape):
        return None
    axes = [axis for axis, size in enumerate(old.whole_shape) if size != new.whole_shape[axis]]
    return axes[0] if len(axes) == 1 else None


class Trial:
    """A vertex run at the old width and at the new, with the same values in the surviving channels."""

    def __init__(
        self,
        vertex: Vertex,
        parts: tuple[Part | None, Part | None],
        old: Mapping[str, Value],
        new: Mapping[str, Value],
        changed: Mapping[str, Channels],
    ) -> None:
        self._vertex, self._old = vertex, old
        self._arriving: dict[str, tuple[int, Channels]] = {}
        before = {name: mapped(old[name].examples[0], Blank, _random) for name in vertex.inputs}
        after = dict(before)
        for name in changed.keys() & vertex.inputs:
            after[name] = mapped(new[name].examples[0], Blank, _random)
            if old[name].is_data and (axis := changed_axis(old[name], new[name])) is not None:
                self._arriving[name] = (old[name].whole_shape[axis], changed[name])
                after[name] = changed[name].take(before[name], axis, after[name])
        self._expected, self._got = call(vertex, parts[0], before), call(vertex, parts[1], after)

    def is_unaffected(self) -> bool:
        """Whether a result of the old shape is also the old result."""
        return all(map(_same, members_of(self._expected, Tensor), members_of(self._got, Tensor)))

    def channels(self, axis: int) -> Channels:
        """The result's channels. They have no origins unless the surviving ones keep their values."""
        count = self._got.shape[axis]
        for origins in _guesses(self._vertex, self._arriving, self._old, axis):
            if len(origins) == count and origins.max() < self._expected.shape[axis]:
                guess = Channels(count, origins)
                if _same(guess.take(self._expected, axis, self._got), self._got):
                    return guess
        return Channels(count)


def _random(blank: Blank) -> Tensor:
    return torch.randn(blank.shape).to(blank.device, blank.dtype)


def _same(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-4, atol=1e-5, equal_nan=True)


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
    pieces = [(ref.name, old[ref.name].whole_shape) for ref in members_of(vertex.arguments, Ref)]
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
