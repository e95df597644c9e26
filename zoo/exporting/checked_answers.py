"""Answers that come from cached features stand only if the whole file gives them too."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.data.samples import Sample, Skipped
from zoo.runtime.model_file import ModelFile, Outputs

_TOLERANCE = 1e-3
"""As a share of an output's largest value."""


class Shortcut(NamedTuple):
    answers: Mapping[Sample, Outputs] = {}
    checked: Sequence[Sample] = ()
    """Those of them that also go through the whole file."""


def checked_answers(
    file: ModelFile, samples: Sequence[Sample], shortcut: Callable[[Sequence[Sample]], Shortcut], size: int
) -> Iterator[Outputs | Skipped]:
    """In blocks of `size`. The file answers what the shortcut does not, and all of a block that fails its check."""
    for start in range(0, len(samples), size):
        answers, checked = shortcut(block := samples[start : start + size])
        if not all(map(_agree, (answers[sample] for sample in checked), file.outputs(checked))):
            answers = {}
        rest = file.outputs([sample for sample in block if sample not in answers])
        yield from (answers.get(sample) or next(rest) for sample in block)


def _agree(found: Outputs, expected: Outputs | Skipped) -> bool:
    return isinstance(expected, Outputs) and all(
        np.allclose(found.values[name], own, rtol=0, atol=_TOLERANCE * max(np.abs(own).max(), _TOLERANCE))
        for name, own in expected.values.items()
    )
