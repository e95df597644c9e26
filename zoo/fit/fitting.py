"""Fits a candidate by its method."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from zoo.data.audit.groups import sharing
from zoo.data.samples import Sample
from zoo.data.splits import capped, folds
from zoo.fit.assembly.candidate import Candidate
from zoo.fit.depth_weights import solve_at_depths
from zoo.fit.device import Device, to_device
from zoo.fit.extractors import Body, extractor_for
from zoo.fit.features import Features
from zoo.fit.footprint import Footprint, footprint
from zoo.fit.remembering import remember
from zoo.fit.rounding import round_network
from zoo.fit.scorer import Scorer
from zoo.fit.steps.batches import Batches
from zoo.fit.steps.checkpoints import Checkpoint
from zoo.fit.steps.lessons import Lessons, new_projection
from zoo.fit.steps.loop import Loop, Watch
from zoo.fit.teacher import teacher_features
from zoo.graph.network import Network
from zoo.inputs.pictures import Pictures
from zoo.preparation.prepare import Data
from zoo.progress import status
from zoo.recipe.methods import Remember, Solve, Steps
from zoo.tasks.evaluation import Epoch
from zoo.tasks.evidence import Embeddings, Evidence, Scores, Solution
from zoo.tasks.unknown.texture import Texture
from zoo.tasks.unknown.typicality import FEWEST_GROUPS, Atypical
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


def fit(candidate: Candidate, data: Data, device: Device, watch: Watch | None = None) -> Trained:
    """Fit a copy of the candidate's network, which comes back on the CPU. `refit` finishes the work."""
    status(f"Training with the backbone {candidate.backbone} ({device}).")
    fitting, method = _Fitting(candidate, data, device), candidate.method
    body, cost = fitting.converted()
    if isinstance(method, Steps):
        trained = fitting.by_steps(body, method, watch)
    else:
        trained = (
            fitting.by_solving(body, method)
            if isinstance(method, Solve)
            else fitting.by_remembering(body, method)
        )
    return replace(trained, footprint=cost)


def untrained_footprint(candidate: Candidate, data: Data, device: Device) -> Footprint:
    return _Fitting(candidate, data, device).converted()[1]


def refit(trained: Trained, data: Data) -> Trained:
    """Go on to learn from the validation samples too, if the method asks for that. Their scores stay as they were."""
    candidate, method = trained.candidate, trained.candidate.method
    if not (isinstance(method, Steps) and method.refit_epochs and candidate.splits.validation):
        return trained
    return _Fitting(candidate, data, trained.device, trained).further(trained, method)


def cross_validate(candidate: Candidate, data: Data, device: Device) -> Evidence:
    """The held-out scores of a solved head, whatever the candidate's method. No model could be exported from it."""
    fitting = _Fitting(candidate, data, device)
    if isinstance(candidate.method, Remember):
        return fitting.by_remembering(fitting.body(), candidate.method).evidence
    return fitting.by_solving(
        fitting.head_body(), Solve(largest_batch=candidate.recipe.training.batch_size)
    ).evidence


