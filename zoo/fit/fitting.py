"""Fits a candidate's weights, by `Solve` or by `Steps`."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from zoo.data.audit.groups import sharing
from zoo.data.samples import Sample
from zoo.data.splits import capped, folds
from zoo.exporting.convert import check_size, convert
from zoo.fit.candidate import Candidate
from zoo.fit.device import Device, to_device
from zoo.fit.extractors import Body, extractor_for
from zoo.fit.features import Features
from zoo.fit.scorer import Scorer
from zoo.fit.steps.batches import Batches
from zoo.fit.steps.checkpoints import Checkpoint
from zoo.fit.steps.loop import Loop
from zoo.graph.cut import Cut
from zoo.graph.network import Network
from zoo.inputs.pictures import Pictures
from zoo.preparation.prepare import Data
from zoo.progress import status
from zoo.recipe.methods import Solve, Steps
from zoo.tasks.interpreter import Epoch
from zoo.tasks.task import Embeddings, Evidence, Scores
from zoo.tasks.texture import Texture
from zoo.text import counted

FOLDS = 5
_REFERENCE_SAMPLES, _LEAST_OF_A_STRATUM = 300, 30
"""So many training samples are embedded after minibatch training, to show what ordinary ones look like."""


@dataclass(frozen=True)
class Trained:
    candidate: Candidate
    """As it was before fitting."""
    network: Network
    body: Body
    """The network's frozen part, with the fitted preprocessing."""
    evidence: Evidence
    device: Device
    description: str
    """How the weights were fitted, in a sentence or two."""
    epochs: Sequence[Epoch] = ()
    kept_epoch: int | None = None
    penalty: float | None = None
    """The L2 strength of a solved head."""


def fit(candidate: Candidate, data: Data, device: Device) -> Trained:
    """Fit a copy of the candidate's network. It comes back on the CPU."""
    status(f"Training with the backbone {candidate.backbone} ({device}).")
    fitting = _Fitting(candidate, data, device)
    if isinstance(method := candidate.method, Steps):
        return fitting.by_steps(_exportable(fitting.body(fitting.network.split()), fitting.network), method)
    return fitting.by_solving(_exportable(fitting.head_body(), fitting.network), method)


def cross_validate(candidate: Candidate, data: Data, device: Device) -> Evidence:
    """The held-out scores of a solved head, whatever the candidate's method. No model could be exported from it."""
    fitting = _Fitting(candidate, data, device)
    return fitting.by_solving(
        fitting.head_body(), Solve(largest_batch=candidate.recipe.training.batch_size)
    ).evidence


def _exportable(body: Body, network: Network) -> Body:
    """Convert the untrained network, so that a layer that ONNX lacks is found before the training and not after."""
    check_size(network)
    boundary = body.boundary_example()
    if body.cut.linear is None:
        convert(Scorer(body.cut.trainable, network.output_layer), boundary, "top", exact=False)
    return body


