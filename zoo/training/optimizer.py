"""The optimiser and its learning rates, with defaults that suit the network."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from zoo.errors import UsageError, did_you_mean
from zoo.graph.network import Network
from zoo.graph.structure import is_within
from zoo.training.assembly import facts_of
from zoo.training.muon import Muon
from zoo.training.recipe import Training

_RATES = {"adamw": 2e-3, "adam": 1e-3, "sgd": 2e-2, "nesterov": 2e-2, "adadelta": 1.0, "muon": 5e-2}
"""For layers that start from random weights."""
_FINE_TUNE_RATE = 1e-4
"""For pretrained layers under AdamW, where the backbone names none. Other optimisers' are in proportion."""
_WARM_UP, _SHORT_WARM_UP = 0.2, 0.05
_BESIDE_MUON = 0.15
"""The share of Muon's rate at which AdamW trains biases, norms and the output layer."""


def make_optimizer(
    network: Network, settings: Training, *, solved_head: bool, fused: bool | None
) -> torch.optim.Optimizer:
    """Each group's `peak` is the rate that the schedule scales."""
    name = settings.optimizer or "adamw"
    groups = network.parameter_groups()
    given = max(settings.epoch_rates, default=settings.learning_rate)
    facts = facts_of(network)
    gentle = (facts.fine_tune_rate or _FINE_TUNE_RATE) * _RATES[name] / _RATES["adamw"]
    output = set(network.output_layer.parameters())
    head = output if solved_head else set()
    default_l2 = settings.l2 if settings.l2 is not None else 0.05 if name == "adamw" else 0.0

    alike: dict[tuple[float, float, bool], list[nn.Parameter]] = defaultdict(list)
    for group in groups:
        fresh = (group.is_new or not facts.pretrained) and head.isdisjoint(group.parameters)
        matches = [key for key in settings.layer_rates if is_within(group.name, key)]
        named = settings.layer_rates[max(matches, key=len)] if matches else None
        rates = (named, group.learning_rate, given, _RATES[name] if fresh else gentle)
        rate = next(rate for rate in rates if rate is not None)
        for parameter in group.parameters:
            # Biases and the scales of norms are not decayed.
            l2 = 0.0 if parameter.dim() < 2 else default_l2 if group.l2 is None else group.l2
            orthogonal = name == "muon" and parameter.dim() in (2, 4) and parameter not in output
            share = _BESIDE_MUON if name == "muon" and not orthogonal else 1
            alike[rate * share, l2, orthogonal].append(parameter)

    kinds: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "sgd": partial(torch.optim.SGD, momentum=settings.momentum, fused=fused),
        "nesterov": partial(
            torch.optim.SGD, momentum=settings.momentum, nesterov=settings.momentum > 0, fused=fused
        ),
        "adam": partial(torch.optim.Adam, betas=(settings.momentum, 0.999), fused=fused),
        "adamw": partial(torch.optim.AdamW, betas=(settings.momentum, 0.999), fused=fused),
        "adadelta": partial(torch.optim.Adadelta, rho=0.95),
        "muon": partial(Muon, betas=(settings.momentum, 0.999), fused=fused),
    }
    return kinds[name](
        [
            {"params": params, "lr": rate, "peak": rate, "weight_decay": l2, "orthogonal": orthogonal}
            for (rate, l2, orthogonal), params in alike.items()
        ],
        **({"eps": settings.epsilon} if settings.epsilon else {}),
    )


def rate_factor(settings: Training, epoch: int, progress: float) -> float:
    """The share of its peak rate that a step gets. Epochs count from 1, and progress runs from 0 to 1."""
    if settings.epoch_rates:
        return settings.epoch_rates[:epoch][-1] / (max(settings.epoch_rates) or 1)
    if settings.schedule == "constant":
        return 1.0
    if settings.schedule == "linear":
        return min(progress / _SHORT_WARM_UP, (1 - progress) / (1 - _SHORT_WARM_UP))
    if settings.schedule != "cosine":
        if progress < _WARM_UP:
            return 0.04 + 0.96 * progress / _WARM_UP
        progress = (progress - _WARM_UP) / (1 - _WARM_UP)
    return (1 + math.cos(math.pi * progress)) / 2


def check_settings(network: Network, settings: Training) -> None:
    """Refuse what can't be obeyed, before any time is spent."""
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
    if settings.augment and len(network.input_shapes[0]) != 3:
        raise UsageError("`augment` is for pictures, and the data is a table.")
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
