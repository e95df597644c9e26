"""A run that starts from a trained model must not be measured on what that model has learnt."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from zoo.data.remote.models import named_model
from zoo.graph.network import Network
from zoo.preparation.lineage import past_of_start
from zoo.preparation.prepare import Data
from zoo.progress import notice, status
from zoo.recipe.files import updated
from zoo.recipe.settings import Recipe
from zoo.tasks.evaluation import Evaluation
from zoo.text import counted


def with_past(recipe: Recipe, data: Data, network: nn.Module | None) -> tuple[Recipe, Data]:
    """If only a solved head has seen these samples, it is solved again without those that are held out."""
    if recipe.backbone and (base := named_model(recipe.backbone.name)):
        return recipe, replace(data, past=past_of_start(base.path, recipe, data, with_head=False))
    if not (isinstance(network, Network) and network.backbone and network.backbone.origin):
        return recipe, data
    folder, head = network.backbone.origin
    drops_head = recipe.head or data.interpreter.name == "anomaly"
    kept = [] if drops_head else [own for own in network.parameters() if torch.equal(own.cpu(), head)]
    past = past_of_start(folder, recipe, data, with_head=bool(kept))
    is_last = any(own.requires_grad and own in set(kept) for own in network.output_layer.parameters())
    if is_last and past.seen and not (beneath := past_of_start(folder, recipe, data, with_head=False)).seen:
        status("The earlier model's head has learnt from these samples, so it is solved again.")
        return updated(recipe, {"head": "linear", "training.zero_head": False}), replace(data, past=beneath)
    return recipe, replace(data, past=past)


def without_past(evaluation: Evaluation[Any], data: Data) -> Evaluation[Any]:
    """As in `zoo evaluate`, samples that were seen are scored only if there is no other, and are marked so."""
    new = [answer for answer in evaluation.answers if answer.sample not in data.past.seen]
    if not (known := len(evaluation.answers) - len(new)):
        return evaluation
    if not new:
        return replace(evaluation, seen=True)
    notice(f"The figures leave out {counted(known, 'sample')} that the earlier model had learnt from.")
    return replace(evaluation, answers=new)
