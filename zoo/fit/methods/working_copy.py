"""The copy of a candidate that fitting changes, and what comes of it."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from zoo.data.samples import Sample
from zoo.fit.assembly.candidate import Candidate
from zoo.fit.device import Device
from zoo.fit.extractors import Body, extractor_for
from zoo.fit.features import Features
from zoo.fit.footprint import Footprint, footprint
from zoo.fit.rounding import round_network
from zoo.graph.network import Network
from zoo.inputs.pictures import Pictures
from zoo.preparation.prepare import Data
from zoo.recipe.methods import Remember, Solve, Steps
from zoo.tasks.evaluation import Epoch
from zoo.tasks.evidence import Evidence

FOLDS = 5


@dataclass(frozen=True)
class Trained:
    candidate: Candidate
    """As it was before fitting."""
    network: Network
    body: Body
    """The network's frozen part, with the fitted preprocessing."""
    evidence: Evidence
    device: Device
    samples: Sequence[Sample]
    """Those that the weights were fitted on."""
    description: str
    """How the weights were fitted, in a sentence or two."""
    epochs: Sequence[Epoch] = ()
    kept_epoch: int | None = None
    """None if the weights are not those of one of `epochs`."""
    penalty: float | None = None
    """The L2 strength of a solved head."""
    footprint: Footprint | None = None
    projection: nn.Linear | None = None
    """From its embedding to its teacher's features, for refitting to go on with."""


class WorkingCopy:
    def __init__(
        self, candidate: Candidate, data: Data, device: Device, start: Trained | None = None
    ) -> None:
        needs_float64 = isinstance(candidate.method, Remember) or not isinstance(data.input, Pictures)
        if needs_float64 and device.torch_device.type == "mps":  # which lacks it
            device = Device(torch.device("cpu"), torch.float32)
        self.candidate, self.data, self.device = candidate, data, device
        self.task, self.samples, self.seed = candidate.task, candidate.splits.train, candidate.recipe.seed
        # Solving neither changes nor moves frozen weights, so they need no copy.
        frozen = (weight for weight in candidate.network.parameters() if not weight.requires_grad)
        changes_frozen = isinstance(candidate.method, Steps) or candidate.recipe.weight_bits == 8
        shared = {} if changes_frozen else {id(weight): weight for weight in frozen}
        self.network = copy.deepcopy((start or candidate).network, shared)
        self.round(frozen_only=True)
        self.preprocessing = (
            start.body.preprocessing if start else candidate.preprocessing.fitted(self.samples)
        )
        self.is_of_pictures = isinstance(data.input, Pictures)

    def body(self) -> Body:
        """All that is frozen, and needs only the first input."""
        return Body(self.preprocessing, self.network.split(self.network.inputs[1:]), self.samples)

    def head_body(self) -> Body:
        """All that comes before the output layer, frozen or not."""
        return Body(
            self.preprocessing,
            self.network.split_at_output_layer(),
            self.samples,
            int8=bool(self.candidate.recipe.int8),
        )

    def converted(self, limit: float = math.inf) -> tuple[Body, Footprint]:
        """The body that the candidate's method uses, and its cost. `limit` is in milliseconds."""
        body = self.head_body() if isinstance(self.candidate.method, Solve) else self.body()
        return body, footprint(body, self.network, packed=self.candidate.recipe.weight_bits == 8, limit=limit)

    def round(self, *, frozen_only: bool = False) -> None:
        if self.candidate.recipe.weight_bits == 8:
            round_network(self.network, frozen_only=frozen_only)

    def trained(self, body: Body, evidence: Evidence, description: str, **rest: Any) -> Trained:
        return Trained(
            self.candidate, self.network, body, evidence, self.device, self.samples, description, **rest
        )

    def features(self, body: Body, largest_batch: int | None = None) -> Features:
        return Features(extractor_for(body, self.device, largest_batch), self.data.survey.digest)
