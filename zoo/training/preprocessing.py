"""Puts the two stages of preprocessing together from a recipe's choices."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
import torch
from torch import Tensor, nn

from zoo.data.bands import Decoding
from zoo.data.geometry import Geometry, as_input
from zoo.data.samples import Sample
from zoo.data.settling import without_moire
from zoo.errors import UsageError
from zoo.options import Choice
from zoo.parallel import ordered_map
from zoo.progress import bar
from zoo.protocols import Backbone, Fitted, Reshaper
from zoo.registry import registry
from zoo.resources import cpu_count

_PICTURE_DEFAULT, _TABLE_DEFAULT = Choice(name="normalise"), Choice(name="standardise")
_ROUNDING = 1e-4
"""The share of a column's spread that float32 may lose."""


class Preprocessing(nn.Module):
    """`read` is the first stage, on the CPU. Calling the module is the second, which is exported."""

    def __init__(
        self, choices: Sequence[Choice], backbone: Backbone, decoding: Decoding | None = None
    ) -> None:
        super().__init__()
        self.shape = backbone.input_shape
        pictures = len(self.shape) == 3
        self.geometry = Geometry(self.shape[2], self.shape[1]) if pictures else None
        self.channels_last = True
        """False for a network that can't take that layout, which is the faster one."""
        self.row_type = torch.float32
        """What a table's rows are given in."""
        inherited = () if _normalise(choices) else backbone.preprocess
        self.choices = (*inherited, *choices)
        if not _normalise(self.choices):
            self.choices += (_PICTURE_DEFAULT if pictures else _TABLE_DEFAULT,)
        self.steps = nn.Sequential()
        for choice in self.choices:
            step = registry().preprocessor(choice, backbone)
            if not isinstance(step, Reshaper):
                self.steps.append(step)
            elif self.geometry:
                self.geometry = step.adjust(self.geometry)
            else:
                raise UsageError(
                    f"The preprocessor {choice.name!r} is for pictures, and the data is a table."
                )
        if self.geometry and decoding:
            self.geometry = replace(self.geometry, **asdict(decoding))
        # Weights that were trained behind fitted steps need those very steps.
        state = backbone.preprocess_state if inherited else {}
        self.steps.load_state_dict(state, strict=False)
        self._fitted = {int(name.partition(".")[0]) for name in state}
        self.eval().requires_grad_(False)
        if pictures and self.shape[0] != 3 and self._channels() != self.shape[0]:
            raise UsageError(
                f"The network takes {self.shape[0]} channels, and pictures have 3. Add a preprocessor that "
                "makes them, such as `--preprocess grey` for 1."
            )

    def forward(self, inputs: Tensor, augment: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """From uint8 `[batch, height, width, 3]`, or a table's rows, to what the network takes."""
        values = self._scaled(inputs)
        values = self.steps(augment(values) if augment else values)
        return values if self.channels_last else values.contiguous()

    def _scaled(self, inputs: Tensor) -> Tensor:
        # The permuted picture is already laid out channels-last.
        return inputs.permute(0, 3, 1, 2).float() / 255 if self.geometry else inputs

    def _channels(self) -> int | None:
        with suppress(RuntimeError):  # a step that is sized for the network's channels can't take three
            return self(self.blank(1).zero_()).shape[1]
        return None

    def blank(self, count: int) -> Tensor:
        """An uninitialised batch of inputs."""
        if self.geometry:
            return torch.empty(count, self.geometry.height, self.geometry.width, 3, dtype=torch.uint8)
        return torch.empty(count, *self.shape, dtype=self.row_type)

    def read(
        self, samples: Sequence[Sample], size: int, digest: Callable[[Sample], bytes] | None = None
    ) -> Iterator[Tensor]:
        """Batches of inputs. Threads decode the next ones while the caller works.

        With `digest`, a file whose bytes have another one raises `Changed`.
        """
        arrays = ordered_map(
            lambda sample: as_input(sample.source, self.geometry, digest and digest(sample)),
            samples,
            ahead=max(2 * size, 2 * cpu_count()),
        )
        for start in range(0, len(samples), size):
            batch = torch.from_numpy(np.stack([next(arrays) for _ in samples[start : start + size]]))
            yield batch if self.geometry else batch.to(self.row_type)

    @torch.no_grad()
    def fit(self, samples: Sequence[Sample]) -> None:
        """Let each step that learns from data see the samples, as the steps before it leave them."""
        if self.geometry:
            self.geometry = without_moire(self.geometry, samples)
        elif self.choices[0] == _TABLE_DEFAULT and _needs_float64(samples):
            self.row_type = torch.float64
        for position, step in enumerate(self.steps):
            if isinstance(step, Fitted) and position not in self._fitted:
                step.fit(self._as_seen_by(position, samples))

    def _as_seen_by(self, position: int, samples: Sequence[Sample]) -> Iterator[Tensor]:
        with bar("Fitting preprocessing", len(samples), "samples") as advance:
            for batch in self.read(samples, 256):
                yield self.steps[:position](self._scaled(batch))
                advance(len(batch))


def _needs_float64(samples: Sequence[Sample]) -> bool:
    """Whether a column, such as a time stamp, lies so far from zero that float32 would round its differences away."""
    rows = np.array([sample.source for sample in samples[:: 1 + len(samples) // 4096]], np.float64)
    low, high = np.quantile(rows, [0.1, 0.9], axis=0)
    spread = np.where(high > low, high - low, np.ptp(rows, axis=0))
    return bool((np.abs(rows - rows.astype(np.float32)).mean(0) > _ROUNDING * spread)[spread > 0].any())


def _normalise(choices: Sequence[Choice]) -> bool:
    return any(registry().find("preprocessors", choice.name).spec.normalises for choice in choices)
