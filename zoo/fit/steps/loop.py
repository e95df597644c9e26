"""The one minibatch loop: for new layers, for fine-tuning and for networks from scratch."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from zoo.errors import UsageError, ZooError
from zoo.fit import distributed
from zoo.fit.assembly.networks import batch_norms
from zoo.fit.device import Device
from zoo.fit.extractors import Body
from zoo.fit.scorer import Scorer
from zoo.fit.steps.augmentation import augment
from zoo.fit.steps.batches import Batches
from zoo.fit.steps.checkpoints import Checkpoint
from zoo.fit.steps.depthwise import FastDepthwiseMode
from zoo.fit.steps.lessons import Lessons, Student
from zoo.fit.steps.optimizer import make_optimizer, rate_factor
from zoo.graph.network import Network
from zoo.progress import bar, notice, status
from zoo.recipe.methods import Steps
from zoo.tasks.evaluation import Epoch
from zoo.tasks.evidence import Scores
from zoo.tasks.task import Objective

_STEPS_BETWEEN_CHECKS = 50
"""Looking at the loss makes a GPU wait, so it is not done at every step."""
Watch = Callable[[int, Scores], None]
"""Gets an epoch's number and validation scores, unless it was the last. It stops the run by raising."""


class Loop:
    """Trains the part of a network that is not frozen. The network must be on the device already."""

    def __init__(
        self,
        network: Network,
        body: Body,
        device: Device,
        settings: Steps,
        objective: Objective,
        lessons: Lessons | None = None,
    ) -> None:
        self._body, self._device, self._settings, self._objective = body, device, settings, objective
        self._epochs, self._batch_size = settings.epochs, settings.batch_size
        self._trainable = body.cut.trainable
        self._scorer = Scorer(network, self._trainable, midway=True)
        self._lessons, learner = lessons, Scorer(network, self._trainable)
        self._learner = distributed.data_parallel(
            Student(learner, lessons.projection) if lessons else learner
        )
        # Under float16's loss scaling only Adam can be fused: SGD leaves its momentum unset if the first step
        # overflows, and Muon needs unscaled gradients.
        fusable = self._device.dtype != torch.float16 or settings.optimizer in ("adam", "adamw")
        self._optimizer = make_optimizer(network, settings, fused=fusable or None)
        if lessons:
            rate = max(group["peak"] for group in self._optimizer.param_groups if not group["orthogonal"])
            own = {"lr": rate, "peak": rate, "weight_decay": 0.0, "orthogonal": False}
            self._optimizer.add_param_group({"params": list(lessons.parameters()), **own})
        self._scaler = torch.amp.GradScaler(
            self._device.torch_device.type, enabled=self._device.dtype == torch.float16
        )

    def run(
        self, train: Batches, valid: Batches, checkpoint: Checkpoint, seed: int, watch: Watch | None = None
    ) -> tuple[list[Epoch], int]:
        """Returns the figures of each epoch, and the number of the one whose weights the network is left with."""
        parts: dict[str, Any] = {
            "weights": self._trainable,
            "optimizer": self._optimizer,
            "scaler": self._scaler,
            **({"lessons": self._lessons} if self._lessons else {}),
        }
        if state := distributed.from_main(checkpoint.load):
            for name, part in parts.items():
                part.load_state_dict(state[name])
            history, best = list(map(self._objective.restored, state["history"])), state["best"]
            status(f"Resuming after epoch {history[-1].number}.")
        else:
            history, best = [self._epoch(0, 0, torch.empty(2, 0), valid)[0]], self._snapshot()

        while (number := len(history)) <= self._epochs and not self._out_of_patience(history):
            start = time.perf_counter()
            try:
                # Each epoch has a seed of its own, so that a resumed run repeats an unbroken one.
                steps = self._train_epoch(train, number, seed * 100_003 + number)
            except torch.OutOfMemoryError:
                if self._batch_size < 4 or distributed.world_size() > 1:
                    raise
                self._batch_size = min(self._batch_size, len(train)) // 2
                notice(f"The device ran out of memory, so batches were halved, to {self._batch_size}.")
                continue
            epoch, scores = self._epoch(number, time.perf_counter() - start, steps, valid)
            history.append(epoch)
            if self._best(history) == number:
                best = self._snapshot()
            if distributed.is_main():
                state = {name: part.state_dict() for name, part in parts.items()}
                state |= {"best": best, "history": [asdict(epoch) for epoch in history]}
                checkpoint.save(state, now=number == self._epochs)
            if watch and scores and number < self._epochs:
                watch(number, scores)
        self._trainable.load_state_dict(best)
        return history, self._best(history)

    def _train_epoch(self, train: Batches, number: int, seed: int) -> Tensor:
        """Returns two rows: each step's loss, and its score."""
        self._trainable.train()
        for norm in batch_norms(self._trainable) if self._settings.batch_norm == "frozen" else ():
            norm.eval()
        torch.manual_seed(seed)
        if (
            weights := self._objective.sample_weights
        ) is not None:  # an unlabelled sample has the mean weight
            weights = functional.pad(weights, (0, len(train) - len(weights)), value=float(weights.mean()))
        batches = train.shuffled(self._batch_size, weights)
        if len(batches[-1]) < distributed.world_size():
            raise UsageError(
                f"A batch of {len(batches[-1])} can't be shared among {distributed.world_size()} processes. "
                "Raise --batch-size."
            )
        # The processes share each batch, and draw dropout and augmentation of their own.
        own = [batch[distributed.rank() :: distributed.world_size()] for batch in batches]
        if not distributed.is_main():
            torch.manual_seed(seed + distributed.rank() * 0x9E3779B1)
        steps = len(batches)
        device = self._device.torch_device
        factors = [
            rate_factor(self._settings, number, (number - 1 + (step + 0.5) / steps) / self._epochs)
            for step in range(steps)
        ]
        record = torch.zeros(2, steps, device=device)
        with bar(f"Epoch {number}/{self._epochs}", len(train), "samples") as advance:
            for step, batch in enumerate(train.load(own)):
                share = len(own[step]) / len(batches[step])
                record[:, step] = self._step(factors[step], batch, own[step], train.raw, share)
                if self._device.is_cpu or (steps - 1 - step) % _STEPS_BETWEEN_CHECKS == 0:
                    _check_finite(record[0, step].item())
                advance(len(batches[step]))
        return distributed.all_reduce(record)

    def _step(
        self, factor: float, batch: Sequence[Tensor], indices: Tensor, raw: bool, share: float
    ) -> Tensor:
        """Learn from a batch, or from this process's `share` of it. Returns the loss and the score."""
        *inputs, targets = batch
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * factor
        outputs, projected = self._forward(inputs, raw=raw, training=True)
        taught, labelled = outputs.new_zeros(()), 1.0
        if self._lessons:
            taught = self._lessons.loss(projected, indices.to(outputs.device))
            rows = (indices < self._lessons.labelled).nonzero()[:, 0]
            # A batch with no label has a loss of zero, which still gives every weight a gradient.
            labelled, rows = len(rows) / len(indices), rows if len(rows) else rows.new_zeros(1)
            outputs, targets = outputs[rows], targets[rows]
        loss = self._objective.loss(outputs, targets) * labelled * share
        self._optimizer.zero_grad()
        # The processes' gradients are averaged.
        self._scaler.scale((loss + taught * share) * distributed.world_size()).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return torch.stack([loss.detach(), self._objective.score(outputs.detach(), targets) * share])

    def _forward(self, inputs: Sequence[Tensor], *, raw: bool, training: bool) -> tuple[Tensor, ...]:
        """What the `Scorer` gives, in float32."""
        if raw:
            settings = self._settings.augment if training else None
            with torch.no_grad():
                changes = partial(augment, settings=settings) if settings else None
                inputs, extras = [self._body.preprocessing(inputs[0], changes)], inputs[1:]
                if frozen := self._body.frozen:
                    with self._device.autocast():
                        inputs = frozen(*inputs)
                inputs = [*inputs, *extras]
        with (
            self._device.autocast(),
            FastDepthwiseMode() if training and self._device.is_cpu else nullcontext(),
            distributed.SyncBatchNormMode() if training and distributed.world_size() > 1 else nullcontext(),
        ):
            values = (self._learner if training else self._scorer)(*inputs)
        return tuple(value.float() for value in values)

    @torch.no_grad()
    def scores(self, batches: Batches) -> tuple[Scores, Tensor, Tensor | None]:
        """Every sample's outputs, embedding and midway statistics, in order, on the CPU."""
        self._trainable.eval()
        own = range(distributed.rank(), len(batches), distributed.world_size())
        # With no sample to run, a blank one shows the outputs' shapes.
        parts = [] if own else [self._infer(self._blank(), True)]
        with bar("Validating", len(own), "samples") as advance:
            for *inputs, targets in (
                batches.load(torch.tensor(own).split(max(self._batch_size, 32))) if own else ()
            ):
                parts.append(self._infer(inputs, batches.raw))
                advance(len(targets))
        columns = (torch.cat(column).cpu()[: len(own)] for column in zip(*parts, strict=True))
        outputs, embeddings, *midway = (
            distributed.all_gather(column, own, len(batches)) for column in columns
        )
        _check_finite(outputs.sum().item())
        return Scores(batches.samples, batches.targets, outputs), embeddings, next(iter(midway), None)

    def _blank(self) -> list[Tensor]:
        extras = (values[:1] for values in self._body.extras_example())
        return [self._device.put(values) for values in (self._body.preprocessing.blank(1).zero_(), *extras)]

    def _infer(self, inputs: Sequence[Tensor], raw: bool) -> tuple[Tensor, ...]:
        """As `_forward`, in halves if the batch does not fit in the device's memory."""
        try:
            return self._forward(inputs, raw=raw, training=False)
        except torch.OutOfMemoryError:
            if len(inputs[0]) == 1:
                raise
        halves = [self._infer(half, raw) for half in zip(*(part.chunk(2) for part in inputs), strict=True)]
        return tuple(map(torch.cat, zip(*halves, strict=True)))

    def _epoch(
        self, number: int, seconds: float, steps: Tensor, valid: Batches
    ) -> tuple[Epoch, Scores | None]:
        scores = self.scores(valid)[0] if valid else None
        epoch = self._objective.epoch(number, seconds, steps, scores)
        if number or valid:
            status(epoch.line(self._epochs))
        return epoch, scores

    def _best(self, history: Sequence[Epoch]) -> int:
        """The epoch to keep. The start competes too, so training never leaves a model worse than it was."""
        if self._settings.keep == "last" or history[0].loss is None:
            return history[-1].number

        by_loss = self._settings.keep == "loss"
        return max(
            history, key=lambda epoch: (by_loss or self._objective.merit(epoch), -(epoch.loss or 0))
        ).number

    def _out_of_patience(self, history: Sequence[Epoch]) -> bool:
        return history[-1].number - self._best(history) >= (self._settings.patience or math.inf)

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self._trainable.state_dict().items()}


def _check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ZooError(
            "The loss turned NaN, so training has stopped. Lower the learning rate, as in "
            "`--learning-rate 1e-4`, or try `--set precision=float32`."
        )
