"""Fits by minibatch steps, and gathers the evidence that calibration needs."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from zoo.data.audit.groups import sharing
from zoo.data.samples import Sample
from zoo.data.splits import capped, folds
from zoo.fit.device import to_device
from zoo.fit.extractors import Body
from zoo.fit.methods.solving import by_solving
from zoo.fit.methods.working_copy import FOLDS, Trained, WorkingCopy
from zoo.fit.scorer import Scorer
from zoo.fit.steps.batches import Batches
from zoo.fit.steps.checkpoints import Checkpoint
from zoo.fit.steps.lessons import Lessons, new_projection
from zoo.fit.steps.loop import Loop, Watch
from zoo.fit.teacher import teacher_features
from zoo.progress import status
from zoo.recipe.methods import Solve, Steps
from zoo.tasks.evidence import Embeddings, Evidence
from zoo.tasks.unknown.texture import Texture
from zoo.tasks.unknown.typicality import FEWEST_GROUPS, Atypical
from zoo.text import counted

_REFERENCE_SAMPLES, _LEAST_OF_A_STRATUM = 300, 30
"""So many training samples are embedded after minibatch training, to show what ordinary ones look like."""


class Stepping:
    def __init__(self, work: WorkingCopy, projection: nn.Linear | None = None) -> None:
        """`projection` is that of an earlier training with the same teacher."""
        self._work, self._candidate, self._projection = work, work.candidate, copy.deepcopy(projection)
        self._task, self._samples, self._seed = work.task, work.samples, work.seed
        self._unlabelled = work.data.teaching.unlabelled if work.candidate.recipe.teacher else ()

    def train(self, body: Body, method: Steps, watch: Watch | None) -> Trained:
        start = self._solved_start(body) if method.solve_head else None  # its scores also judge the labels
        for parameter in self._work.network.output_layer.parameters() if start and method.zero_head else ():
            parameter.data.zero_()
        references, validation = self._references(self._samples), self._candidate.splits.validation
        train, valid = self._to_learn(body, self._samples, method), self._batches(body, validation)
        targets = train.targets[: len(self._samples)]
        reference, stage, texture = (
            self._batches(body, references, quiet=True),
            self._work.preprocessing,
            None,
        )
        if body.frozen is None and self._work.is_of_pictures and min(stage.input.shape[:2]) > 1:
            texture = Texture(map(stage, stage.read(references, 64)))
        with self._loop(body, method, self._samples) as loop:
            epochs, kept = loop.run(train, valid, self._checkpoint(""), self._seed, watch)
            self._work.round()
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
            by_direction=self._work.is_of_pictures,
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
        return self._work.trained(
            body, evidence, description, epochs=epochs, kept_epoch=kept, projection=self._projection
        )

    def refit(self, trained: Trained, method: Steps) -> Trained:
        samples, body = [*self._samples, *self._candidate.splits.validation], self._work.body()
        everything = f"all {counted(len(samples), 'sample')} for {counted(method.refit_epochs, 'more epoch')}"
        status(f"Training on {everything}.")
        train, none = self._to_learn(body, samples, method), self._batches(body, ())
        reference = self._batches(body, self._references(samples), quiet=True)
        changes = {"epochs": method.refit_epochs, "schedule": "one_cycle", "epoch_rates": (), "keep": "last"}
        with self._loop(body, method.model_copy(update=changes), samples) as loop:
            loop.run(train, none, self._checkpoint("-refit"), self._seed + 1)
            self._work.round()
            _, values, midway = loop.scores(reference)
        learnt = torch.ones(len(values), dtype=torch.bool)
        refitted = Embeddings(
            values, reference.targets, learnt.long(), learnt, none.targets, self._work.is_of_pictures
        )
        return replace(
            trained,
            network=self._work.network,
            body=body,
            evidence=replace(
                trained.evidence, refitted=refitted, atypical=self._atypical(reference.samples, midway)
            ),
            samples=samples,
            description=f"{trained.description} Then it was trained on {everything}.",
            kept_epoch=None,
        )

    def _atypical(self, samples: Sequence[Sample], midway: Tensor | None) -> Atypical | None:
        if midway is None or len({sample.group or sample for sample in samples}) < FEWEST_GROUPS:
            return None
        fold_of = torch.from_numpy(folds(samples, FOLDS, self._seed, self._task.stratum))
        return Atypical(midway, fold_of, is_frozen=self._work.network.is_frozen_until_midway)

    def _batches(self, body: Body, samples: Sequence[Sample], *, quiet: bool = False) -> Batches:
        targets = self._task.targets(samples)
        return Batches(self._work.features(body), self._work.device, samples, targets, raw=False, quiet=quiet)

    def _to_learn(self, body: Body, samples: Sequence[Sample], method: Steps) -> Batches:
        """Any unlabelled pictures come last. They borrow the first sample's target, which counts for nothing."""
        unlabelled = [
            replace(sample, extras=sample.extras or samples[0].extras) for sample in self._unlabelled
        ]
        targets = self._task.targets([*samples, *[samples[0]] * len(unlabelled)])
        return Batches(
            self._work.features(body),
            self._work.device,
            [*samples, *unlabelled],
            targets,
            raw=bool(method.augment),
            quiet=False,
        )

    def _lessons(self, body: Body, samples: Sequence[Sample]) -> Lessons | None:
        if not (recipe := self._candidate.recipe).teacher:
            return None
        features = teacher_features(recipe, self._work.data, self._work.device, [*samples, *self._unlabelled])
        if self._projection is None:
            inputs = body.trainable_example()
            with torch.no_grad():
                width = Scorer(self._work.network, body.cut.trainable).eval()(*inputs)[1].shape[1]
            self._projection = new_projection(width, features.shape[1], self._seed)
        return Lessons(features - features.mean(0), len(samples), self._projection)

    def _checkpoint(self, stage: str) -> Checkpoint:
        return Checkpoint(self._candidate.run_key(self._work.data, self._work.device) + stage)

    def _solved_start(self, body: Body) -> Evidence:
        """Solve the head, and scale it so that minibatch training starts from calibrated outputs."""
        solved = by_solving(self._work, self._work.head_body() if body.cut.linear is None else body, Solve())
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
        device, lessons = self._work.device, self._lessons(body, samples)
        objective = self._task.objective(
            self._work.network.output_layer, self._task.targets(samples), method, device.torch_device
        )
        # A split shares the network's modules, but has its own references to bare buffers.
        parts = nn.ModuleList([self._work.network, body, body.cut.trainable, *([lessons] if lessons else [])])
        to_device(parts, device, channels_last=self._work.preprocessing.channels_last)
        try:
            yield Loop(self._work.network, body, device, method, objective, lessons)
        finally:
            parts.cpu().eval().zero_grad()