class _Fitting:
    """Holds the copies that fitting changes."""

    def __init__(self, candidate: Candidate, data: Data, device: Device) -> None:
        self._candidate, self._data, self._device = candidate, data, device
        self._task, self._samples, self._seed = candidate.task, candidate.splits.train, candidate.recipe.seed
        # Solving neither changes nor moves frozen weights, so they need no copy.
        frozen = (weight for weight in candidate.network.parameters() if not weight.requires_grad)
        shared = {id(weight): weight for weight in frozen} if isinstance(candidate.method, Solve) else {}
        self.network = copy.deepcopy(candidate.network, shared)
        self._preprocessing = candidate.preprocessing.fitted(self._samples)
        self._is_of_pictures = isinstance(data.input, Pictures)

    def body(self, cut: Cut) -> Body:
        return Body(self._preprocessing, cut, self._samples)

    def head_body(self) -> Body:
        """All that comes before the output layer, frozen or not."""
        return self.body(self.network.split_at_output_layer())

    def by_solving(self, body: Body, method: Solve) -> Trained:
        """Solve the output layer on all the samples, and score each of them by cross-validation."""
        layer = body.cut.linear
        assert layer is not None
        (values,) = self._features(body, method.largest_batch).of(self._samples)
        targets = self._task.targets(self._samples)
        fold_of = torch.from_numpy(folds(self._samples, FOLDS, self._seed, self._task.stratum))
        solution = self._task.solve(values, targets, fold_of, method.penalty, self._device.torch_device)
        with torch.no_grad():
            layer.weight.copy_(solution.weight)
            layer.bias.copy_(solution.bias)
        held = solution.held_out
        evidence = Evidence(
            Scores([self._samples[index] for index in held.tolist()], targets[held], solution.outputs),
            Embeddings(
                values,
                targets,
                fold_of,
                torch.ones(len(targets), dtype=torch.bool),
                held,
                self._is_of_pictures,
            ),
            targets,
        )
        how = f"with its choices made by {len(fold_of.unique())}-fold cross-validation on them"
        description = f"A linear head was solved on {counted(len(targets), 'sample')}, "
        description += f"{how if len(held) else 'of which none could be held out to choose its penalty'}."
        return Trained(
            self._candidate, self.network, body, evidence, self._device, description, penalty=solution.penalty
        )

    def by_steps(self, body: Body, method: Steps) -> Trained:
        start = self._solved_start(body) if method.solve_head else None
        features, references = self._features(body), self._references()

        def batches(samples: Sequence[Sample], *, raw: bool = False, quiet: bool = False) -> Batches:
            return Batches(features, self._device, samples, self._task.targets(samples), raw=raw, quiet=quiet)

        train, valid = (
            batches(self._samples, raw=bool(method.augment)),
            batches(self._candidate.splits.validation),
        )
        reference, stage, texture = batches(references, quiet=True), self._preprocessing, None
        if body.frozen is None and self._is_of_pictures and min(stage.input.shape[:2]) > 1:
            texture = Texture(map(stage, stage.read(references, 64)))
        objective = self._task.objective(
            self.network.output_layer, train.targets, method, self._device.torch_device
        )
        with self._on_device(body):
            loop = Loop(self.network, body, self._device, method, objective)
            epochs, kept = loop.run(
                train, valid, Checkpoint(self._candidate.run_key(self._data, self._device)), self._seed
            )
            (_, ordinary), (held_out, unseen) = loop.scores(reference), loop.scores(valid)
            train_scores = None if start else loop.scores(train)[0]
        is_held_out = torch.arange(len(reference) + len(valid)) >= len(reference)
        embeddings = Embeddings(
            values=torch.cat([ordinary, unseen]),
            targets=torch.cat([reference.targets, valid.targets]),
            folds=is_held_out.long(),
            learnt=~is_held_out,
            held_out=is_held_out.nonzero().squeeze(1),
            by_direction=self._is_of_pictures,
        )
        others = counted(len(valid), "other sample")
        if not valid:
            choice = "The last was kept, since no sample could be held out."
        elif method.keep == "last":
            choice = f"The last was kept, and calibrated on {others}."
        else:
            choice = f"{f'Epoch {kept}' if kept else 'The start'} was kept, going by {others}."
        description = (
            f"The network was trained on {counted(len(train), 'sample')} for {counted(len(epochs) - 1, 'epoch')}"
            f"{', starting from a solved linear head' if start else ''}. {choice}"
        )
        evidence = Evidence(held_out, embeddings, train.targets, start, train_scores, texture)
        return Trained(self._candidate, self.network, body, evidence, self._device, description, epochs, kept)

    def _features(self, body: Body, largest_batch: int | None = None) -> Features:
        return Features(extractor_for(body, self._device, largest_batch), self._data.survey.digest)

    def _solved_start(self, body: Body) -> Evidence:
        """Solve the head, and scale it so that minibatch training starts from calibrated outputs."""
        solved = self.by_solving(self.head_body() if body.cut.linear is None else body, Solve())
        scale = self._task.output_scale(solved.evidence.held_out)
        for parameter in solved.body.cut.trainable.parameters():
            parameter.data /= scale
        return solved.evidence

    def _references(self) -> list[Sample]:
        strata = sharing((self._task.stratum(sample),) for sample in self._samples)
        each = max(_LEAST_OF_A_STRATUM, _REFERENCE_SAMPLES // len(strata))
        return [
            sample for own in strata for sample in capped([self._samples[i] for i in own], each, self._seed)
        ]

    @contextmanager
    def _on_device(self, body: Body) -> Iterator[None]:
        # A split shares the network's modules, but has its own references to bare buffers.
        parts = nn.ModuleList([self.network, body, body.cut.trainable])
        to_device(parts, self._device, channels_last=self._preprocessing.channels_last)
        try:
            yield
        finally:
            parts.cpu().eval().zero_grad()
