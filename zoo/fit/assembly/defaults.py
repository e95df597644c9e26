"""Chooses the method for a network, and every setting that a recipe leaves open."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from zoo.data.samples import Sample
from zoo.errors import UsageError, did_you_mean
from zoo.fit.assembly.networks import batch_norms, facts_of
from zoo.fit.assembly.preprocessing import Preprocessing
from zoo.fit.assembly.symmetries import TILT, safe_changes
from zoo.fit.steps.optimizer import peak_rates
from zoo.graph.cut import Cut
from zoo.graph.network import Network
from zoo.graph.specs.configuration import Optimizer
from zoo.graph.structure import is_within
from zoo.inputs.pictures import Pictures
from zoo.preparation.prepare import Data
from zoo.preparation.splits import Splits, has_spare_valid, split
from zoo.protocols import OwnLoss
from zoo.recipe.methods import Augmentation, Rates, Remember, Schedule, Solve, Steps, Training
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


@dataclass(frozen=True)
class _FineTuning:
    """For pretrained layers of a network for pictures. Set with benchmarks/field.py."""

    usual_samples: int = 400
    epochs: int = 11
    """At `usual_samples`. Sixteen times the samples get half the epochs."""
    epoch_range: tuple[int, int] = (4, 25)
    refit_share: float = 0.9
    """Of the epochs, for all samples together."""
    batch_size: int = 16
    large_batches_from: int = 2000
    """With so many samples, batches are twice the size."""
    frozen_norms_under: int = 40
    """Fewer samples than this can't stand in for batch-norm's statistics."""
    frozen_norms_rate: float = 0.1
    """The share of the rate that a network bears when batch-norm no longer steadies it."""
    smoothing_each: float = 0.002
    most_smoothing: float = 0.1
    """Label smoothing gives each output the first share, and all the second at most. More spoils calibration."""
    validation: float = 0.2
    augment: Augmentation = Augmentation(  # noqa: RUF009 (it is frozen)
        flip=True, flip_vertical=True, turn=True, shift=0.1, zoom=0.15, rotate=TILT, lighting=0.3
    )
    """Of these, the changes that keep the labels are made."""


_DEFAULTS, _FINE_TUNING = _Defaults(), _FineTuning()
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
    recipe: Recipe, network: Network, preprocessing: Preprocessing, data: Data, task: Task, *, competing: bool
) -> tuple[Solve | Remember | Steps, Splits, dict[str, Any]]:
    """A lone linear layer is solved, unless a setting asks for steps. Also returns what was chosen, by dotted key."""
    asked, groups = recipe.training, network.parameter_groups()
    if not task.default_head:
        return (
            Remember(largest_batch=asked.batch_size),
            split(data, recipe.seed, task.stratum, recipe.holdout, None),
            {},
        )
    has_own_rate = any(group.learning_rate is not None for group in groups)
    if not (asked.asks_for_steps or has_own_rate) and _is_solvable(network, network.split()):
        method = Solve(
            penalty=asked.l2 if groups[0].l2 is None else groups[0].l2, largest_batch=asked.batch_size
        )
        return method, split(data, recipe.seed, task.stratum, recipe.holdout, None), {}
    _check_steps(network, asked)
    tuned = _fine_tuning(recipe, network, data, task, competing) if _is_fine_tuned(network, data) else {}
    if competing and not tuned:
        tuned = {"refit_epochs": refit_epochs(asked.epochs or _DEFAULTS.epochs), "keep": "last"}
    training = Training(**asked.model_dump(exclude_unset=True) | tuned)
    # Validation samples that choose no epoch can give the headline themselves.
    refit = bool(training.refit_epochs)
    holdout = recipe.holdout or (None if refit and training.keep == "last" else _DEFAULTS.holdout)
    splits = split(data, recipe.seed, task.stratum, holdout, training.validation, refit=refit)
    if _is_fine_tuned(network, data) and asked.augment is None:
        training = training.model_copy(update={"augment": _augmentation(splits.train, preprocessing, task)})
    steps = steps_for(network, training, len(splits.train))
    rates = set(peak_rates(network, steps).values())
    settled = steps.model_dump(mode="json", exclude_none=True) | {"l2": steps.weight_decay}
    if len(rates) == 1:
        settled["learning_rate"] = rates.pop()
    if asked.epoch_rates:
        del settled["learning_rate"]
    open_keys = [
        key
        for key, value in asked
        if value is None or isinstance(value, Rates) or key not in asked.model_fields_set
    ]
    chosen = {f"training.{key}": settled[key] for key in open_keys if key in settled}
    return steps, splits, chosen | ({"holdout": holdout} if holdout and not recipe.holdout else {})


def _is_fine_tuned(network: Network, data: Data) -> bool:
    has_old_weights = not all(group.is_new for group in network.parameter_groups())
    return isinstance(data.input, Pictures) and facts_of(network).pretrained and has_old_weights


def _fine_tuning(recipe: Recipe, network: Network, data: Data, task: Task, competing: bool) -> dict[str, Any]:
    """Values for the settings that the recipe leaves out. They follow the number of samples."""
    asked, (fewest, most) = recipe.training, _FINE_TUNING.epoch_range
    samples = max(1, round(len(data.dataset.train) * (1 - (recipe.holdout or 0))))
    given = asked.model_dump(exclude_unset=True, exclude_none=True)
    outputs = len(data.interpreter.labels) * task.habits.smooths_labels
    is_small = samples < _FINE_TUNING.frozen_norms_under
    size = samples / _FINE_TUNING.usual_samples
    usual = _FINE_TUNING.epochs * task.habits.length / size**0.25
    epochs = asked.epochs or max(fewest, min(most, round(usual)))
    chooses_epoch = asked.patience or given.get("keep", "last") != "last"
    refits = competing or not (chooses_epoch or recipe.holdout or asked.epoch_rates or has_spare_valid(data))
    values = {
        "epochs": epochs,
        "refit_epochs": refit_epochs(epochs) if refits else 0,
        "batch_size": _FINE_TUNING.batch_size * (2 if samples >= _FINE_TUNING.large_batches_from else 1),
        "keep": "last" if given.get("refit_epochs", refits) and not asked.patience else "accuracy",
        "validation": _FINE_TUNING.validation if given.get("refit_epochs", refits) else asked.validation,
        "label_smoothing": round(min(_FINE_TUNING.most_smoothing, _FINE_TUNING.smoothing_each * outputs), 3),
        "batch_norm": "frozen" if is_small else "update",
        "zero_head": not is_small and bool(given.get("refit_epochs", refits)) and not chooses_epoch,
    }
    rates = Rates() if asked.learning_rate is None else asked.learning_rate
    if isinstance(rates, Rates) and rates.trained is None and not asked.epoch_rates:
        is_unsteady = given.get("batch_norm", values["batch_norm"]) == "frozen" and batch_norms(network)
        rate = _trained_rate(network, asked) * min(1, size**0.5)
        rate *= _FINE_TUNING.frozen_norms_rate if is_unsteady else 1
        given.pop("learning_rate", None)
        values |= {
            "learning_rate": Rates(new=rates.new, trained=float(f"{rate:.2g}")),
            "layer_decay": facts_of(network).layer_decay,
        }
    return {key: value for key, value in values.items() if key not in given}


def refit_epochs(epochs: int) -> int:
    return math.ceil(epochs * _FINE_TUNING.refit_share)


def _augmentation(samples: Sequence[Sample], preprocessing: Preprocessing, task: Task) -> Augmentation:
    usual, safe = (
        _FINE_TUNING.augment,
        safe_changes(samples, preprocessing, task.partings(), task.habits),
    )
    return Augmentation(**usual.model_dump(include={*task.habits.assumed, *safe}))


def _trained_rate(network: Network, asked: Training) -> float:
    rate = facts_of(network).fine_tune_rate or _DEFAULTS.fine_tune_rate
    return rate * _OPTIMIZERS[asked.optimizer or _DEFAULTS.optimizer][0] / _OPTIMIZERS["adamw"][0]


def steps_for(network: Network, asked: Training, samples: int) -> Steps:
    """`samples` is how many there are to train on."""
    optimizer, facts = asked.optimizer or _DEFAULTS.optimizer, facts_of(network)
    new_rate, epsilon = _OPTIMIZERS[optimizer]
    trained_rate = _trained_rate(network, asked)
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
        and len(network.inputs) == len(network.outputs) == 1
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
    if settings.batch_size == 1 and settings.batch_norm == "update" and batch_norms(network):
        raise UsageError("Batch-norm can't train on one sample at a time. Use a `batch_size` of 2 or more.")
    vertices = [group.name for group in network.parameter_groups()]
    for key in settings.layer_rates:
        if not any(is_within(vertex, key) for vertex in vertices):
            raise UsageError(
                f"`layer_rates` names {key!r}, which has no trainable weights.{did_you_mean(key, vertices)}"
            )
