"""Builds an anomaly model's memory from good pictures, and scores each of them without its own patches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from zoo.data.samples import Sample
from zoo.data.splits import folds
from zoo.fit.device import Device
from zoo.fit.features import Features
from zoo.progress import bar
from zoo.tasks.anomaly.memory import Candidates, Memory, far_out, picture_scores
from zoo.tasks.evidence import Embeddings, Evidence, Scores
from zoo.text import counted


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/anomaly.py."""

    candidates: int = 120_000
    """The memory is chosen from so many patches, drawn evenly from all pictures."""
    turned_copies: int = 200
    turns: int = 7
    """Where parts lie at any angle, each picture gets up to `turns` copies, and all get `turned_copies` at most."""
    turned_alike: float = 1.12
    """Parts lie at any angle if turning good pictures raises their scores no more than this."""


_TUNING = _Tuning()
_BLOCK, _TRIED_TURNED, _FOLDS, _FEWEST_GROUPS = 16, 6, 5, 3


def remember(
    features: Features, samples: Sequence[Sample], device: Device, seed: int
) -> tuple[Evidence, str]:
    """The evidence, whose `learnt` leaves the suspect pictures out, and a description of what was done."""
    groups = {
        group: number for number, group in enumerate(dict.fromkeys(each.group or each for each in samples))
    }
    owners = [groups[sample.group or sample] for sample in samples]
    builder = _Builder(features, device, seed)
    memory = builder.memory(samples, owners)
    maps, means = builder.maps(memory, samples, owners)

    turns = min(_TUNING.turns, _TUNING.turned_copies // len(samples))
    if is_turned := turns > 1 and builder.turning_is_normal(memory, samples, owners, maps):
        memory = builder.memory(samples, owners, [360 * step / (turns + 1) for step in range(turns + 1)])
        maps, _ = builder.maps(memory, samples, owners)

    # Like defects hide each other, so the pictures are looked at again once the first have been forgotten.
    is_good, numbers = torch.ones(len(samples), dtype=torch.bool), torch.tensor(owners)
    with device.autocast():
        unlike_most = memory.unlike_most().cpu()
    for is_last in (False, True):
        rest = is_good & ~torch.isin(
            numbers, torch.cat([unlike_most, numbers[far_out(picture_scores(maps))]])
        )
        if torch.equal(rest, is_good) or len(numbers[rest].unique()) < _FEWEST_GROUPS:
            break
        memory.forget(numbers[~(is_good := rest)])
        maps = maps if is_last else builder.maps(memory, samples, owners)[0]

    targets, fold_of = torch.zeros(len(samples)), torch.from_numpy(folds(samples, _FOLDS, seed))
    embeddings = Embeddings(means, targets, fold_of, is_good, torch.arange(len(samples)), by_direction=True)
    held = f"{counted(len(memory.bank), 'patch', 'patches')} of {counted(int(is_good.sum()), 'good picture')}"
    description = (
        f"The file holds the features of {held}"
        f"{', also turned, since the parts lie at any angle' * is_turned}. "
        "The threshold was set on those pictures, each scored without its own patches."
    )
    return Evidence(Scores(samples, targets, maps), embeddings, targets, memory=memory.cpu()), description


class _Builder:
    """Pictures' patches pass in blocks, from the cache, so that any number of them fits in memory."""

    def __init__(self, features: Features, device: Device, seed: int) -> None:
        self._features, self._device = features, device
        self._generator = torch.Generator().manual_seed(seed)

    def memory(
        self, samples: Sequence[Sample], owners: Sequence[int], angles: Sequence[float] = (0,)
    ) -> Memory:
        each, drawn = math.ceil(_TUNING.candidates / len(samples) / len(angles)), []
        for angle in angles:
            for picture in self._pictures("Computing features", samples, angle):
                patches = picture.flatten(1).T
                drawn.append(patches[torch.randperm(len(patches), generator=self._generator)[:each]])
        numbers = torch.tensor(owners).repeat(len(angles)).repeat_interleave(len(drawn[0]))
        order = torch.randperm(len(numbers), generator=self._generator)
        with self._device.autocast():
            return Memory(
                Candidates(torch.cat(drawn)[order], self._device.put(numbers[order])), self._generator
            )

    def maps(
        self, memory: Memory, samples: Sequence[Sample], owners: Sequence[int], angle: float = 0
    ) -> tuple[Tensor, Tensor]:
        """Each picture's map without its own group's patches, and its mean patch."""
        maps, means = [], []
        for picture, owner in zip(
            self._pictures("Scoring the good pictures", samples, angle), owners, strict=True
        ):
            with self._device.autocast():
                maps.append(memory.without_own(picture, owner).cpu())
            means.append(picture.mean((1, 2)).cpu())
        return torch.stack(maps), torch.stack(means)

    def turning_is_normal(
        self, memory: Memory, samples: Sequence[Sample], owners: Sequence[int], maps: Tensor
    ) -> bool:
        """Otherwise a part that lies the wrong way is itself an anomaly."""
        some = slice(None, None, math.ceil(len(samples) / _TRIED_TURNED))
        for angle in (90, 180):
            turned, _ = self.maps(memory, samples[some], owners[some], angle)
            if (picture_scores(turned) / picture_scores(maps[some])).mean() > _TUNING.turned_alike:
                return False
        return True

    def _pictures(self, doing: str, samples: Sequence[Sample], angle: float) -> Iterator[Tensor]:
        features = (
            self._features.after(partial(_turned, degrees=angle), f"turned {angle:.3f}")
            if angle
            else self._features
        )
        with bar(doing, len(samples)) as advance:
            for start in range(0, len(samples), _BLOCK):
                (block,) = features.of(samples[start : start + _BLOCK], quiet=True)
                yield from self._device.put(block)
                advance(len(block))


def _turned(batch: Tensor, degrees: float) -> Tensor:
    """Decoded pictures, about their middle. The corners are filled by reflection."""
    height, width = batch.shape[1:3]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    turn = partial(
        cv2.warpAffine, M=matrix, dsize=(width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return torch.from_numpy(np.stack(list(map(turn, batch.numpy()))))
