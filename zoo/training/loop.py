"""The one minibatch loop: for new layers, for fine-tuning and for networks from scratch."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from zoo.errors import UsageError, ZooError
from zoo.graph.network import Network
from zoo.progress import bar, notice, status
from zoo.protocols import OwnLoss
from zoo.report.metrics import accuracy_of, confusion_matrix, mean_figures
from zoo.report.run import Epoch
from zoo.training import ranks
from zoo.training.augmentation import augment
from zoo.training.batches import Batches
from zoo.training.calibration import class_weights
from zoo.training.checkpoints import Checkpoint
from zoo.training.classifier import Scorer
from zoo.training.features import Features
from zoo.training.optimizer import make_optimizer, rate_factor
from zoo.training.recipe import Training

_STEPS_BETWEEN_CHECKS = 50
"""Looking at the loss makes a GPU wait, so it is not done at every step."""


class Loop:
    """Trains the part of a network that is not frozen. The network must be on the device already."""

    def __init__(
        self, network: Network, features: Features, settings: Training, *, solved_head: bool
    ) -> None:
        assert settings.epochs and settings.batch_size
        self._epochs, self._batch_size = settings.epochs, settings.batch_size
        self._network, self._features, self._settings = network, features, settings
        self._device = features.device
        self._trainable = features.split.trainable
        self._scorer = Scorer(self._trainable, network.output_layer)
        self._learner = ranks.data_parallel(self._scorer)
        self._classes = network.output_shapes[0][0]
        # Under float16's loss scaling only Adam can be fused: SGD leaves its momentum unset if the first step
        # overflows, and Muon needs unscaled gradients.
        fusable = self._device.dtype != torch.float16 or settings.optimizer in (None, "adam", "adamw")
        self._optimizer = make_optimizer(network, settings, solved_head=solved_head, fused=fusable or None)
        self._scaler = torch.amp.GradScaler(
            self._device.place.type, enabled=self._device.dtype == torch.float16
        )

    def run(
        self, train: Batches, valid: Batches | None, checkpoint: Checkpoint, seed: int
    ) -> tuple[list[Epoch], int]:
        """Returns the figures of each epoch, and the number of the one whose weights the network is left with."""
        weights = class_weights(train.targets, self._classes, self._settings.balanced).to(self._device.place)
        parts: dict[str, Any] = {
            "weights": self._trainable,
            "optimizer": self._optimizer,
            "scaler": self._scaler,
        }
        if state := ranks.from_first(checkpoint.load):
            for name, part in parts.items():
                part.load_state_dict(state[name])
            history, best = [Epoch(**epoch) for epoch in state["history"]], state["best"]
            status(f"Resuming after epoch {history[-1].number}.")
        else:
            history, best = [Epoch(0, **self._validate(valid))], self._snapshot()
            status(history[0].line(self._epochs))

        while (number := len(history)) <= self._epochs and not self._out_of_patience(history):
            start = time.perf_counter()
            try:
                # Each epoch has a seed of its own, so that a resumed run repeats an unbroken one.
                figures = self._train_epoch(train, number, weights, seed * 100_003 + number)
            except torch.OutOfMemoryError:
                if self._batch_size < 4 or ranks.count() > 1:
                    raise
                self._batch_size = min(self._batch_size, len(train)) // 2
                notice(f"The device ran out of memory, so batches were halved, to {self._batch_size}.")
                continue
            history.append(
                Epoch(number, seconds=time.perf_counter() - start, **figures, **self._validate(valid))
            )
            status(history[-1].line(self._epochs))
            if self._best(history) == number:
                best = self._snapshot()
            if ranks.is_first():
                state = {name: part.state_dict() for name, part in parts.items()}
                checkpoint.save({**state, "best": best, "history": [asdict(epoch) for epoch in history]})
        self._trainable.load_state_dict(best)
        return history, self._best(history)

    def _train_epoch(self, train: Batches, number: int, weights: Tensor, seed: int) -> dict[str, Any]:
        self._trainable.train()
        torch.manual_seed(seed)
        # A head's own loss takes no weights, so its classes are balanced by how often they are drawn.
        batches = train.shuffled(
            self._batch_size, weights if isinstance(self._network.output_layer, OwnLoss) else None
        )
        if len(batches[-1]) < ranks.count():
            raise UsageError(
                f"A batch of {len(batches[-1])} can't be shared among {ranks.count()} processes. Raise --batch-size."
            )
        # The processes share each batch, and draw dropout and augmentation of their own.
        own = [batch[ranks.rank() :: ranks.count()] for batch in batches]
        if not ranks.is_first():
            torch.manual_seed(seed + ranks.rank() * 0x9E3779B1)
        steps = len(batches)
        place = self._device.place
        factors = [
            rate_factor(self._settings, number, (number - 1 + (step + 0.5) / steps) / self._epochs)
            for step in range(steps)
        ]
        record = torch.zeros(2, steps, device=place)
        with bar(f"Epoch {number}/{self._epochs}", len(train), "samples") as advance:
            for step, batch in enumerate(train.load(own)):
                share = len(own[step]) / len(batches[step])
                record[:, step] = self._step(factors[step], batch, weights, train.raw, share)
                if not self._device.is_cuda or (steps - 1 - step) % _STEPS_BETWEEN_CHECKS == 0:
                    _check_finite(record[0, step].item())
                advance(len(batches[step]))
        losses, accuracies = ranks.add_up(record).tolist()
        means = {"train_loss": sum(losses) / steps, "train_accuracy": sum(accuracies) / steps}
        return {**means, "step_losses": losses, "step_accuracies": accuracies}

    def _step(
        self, factor: float, batch: Sequence[Tensor], weights: Tensor, raw: bool, share: float
    ) -> Tensor:
        """Learn from a batch, or from this process's `share` of it. Returns the loss and the accuracy."""
        *inputs, targets = batch
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * factor
        logits, _ = self._forward(inputs, raw=raw, training=True)
        loss = self._loss(logits, targets, weights) * share
        self._optimizer.zero_grad()
        self._scaler.scale(loss * ranks.count()).backward()  # their gradients are averaged
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return torch.stack([loss.detach(), (logits.argmax(1) == targets).float().mean() * share])

    def _forward(self, inputs: Sequence[Tensor], *, raw: bool, training: bool) -> tuple[Tensor, Tensor]:
        """Logits and embeddings, in float32."""
        if raw:
            settings = self._settings.augment if training else None
            with torch.no_grad():
                changes = partial(augment, settings=settings) if settings else None
                inputs = [self._features.preprocessing(inputs[0], changes)]
                if frozen := self._features.split.frozen:
                    with self._device.autocast():
                        inputs = frozen(*inputs)
        with (
            self._device.autocast(),
            ranks.SharedBatchNorm() if training and ranks.count() > 1 else nullcontext(),
        ):
            logits, embedding = (self._learner if training else self._scorer)(*inputs)
        return logits.float(), embedding.float()

    def _loss(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        if isinstance(head := self._network.output_layer, OwnLoss):
            return head.loss(logits, targets)
        smoothing = self._settings.label_smoothing
        losses = functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        return (losses * weights[targets]).mean()

    @torch.no_grad()
    def outputs(self, batches: Batches) -> tuple[Tensor, Tensor]:
        """Every sample's logits and embedding, in order, on the CPU."""
        self._trainable.eval()
        own = range(ranks.rank(), len(batches), ranks.count())
        parts = []
        with bar("Validating", len(own), "samples") as advance:
            # A process that is left with no sample runs one all the same, to learn the outputs' shapes.
            for *inputs, targets in batches.load(torch.tensor(own or [0]).split(max(self._batch_size, 32))):
                parts.append(self._infer(inputs, batches.raw))
                advance(len(targets))
        columns = (torch.cat(column).cpu()[: len(own)] for column in zip(*parts, strict=True))
        logits, embeddings = (ranks.gathered(column, own, len(batches)) for column in columns)
        _check_finite(logits.abs().max().item())
        return logits, embeddings

    def _infer(self, inputs: Sequence[Tensor], raw: bool) -> tuple[Tensor, ...]:
        """As `_forward`, in halves if the batch does not fit in the device's memory."""
        try:
            return self._forward(inputs, raw=raw, training=False)
        except torch.OutOfMemoryError:
            if len(inputs[0]) == 1:
                raise
        halves = [self._infer(half, raw) for half in zip(*(part.chunk(2) for part in inputs), strict=True)]
        return tuple(map(torch.cat, zip(*halves, strict=True)))

    def _validate(self, valid: Batches | None) -> dict[str, Any]:
        if not valid:
            return {}
        logits, targets = self.outputs(valid)[0], valid.targets
        weights = class_weights(targets, self._classes, self._settings.balanced)
        confusion = confusion_matrix(targets.numpy(), logits.argmax(1).numpy(), self._classes)
        return {
            "loss": functional.cross_entropy(logits, targets, weights).item(),
            "accuracy": accuracy_of(confusion),
            **mean_figures(confusion),
            "confusion": confusion.tolist() if self._classes <= 20 else None,
        }

    def _best(self, history: Sequence[Epoch]) -> int:
        """The epoch to keep. The start competes too, so training never leaves a model worse than it was."""
        if self._settings.keep == "last" or history[0].loss is None:
            return history[-1].number

        def merit(epoch: Epoch) -> tuple[float, float]:
            accuracy = epoch.recall if self._settings.balanced else epoch.accuracy
            return (accuracy or 0) if self._settings.keep == "accuracy" else 0, -(epoch.loss or 0)

        return max(history, key=merit).number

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
