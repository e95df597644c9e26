"""The three tests for "unknown", as one module."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from zoo.tasks.evidence import Embeddings, Evidence
from zoo.tasks.unknown.novelty import Distance, Novelty, fit_distance


class Unknown(nn.Module):
    """Flags about `share` of ordinary samples. Unless `by_class`, all samples count as one class."""

    def __init__(self, evidence: Evidence, share: float, *, by_class: bool = False) -> None:
        super().__init__()
        self._share, self._by_class = share, by_class
        self.texture = evidence.texture if share else None
        self.atypical = evidence.atypical if share else None
        logits, embeddings = self._logits(evidence.held_out.outputs), self._classed(evidence.embeddings)
        distance, self._distances = fit_distance(embeddings, logits)
        if evidence.refitted:
            # Further training spreads the classes apart or, with a teacher, the samples within them. New samples'
            # distances grow with either.
            refitted = self._classed(evidence.refitted)
            earlier, distance = distance, Distance(refitted, refitted.learnt, logits.shape[1])
            within = _usual(distance, refitted) / (_usual(earlier, embeddings) or math.inf)
            self._distances *= max(1, distance.spread / (earlier.spread or math.inf), within)
        self.novelty = Novelty(distance, logits, self._distances, share)

    def forward(self, outputs: Tensor, embedding: Tensor, inputs: Tensor, midway: Tensor | None) -> Tensor:
        unknown = self.novelty(self._logits(outputs), embedding)
        if self.texture is not None:
            unknown = unknown | self.texture(inputs)
        if self.atypical is not None and midway is not None:
            unknown = unknown | self.atypical(midway)
        return unknown

    def held_out(self, evidence: Evidence) -> list[bool]:
        """Each held-out sample's flag, by the thresholds that the other folds set."""
        logits, unknown = (
            self._logits(evidence.held_out.outputs),
            torch.zeros(len(self._distances), dtype=torch.bool),
        )
        for own in evidence.fold_masks():
            novelty = Novelty(self.novelty.distance, logits[~own], self._distances[~own], self._share)
            unknown[own] = novelty.flags(logits[own], self._distances[own])
        return unknown.tolist()

    def _logits(self, outputs: Tensor) -> Tensor:
        return outputs if self._by_class else outputs[:, :1] * 0

    def _classed(self, embeddings: Embeddings) -> Embeddings:
        return (
            embeddings if self._by_class else replace(embeddings, targets=torch.zeros_like(embeddings.folds))
        )


def _usual(distance: Distance, embeddings: Embeddings) -> float:
    """The training samples' mean distance from their own classes."""
    return float(distance(embeddings.values[embeddings.learnt], embeddings.targets[embeddings.learnt]).mean())
