"""The exported file's answers from cached features, so that no picture passes a frozen backbone twice."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.data.samples import Sample, Skipped
from zoo.exporting.checked_answers import Shortcut, checked_answers
from zoo.fit.device import Device
from zoo.fit.extractors import extractor_for
from zoo.fit.features import Features
from zoo.fit.methods.working_copy import Trained
from zoo.fit.onnx_file import Exported
from zoo.runtime.model_file import Outputs

_BLOCK = 2048
_CHECKED = 4
"""So many of the samples also go through the whole file."""
_PROBES, _MARGIN = 12, 3
"""A close call changes if its features move by `_MARGIN` times the rounding error of any of `_PROBES` samples."""


class CachedFile:
    """An `OutputSource` that runs the file's own top on features."""

    def __init__(self, exported: Exported, trained: Trained, digest: Callable[[Sample], bytes]) -> None:
        self._file, self._top, self._body = exported.file, exported.top, trained.body
        self.metadata, self.provider = exported.file.metadata, exported.file.provider
        self._interpreter, device = trained.candidate.task.interpreter, trained.device
        largest = trained.candidate.recipe.training.batch_size
        self._is_rounded = device.dtype != torch.float32 and self._interpreter.has_verdicts
        exact = device if device.dtype == torch.float32 else Device(torch.device("cpu"), torch.float32)
        self._exact, self._quick = (
            Features(extractor_for(self._body, own, largest), digest) for own in (exact, device)
        )

    @staticmethod
    def suits(trained: Trained) -> bool:
        """A GPU runs the whole file sooner than the CPU computes float32 features."""
        device, has_verdicts = trained.device, trained.candidate.task.interpreter.has_verdicts
        return trained.body.gives_vectors and (device.is_cpu or device.dtype == torch.float32 or has_verdicts)

    def outputs(self, inputs: Sequence[Sample]) -> Iterator[Outputs | Skipped]:
        return checked_answers(self._file, inputs, self._from_features, _BLOCK)

    def _from_features(self, samples: Sequence[Sample]) -> Shortcut:
        probes = _spread(len(samples), _PROBES)
        values = self._run(samples, self._features(samples, probes))
        answers = {
            sample: Outputs(sample.id, {name: own[row] for name, own in values.items()})
            for row, sample in enumerate(samples)
        }
        return Shortcut(answers, [samples[row] for row in probes[:: _PROBES // _CHECKED]])

    def _features(self, samples: Sequence[Sample], probes: list[int]) -> list[Tensor]:
        """In float32 for `probes`, and for every sample whose verdict a lower precision could change."""
        if not self._is_rounded or len(samples) <= 2 * _PROBES:
            return list(self._exact.of(samples, together=False))
        features = list(self._quick.of(samples, together=False))

        def make_exact(rows: list[int]) -> list[Tensor]:
            exact = self._exact.of([samples[row] for row in rows], quiet=True, together=False)
            errors = [new - old[rows] for old, new in zip(features, exact, strict=True)]
            for old, new in zip(features, exact, strict=True):
                old[rows] = new
            return errors

        def verdicts(moves: Sequence[Tensor | float]) -> NDArray[Any]:
            moved = [own + move for own, move in zip(features, moves, strict=True)]
            return self._interpreter.verdicts(samples, self._run(samples, moved))

        errors, usual = make_exact(probes), verdicts([0.0] * len(features))
        is_close = np.zeros(len(samples), bool)
        for probe in range(len(probes)):
            for factor in (-_MARGIN, _MARGIN):
                is_close |= (verdicts([factor * own[probe] for own in errors]) != usual).any(1)
        make_exact(np.flatnonzero(is_close).tolist())
        return features

    def _run(self, samples: Sequence[Sample], features: Sequence[Tensor]) -> dict[str, NDArray[Any]]:
        inputs = (*features, *self._body.preprocessing.extras.read(samples))
        return dict(
            zip(self._file.output_names, self._top.run(*(own.contiguous() for own in inputs)), strict=True)
        )


def _spread(total: int, count: int) -> list[int]:
    return np.unique(np.linspace(0, total - 1, count, dtype=int)).tolist()