class _Fitting:
    """Holds the copies that fitting changes."""

    def __init__(
        self, candidate: Candidate, data: Data, device: Device, start: Trained | None = None
    ) -> None:
        needs_float64 = isinstance(candidate.method, Remember) or not isinstance(data.input, Pictures)
        if needs_float64 and device.torch_device.type == "mps":  # which lacks it
            device = Device(torch.device("cpu"), torch.float32)
        self._candidate, self._data, self._device = candidate, data, device
        self._task, self._samples, self._seed = candidate.task, candidate.splits.train, candidate.recipe.seed
        # Solving neither changes nor moves frozen weights, so they need no copy.
        frozen = (weight for weight in candidate.network.parameters() if not weight.requires_grad)
        changes_frozen = isinstance(candidate.method, Steps) or candidate.recipe.weight_bits == 8
        shared = {} if changes_frozen else {id(weight): weight for weight in frozen}
        self.network = copy.deepcopy((start or candidate).network, shared)
        self._round(frozen_only=True)
        self._preprocessing = (
            start.body.preprocessing if start else candidate.preprocessing.fitted(self._samples)
        )
        self._is_of_pictures = isinstance(data.input, Pictures)
        self._projection = copy.deepcopy(start.projection) if start else None
        self._unlabelled = data.teaching.unlabelled if candidate.recipe.teacher else ()

    def body(self) -> Body:
        """All that is frozen, and needs only the first input."""
        return Body(self._preprocessing, self.network.split(self.network.inputs[1:]), self._samples)

    def head_body(self) -> Body:
        """All that comes before the output layer, frozen or not."""
        return Body(self._preprocessing, self.network.split_at_output_layer(), self._samples)

    def converted(self) -> tuple[Body, Footprint]:
        """The body that the candidate's method uses."""
        body = self.head_body() if isinstance(self._candidate.method, Solve) else self.body()
        return body, footprint(body, self.network, packed=self._candidate.recipe.weight_bits == 8)

    def by_remembering(self, body: Body, method: Remember) -> Trained:
        features = self._features(body, method.largest_batch)
        return self._trained(body, *remember(features, self._samples, self._device, self._seed))

    def by_solving(self, body: Body, method: Solve) -> Trained:
        """Solve the output layer on all the samples, and score each of them by cross-validation."""
        layer = body.cut.linear
        assert layer is not None
        features, targets = self._features(body, method.largest_batch), self._task.targets(self._samples)
        fold_of = torch.from_numpy(folds(self._samples, FOLDS, self._seed, self._task.stratum))

        solve = partial(self._task.solve, penalty=method.penalty, device=self._device.torch_device)

        def scored(
            solver: Callable[[Tensor, Tensor, Tensor], Solution], values: Tensor, rows: Tensor
        ) -> tuple[Solution, float]:
            solution = solver(values, targets[rows], fold_of[rows])
            scores = Scores((), targets[rows][solution.held_out], solution.outputs)
            return solution, float(self._task.losses(scores, targets[rows]).sum()) if len(
                scores.targets
            ) else 0

        depths = ""
        if width := self.network.own_features:
            kinds = [solve] if method.penalty is not None else [*self._task.quick_solvers(), solve]
            solvers = [partial(scored, kind) for kind in kinds]  # type: ignore[arg-type]
            solution, values, share = solve_at_depths(features, self._samples, width, solvers, self._seed)
            depths = f" The backbone's earlier depths got {share:.0%} of the weight."
        else:
            (values,) = features.of(self._samples)
            solution = solve(values, targets, fold_of)
        with torch.no_grad():
            layer.weight.copy_(solution.weight)
            layer.bias.copy_(solution.bias)
        self._round(frozen_only=not isinstance(self._candidate.method, Solve))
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
        return self._trained(body, evidence, description + depths, penalty=solution.penalty)

    def by_steps(self, body: Body, method: Steps, watch: Watch | None) -> Trained:
        start = self._solved_start(body) if method.solve_head else None  # its scores also judge the labels
        for parameter in self.network.output_layer.parameters() if start and method.zero_head else ():
            parameter.data.zero_()
        references, validation = self._references(self._samples), self._candidate.splits.validation
        train, valid = self._to_learn(body, self._samples, method), self._batches(body, validation)
        targets = train.targets[: len(self._samples)]
        reference, stage, texture = self._batches(body, references, quiet=True), self._preprocessing, None
        if body.frozen is None and self._is_of_pictures and min(stage.input.shape[:2]) > 1:
            texture = Texture(map(stage, stage.read(references, 64)))
        with self._loop(body, method, self._samples) as loop:
            epochs, kept = loop.run(train, valid, self._checkpoint(""), self._seed, watch)
            self._round()
            (_, ordinary, midway), (held_out, unseen, _) = loop.scores(reference), loop.scores(valid)
            labelled = self._batches(body, self._samples) if self._unlabelled and not start else train
            train_scores = None if start else loop.scores(labelled)[0]
        is_held_out = torch.arange(len(reference) + len(valid)) >= len(reference)
        held_out_folds = torch.from_numpy(folds(validation, FOLDS, self._seed, self._task.stratum)) + 1
        embeddings = Embeddings(
            values=torch.cat([ordinary, unseen]),
            targets=torch.cat([reference.targets, valid.targets]),
            folds=torch.cat([torch.zeros(len(reference), dtype=torch.long), held_out_folds]),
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
            f"The network was trained on {counted(len(targets), 'sample')} for {counted(len(epochs) - 1, 'epoch')}"
            f"{', starting from a solved linear head' if start and not method.zero_head else ''}. {choice}"
        )
        if self._projection:
            too = f", and of {counted(len(self._unlabelled), 'unlabelled picture')}" * bool(self._unlabelled)
            description += f" It also learnt its teacher's features of those that it was trained on{too}."
        evidence = Evidence(
            held_out,
            embeddings,
            targets,
            start,
            train_scores,
            texture,
            self._atypical(reference.samples, midway),
        )
        return self._trained(
            body, evidence, description, epochs=epochs, kept_epoch=kept, projection=self._projection
        )

    def further(self, trained: Trained, method: Steps) -> Trained:
        samples, body = [*self._samples, *self._candidate.splits.validation], self.body()
        everything = f"all {counted(len(samples), 'sample')} for {counted(method.refit_epochs, 'more epoch')}"
        status(f"Training on {everything}.")
        train, none = self._to_learn(body, samples, method), self._batches(body, ())
        reference = self._batches(body, self._references(samples), quiet=True)
        changes = {"epochs": method.refit_epochs, "schedule": "one_cycle", "epoch_rates": (), "keep": "last"}
        with self._loop(body, method.model_copy(update=changes), samples) as loop:
            loop.run(train, none, self._checkpoint("-refit"), self._seed + 1)
            self._round()
            _, values, midway = loop.scores(reference)
        learnt = torch.ones(len(values), dtype=torch.bool)
        refitted = Embeddings(
            values, reference.targets, learnt.long(), learnt, none.targets, self._is_of_pictures
        )
        return replace(
            trained,
            network=self.network,
            body=body,
            evidence=replace(
                trained.evidence, refitted=refitted, atypical=self._atypical(reference.samples, midway)
            ),
            samples=samples,
            description=f"{trained.description} Then it was trained on {everything}.",
            kept_epoch=None,
        )

    def _round(self, *, frozen_only: bool = False) -> None:
        if self._candidate.recipe.weight_bits == 8:
            round_network(self.network, frozen_only=frozen_only)

    def _atypical(self, samples: Sequence[Sample], midway: Tensor | None) -> Atypical | None:
        if midway is None or len({sample.group or sample for sample in samples}) < FEWEST_GROUPS:
            return None
        return Atypical(midway, torch.from_numpy(folds(samples, FOLDS, self._seed, self._task.stratum)))

    def _trained(self, body: Body, evidence: Evidence, description: str, **rest: Any) -> Trained:
        return Trained(
            self._candidate, self.network, body, evidence, self._device, self._samples, description, **rest
        )

    def _batches(self, body: Body, samples: Sequence[Sample], *, quiet: bool = False) -> Batches:
        targets = self._task.targets(samples)
        return Batches(self._features(body), self._device, samples, targets, raw=False, quiet=quiet)

    def _to_learn(self, body: Body, samples: Sequence[Sample], method: Steps) -> Batches:
        """Any unlabelled pictures come last. They borrow the first sample's target, which counts for nothing."""
        unlabelled = [
            replace(sample, extras=sample.extras or samples[0].extras) for sample in self._unlabelled
        ]
        targets = self._task.targets([*samples, *[samples[0]] * len(unlabelled)])
        return Batches(
            self._features(body),
            self._device,
            [*samples, *unlabelled],
            targets,
            raw=bool(method.augment),
            quiet=False,
        )

    def _lessons(self, body: Body, samples: Sequence[Sample]) -> Lessons | None:
        if not (recipe := self._candidate.recipe).teacher:
            return None
        features = teacher_features(recipe, self._data, self._device, [*samples, *self._unlabelled])
        if self._projection is None:
            inputs = [*body.boundary_example(), *body.preprocessing.extras(body.extras_example())]
            with torch.no_grad():
                width = Scorer(self.network, body.cut.trainable).eval()(*inputs)[1].shape[1]
            self._projection = new_projection(width, features.shape[1], self._seed)
        return Lessons(features - features.mean(0), len(samples), self._projection)

    def _checkpoint(self, stage: str) -> Checkpoint:
        return Checkpoint(self._candidate.run_key(self._data, self._device) + stage)

    def _features(self, body: Body, largest_batch: int | None = None) -> Features:
        return Features(extractor_for(body, self._device, largest_batch), self._data.survey.digest)

    def _solved_start(self, body: Body) -> Evidence:
        """Solve the head, and scale it so that minibatch training starts from calibrated outputs."""
        solved = self.by_solving(self.head_body() if body.cut.linear is None else body, Solve())
        scale = self._task.output_scale(solved.evidence.held_out)
        for parameter in solved.body.cut.trainable.parameters():
            parameter.data /= scale
        return solved.evidence

    def _references(self, samples: Sequence[Sample]) -> list[Sample]:
        strata = sharing((self._task.stratum(sample),) for sample in samples)
        each = max(_LEAST_OF_A_STRATUM, _REFERENCE_SAMPLES // len(strata))
        return [sample for own in strata for sample in capped([samples[i] for i in own], each, self._seed)]

    @contextmanager
    def _loop(self, body: Body, method: Steps, samples: Sequence[Sample]) -> Iterator[Loop]:
        """The network is on the device for the length of the block."""
        device, lessons = self._device, self._lessons(body, samples)
        objective = self._task.objective(
            self.network.output_layer, self._task.targets(samples), method, device.torch_device
        )
        # A split shares the network's modules, but has its own references to bare buffers.
        parts = nn.ModuleList([self.network, body, body.cut.trainable, *([lessons] if lessons else [])])
        to_device(parts, device, channels_last=self._preprocessing.channels_last)
        try:
            yield Loop(self.network, body, device, method, objective, lessons)
        finally:
            parts.cpu().eval().zero_grad()
