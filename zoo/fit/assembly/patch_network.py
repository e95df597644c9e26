"""The frozen network that gives an anomaly model its patches."""

from typing import Any

from torch import nn

from zoo.data.pictures.geometry import shaped
from zoo.data.remote.models import named_model
from zoo.errors import UsageError
from zoo.fit.assembly.networks import OWN_NETWORK, check_size_is_own, load_backbone, with_defaults
from zoo.fit.assembly.saved_network import load
from zoo.graph.builder import GraphBuilder
from zoo.graph.network import Network
from zoo.graph.specs.edits import ReadPatches
from zoo.options import Choice
from zoo.preparation.prepare import Data
from zoo.protocols import Backbone
from zoo.recipe.settings import Recipe

_SIDES = (224, 448)
"""Pictures keep their shape, and their number of pixels as far as that lies between these squares'."""
_STEPS = (14, 32)
"""Sides are multiples of the first that the backbone takes."""


def patch_network(recipe: Recipe, data: Data, own: nn.Module | None) -> tuple[Network, dict[str, Any]]:
    """The network, and the settings that build it again."""
    idle = [key for key in ("head", "freeze", "depths") if getattr(recipe, key)]
    if idle or recipe.training.asks_for_steps:
        raise UsageError(
            f"Anomaly detection trains no weights, so it takes no `{[*idle, 'training'][0]}` settings."
        )
    choice = recipe.backbone or Choice(name=data.input.default_backbone)
    if own is not None:
        size = recipe.size or shaped(data.survey.typical_size, _SIDES, _STEPS[1])
        builder = GraphBuilder(own, None if isinstance(own, Network) else data.input.network_shape(size))
        choice = Choice(name=OWN_NETWORK)
    elif folder := named_model(choice.name):
        check_size_is_own(trained := load(folder.path), recipe, str(folder.path))
        builder, own = GraphBuilder(trained), trained
    else:
        builder = GraphBuilder(source := _backbone(choice, recipe, data))
        choice = with_defaults("backbones", choice, source.choice)
    earlier = (*(own.edits if isinstance(own, Network) else ()), *recipe.edits)
    edits = (
        *recipe.edits,
        *([] if any(isinstance(edit, ReadPatches) for edit in earlier) else [ReadPatches(op="read_patches")]),
    )
    network = builder.apply(edits).set_feature_extractor("patches").build().cpu()
    return network, {"backbone": choice, "head": None, "edits": edits}


def _backbone(choice: Choice, recipe: Recipe, data: Data) -> Backbone:
    if recipe.size:
        return load_backbone(choice, data.input.network_shape(recipe.size))
    steps = _STEPS if choice.name == data.input.default_backbone else _STEPS[::-1]
    try:
        return load_backbone(
            choice, data.input.network_shape(shaped(data.survey.typical_size, _SIDES, steps[0]))
        )
    except UsageError:
        return load_backbone(
            choice, data.input.network_shape(shaped(data.survey.typical_size, _SIDES, steps[1]))
        )
