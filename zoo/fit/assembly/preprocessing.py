"""From a decoded sample to what the network takes, as a recipe's preprocessors say."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.data.samples import Sample
from zoo.errors import UsageError
from zoo.fit.assembly.extra_inputs import Extras
from zoo.inputs.pictures import Pictures
from zoo.inputs.protocol import Input
from zoo.options import Choice
from zoo.parallel import ordered_map
from zoo.progress import bar
from zoo.protocols import Backbone, Fitted, Reshaper
from zoo.registry import registry
from zoo.resources import cpu_count
from zoo.runtime.extras import ExtraInputs


class Preprocessing(nn.Module):
    """`read` is the first stage, on the CPU. Calling the module is the second, which is exported."""

    def __init__(
        self,
        choices: Sequence[Choice],
        backbone: Backbone,
        model_input: Input,
        extra_inputs: ExtraInputs | None = None,
    ) -> None:
        super().__init__()
        self.extras = Extras(extra_inputs or {})
        self.channels_last = True
        """False for a network that can't take that layout, which is the faster one."""
        inherited = () if _any_normalises(choices) else backbone.preprocess
        self.choices = (*inherited, *choices)
        if not _any_normalises(self.choices):
            self.choices += (Choice(name=model_input.default_preprocessor),)
        steps = [(choice, registry().preprocessor(choice, backbone)) for choice in self.choices]
        reshapers = [(choice, step) for choice, step in steps if isinstance(step, Reshaper)]
        self.input = model_input.for_network(backbone.input_shape, reshapers)
        self.steps = nn.Sequential(*(step for _, step in steps if not isinstance(step, Reshaper)))
        # Weights that were trained behind fitted steps need those very steps.
        state = backbone.preprocess_state if inherited else {}
        self.steps.load_state_dict(state, strict=False)
        self._inherited = {int(name.partition(".")[0]) for name in state}
        self.eval().requires_grad_(False)
        channels = backbone.input_shape[0]
        if isinstance(self.input, Pictures) and channels != 3 and self._channels() != channels:
            raise UsageError(
                f"The network takes {channels} channels, and pictures have 3. Add a preprocessor that "
                "makes them, such as `--preprocess grey` for 1."
            )

    def forward(self, inputs: Tensor, augment: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """From uint8 `[batch, height, width, 3]`, or a table's rows, to what the network takes."""
        values = self._scaled(inputs)
        values = self.steps(augment(values) if augment else values)
        return values if self.channels_last else values.contiguous()

    def _scaled(self, inputs: Tensor) -> Tensor:
        # The permuted picture is already laid out channels-last.
        return inputs.permute(0, 3, 1, 2).float() / 255 if isinstance(self.input, Pictures) else inputs

    def _channels(self) -> int | None:
        with suppress(RuntimeError):  # a step that is sized for the network's channels can't take three
            return self(self.blank(1).zero_()).shape[1]
        return None

    def blank(self, count: int) -> Tensor:
        """An uninitialised batch of inputs."""
        return torch.from_numpy(np.empty((count, *self.input.shape), self.input.dtype))

    def read(
        self, samples: Sequence[Sample], size: int, digest: Callable[[Sample], bytes] | None = None
    ) -> Iterator[Tensor]:
        """Batches of inputs. Threads decode the next ones while the caller works.

        With `digest`, a file whose bytes have another one raises `Changed`.
        """
        arrays = ordered_map(
            lambda sample: self.input.load(sample.source, digest and digest(sample)),
            samples,
            ahead=max(2 * size, 2 * cpu_count()),
        )
        for start in range(0, len(samples), size):
            yield torch.from_numpy(np.stack([next(arrays) for _ in samples[start : start + size]]))

    @torch.no_grad()
    def fitted(self, samples: Sequence[Sample]) -> Self:
        """A copy in which each step that learns from data has seen the samples, as the steps before it leave them."""
        fitted = copy.deepcopy(self)
        fitted.input = self.input.fitted(samples, self.choices[0].name)
        fitted.extras.fit(samples)
        for position, step in enumerate(fitted.steps):
            if isinstance(step, Fitted) and position not in self._inherited:
                step.fit(fitted._as_seen_by(position, samples))
        return fitted

    def _as_seen_by(self, position: int, samples: Sequence[Sample]) -> Iterator[Tensor]:
        with bar("Fitting preprocessing", len(samples), "samples") as advance:
            for batch in self.read(samples, 256):
                yield self.steps[:position](self._scaled(batch))
                advance(len(batch))


def _any_normalises(choices: Sequence[Choice]) -> bool:
    return any(registry().find("preprocessors", choice.name).spec.normalises for choice in choices)
