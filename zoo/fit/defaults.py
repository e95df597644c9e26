"""Chooses the method for a network, and every setting that a recipe leaves open."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from zoo.errors import UsageError, did_you_mean
from zoo.fit.networks import facts_of
from zoo.fit.steps.optimizer import peak_rates
from zoo.graph.cut import Cut
from zoo.graph.network import Network
from zoo.graph.specs.configuration import Optimizer
from zoo.graph.structure import is_within
from zoo.preparation.prepare import Data
from zoo.preparation.splits import Splits, split
from zoo.protocols import OwnLoss
from zoo.recipe.methods import Rates, Schedule, Solve, Steps, Training
from zoo.recipe.settings import Recipe
from zoo.tasks.task import Task


@dataclass(frozen=True)
class _Defaults:
    """Set with benchmarks/tutorials.py, and the `fine_tuning` row of benchmarks/speed.py."""

    optimizer: Optimizer = "adamw"
    schedule: Schedule = "one_cycle"
    fine_tune_rate: float = 1e-4
    """For trained layers under AdamW, where the backbone names none. Other optimisers' are in proportion."""
    adamw_decay: float = 0.05
    batch_size: int = 32
    few_samples: int = 512
    """With fewer, batches are half the size."""
    epochs: int = 10
    """For a network that starts from trained weights."""
    scratch_steps: int = 500
    scratch_epochs: tuple[int, int] = (30, 100)
    """Random weights get about `scratch_steps`, in no fewer and no more epochs than these."""
    holdout: float = 0.15


_DEFAULTS = _Defaults()
_OPTIMIZERS: dict[str, tuple[float, float | None]] = {
    "adamw": (2e-3, 1e-8),
    "adam": (1e-3, 1e-8),
    "sgd": (2e-2, None),
    "nesterov": (2e-2, None),
    "adadelta": (1.0, 1e-6),
    "muon": (5e-2, 1e-8),
}
"""Each one's learning rate for new layers, and its epsilon."""


def choose_method(
    recipe: Recipe, network: Network, data: Data, task: Task
) -> tuple[Solve | Steps, Splits, dict[str, Any]]:
    """A lone linear layer is solved, unless a setting asks for steps. Also returns what was chosen, by dotted key."""
    asked, groups = recipe.training, network.parameter_groups()
    has_own_rate = any(group.learning_rate is not None for group in groups)
    if not (asked.asks_for_steps or has_own_rate) and _is_solvable(network, network.split()):
        method = Solve(
            penalty=asked.l2 if groups[0].l2 is None else groups[0].l2, largest_batch=asked.batch_size
        )
        return method, split(data, recipe.seed, task.stratum, recipe.holdout, None), {}
    _check_steps(network, asked)
    splits = split(data, recipe.seed, task.stratum, recipe.holdout or _DEFAULTS.holdout, asked.validation)
    steps = steps_for(network, asked, len(splits.train))
    rates = set(peak_rates(network, steps).values())
    settled = steps.model_dump(mode="json", exclude_none=True) | {"l2": steps.weight_decay}
    if len(rates) == 1:
        settled["learning_rate"] = rates.pop()
    if asked.epoch_rates:
        del settled["learning_rate"]
    open_keys = [key for key, value in asked if value is None or isinstance(value, Rates)]
    chosen = {f"training.{key}": settled[key] for key in open_keys if key in settled}
    return steps, splits, chosen | ({} if recipe.holdout else {"holdout": _DEFAULTS.holdout})


def steps_for(network: Network, asked: Training, samples: int) -> Steps:
    """`samples` is how many there are to train on."""
    optimizer, facts = asked.optimizer or _DEFAULTS.optimizer, facts_of(network)
    new_rate, epsilon = _OPTIMIZERS[optimizer]
    trained_rate = (facts.fine_tune_rate or _DEFAULTS.fine_tune_rate) * new_rate / _OPTIMIZERS["adamw"][0]
    given = max(asked.epoch_rates, default=asked.learning_rate)
    rates = given if isinstance(given, Rates) else Rates(new=given, trained=given)
    solve_head = asked.solve_head and _has_only_a_new_head(network)
    all_trained = facts.pretrained and not any(group.is_new for group in network.parameter_groups())
    batch_size = asked.batch_size or _DEFAULTS.batch_size // (2 if samples < _DEFAULTS.few_samples else 1)
    fewest, most = _DEFAULTS.scratch_epochs
    from_scratch = max(fewest, min(most, _DEFAULTS.scratch_steps * batch_size // samples))
    defaults: dict[str, Any] = {
        "optimizer": optimizer,
        "schedule": None if asked.epoch_rates else _DEFAULTS.schedule,
        "epochs": _DEFAULTS.epochs if solve_head or all_trained else from_scratch,
        "batch_size": batch_size,
        "epsilon": epsilon,
        "augment": {},
    }
    derived: dict[str, Any] = {
        "learning_rate": {"new": new_rate, "trained": trained_rate} | rates.model_dump(exclude_none=True),
        "weight_decay": _DEFAULTS.adamw_decay * (optimizer == "adamw") if asked.l2 is None else asked.l2,
        "solve_head": solve_head,
    }
    return Steps(**defaults | asked.model_dump(include=set(Steps.model_fields), exclude_none=True) | derived)


def _is_solvable(network: Network, cut: Cut) -> bool:
    return (
        cut.linear is not None
        and cut.linear.bias is not None
        and not isinstance(network.output_layer, OwnLoss)
    )


def _has_only_a_new_head(network: Network) -> bool:
    """Whether the output layer is linear, and all that feeds it has been trained before."""
    head = set(network.output_layer.parameters())
    groups = network.parameter_groups()
    others = [group for group in groups if head.isdisjoint(group.parameters)]
    trained = not others or (facts_of(network).pretrained and not any(group.is_new for group in others))
    head_is_new = any(group.is_new for group in groups)
    return trained and head_is_new and _is_solvable(network, network.split_at_output_layer())


def _check_steps(network: Network, settings: Training) -> None:
    """Refuse settings that contradict each other or the network, before any time is spent."""
    if settings.epoch_rates and (settings.learning_rate is not None or settings.schedule):
        raise UsageError(
            "`epoch_rates` takes the place of `learning_rate` and `schedule`. Give one or the other."
        )
    if settings.patience and settings.keep == "last":
        raise UsageError(
            '`patience` counts from the best epoch, so it needs `keep` to be "accuracy" or "loss".'
        )
    if settings.epsilon and settings.optimizer in ("sgd", "nesterov"):
        raise UsageError(f"The optimiser {settings.optimizer!r} has no `epsilon`.")
    norms = (part for part in network.modules() if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d))
    if settings.batch_size == 1 and any(
        weight.requires_grad for norm in norms for weight in norm.parameters()
    ):
        raise UsageError("Batch-norm can't train on one sample at a time. Use a `batch_size` of 2 or more.")
    vertices = [group.name for group in network.parameter_groups()]
    for key in settings.layer_rates:
        if not any(is_within(vertex, key) for vertex in vertices):
            raise UsageError(
                f"`layer_rates` names {key!r}, which has no trainable weights.{did_you_mean(key, vertices)}"
            )
