"""The optimiser and its learning rates."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from zoo.fit.assembly.networks import facts_of
from zoo.fit.steps.muon import Muon
from zoo.graph.network import Network
from zoo.graph.structure import is_within
from zoo.recipe.methods import Steps

_WARM_UP, _SHORT_WARM_UP = 0.2, 0.05
_BESIDE_MUON = 0.15
"""The share of Muon's rate at which AdamW trains biases, norms and the output layer."""


def peak_rates(network: Network, settings: Steps) -> dict[str, float]:
    """Each trainable vertex's rate, unless it has one of its own. A solved head counts as trained."""
    solved, pretrained = (
        set(network.output_layer.parameters() if settings.solve_head and not settings.zero_head else ()),
        facts_of(network).pretrained,
    )
    new, trained = settings.learning_rate.new or 0.0, settings.learning_rate.trained or 0.0
    return {
        group.name: new
        if (group.is_new or not pretrained) and solved.isdisjoint(group.parameters)
        else trained
        for group in network.parameter_groups()
    }


def make_optimizer(network: Network, settings: Steps, *, fused: bool | None) -> torch.optim.Optimizer:
    """Each group's `peak` is the rate that the schedule scales."""
    name, output = settings.optimizer, set(network.output_layer.parameters())
    peaks = peak_rates(network, settings)
    alike: dict[tuple[float, float, bool], list[nn.Parameter]] = defaultdict(list)
    groups = network.parameter_groups()
    for position, group in enumerate(groups, 1):
        matches = [key for key in settings.layer_rates if is_within(group.name, key)]
        own = settings.layer_rates[max(matches, key=len)] if matches else group.learning_rate
        decay = 1 if group.is_new else settings.layer_decay ** (1 - position / len(groups))
        rate = peaks[group.name] * decay if own is None else own
        for parameter in group.parameters:
            # Biases and the scales of norms are not decayed.
            l2 = 0.0 if parameter.dim() < 2 else settings.weight_decay if group.l2 is None else group.l2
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


def rate_factor(settings: Steps, epoch: int, progress: float) -> float:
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
