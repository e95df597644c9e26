"""Builds the untrained network that a recipe describes."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import nn

from zoo.errors import UsageError
from zoo.graph.backbones import build_backbone
from zoo.graph.builder import GraphBuilder
from zoo.graph.network import Network
from zoo.graph.specs.configuration import FineTuneConfiguration
from zoo.graph.specs.edits import Configure
from zoo.graph.specs.layers import Head
from zoo.graph.structure import has_foreign_modules
from zoo.inputs.protocol import Input
from zoo.options import Choice
from zoo.preparation.prepare import Data
from zoo.protocols import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneRequest
from zoo.recipe.files import updated
from zoo.recipe.settings import Recipe
from zoo.registry import registry
from zoo.text import some

OWN_NETWORK = "own network"
"""Stands for the backbone of a network that no recipe can build."""
_USUAL_SIZE = (224, 224)


class DefaultHead(NamedTuple):
    """The head to add where a network needs one and the recipe names none."""

    name: str
    width: int
    widths: Mapping[str, int] = {}
    """Of the outputs that have columns of their own."""


def load_backbone(choice: Choice, shape: tuple[int, ...] | None, *, weights: bool = True) -> Backbone:
    if choice.name == OWN_NETWORK:
        raise UsageError("This run trained a network that was built in Python. Pass it again, as `network=`.")
    return build_backbone(choice, BackboneRequest(shape, weights))


def edited(
    recipe: Recipe, source: Backbone | Network, head: DefaultHead, *, as_backbone: bool = False
) -> tuple[Network, Choice | None]:
    """Apply the recipe's edits and depths, its head unless they made one, and its freezing. Also returns that head.

    A backbone always needs a head, and is frozen if it is pretrained.
    """
    builder = GraphBuilder(source).fine_tune_configuration(_edit_settings(recipe))
    needs_head = isinstance(source, Backbone) or as_backbone
    if recipe.edits:
        for edit in recipe.edits:
            builder.apply([edit], head.widths.get(getattr(edit, "name", ""), head.width))
        needs_head = needs_head and not recipe.head and not _has_new_head(builder.build(), head.width)
    if recipe.depths:
        builder.read_at_depths(count=recipe.depths)
        needs_head = True
    if choice := recipe.head or (Choice(name=head.name) if needs_head else None):
        builder.replace_head(Head(choice := with_defaults("heads", choice), head.width))
    if recipe.freeze:
        builder.unfreeze()
        if recipe.freeze != ("none",):
            builder.set_feature_extractor(*recipe.freeze)
    elif not recipe.edits and (source.pretrained if isinstance(source, Backbone) else as_backbone):
        builder.freeze_features()
    return builder.build(), choice


def adopted(module: nn.Module, recipe: Recipe, model_input: Input, head: DefaultHead) -> Network:
    """The caller's own network, with what the recipe adds to it."""
    if not isinstance(module, nn.Module):
        raise UsageError("`network` must be a PyTorch module. Give a backbone's name or path as `backbone`.")
    if recipe.backbone and recipe.backbone.name != OWN_NETWORK:
        raise UsageError("Give `network` or `backbone`, not both.")
    if isinstance(module, Network):
        network = module
    else:
        network = GraphBuilder(
            module, input_shape=model_input.network_shape(recipe.size or _USUAL_SIZE)
        ).build()
        if network.output_shapes[0] != (head.width,) and not (recipe.head or recipe.edits):
            recipe = updated(recipe, {"head": head.name})
    check_size_is_own(network, recipe, "The network")
    changes = recipe.edits or recipe.depths or recipe.head or recipe.freeze
    if changes or _edit_settings(recipe) != FineTuneConfiguration():
        return edited(recipe, network, head)[0].cpu()
    return copy.deepcopy(network).cpu()


def check_size_is_own(network: Network, recipe: Recipe, name: str) -> None:
    if recipe.size and network.input_shapes[0][1:] != recipe.size[::-1]:
        raise UsageError(f"{name} was built for {network.input_shapes[0]}. Leave `size` out.")


def check_trainable(network: Network, data: Data) -> None:
    if list(network.inputs[1:]) != list(data.extra_inputs):
        raise UsageError(
            f"The network takes {', '.join(map(str, network.input_shapes))}, and the data is one input."
        )
    if network.outputs[1:] and list(network.outputs) != list(data.interpreter.columns):
        raise UsageError(
            f"The network has {len(network.outputs)} outputs, {some(network.outputs)}, and the data has no columns "
            f"for them. Name them with `set_outputs`, or keep one, as in `set_outputs({network.outputs[0]!r})`."
        )
    if not network.parameter_groups():
        raise UsageError(
            "The whole network is frozen, so there is nothing to train. Freeze an earlier vertex."
        )


def facts_of(network: Network) -> Backbone:
    """A module of the caller's own is taken to expect ImageNet's normalisation, as torchvision's do.

    It counts as pretrained if it was worth editing, or if its batch-norm has seen data.
    """
    means = (buffer for name, buffer in network.named_buffers() if name.endswith("running_mean"))
    facts = network.backbone or Backbone(
        module=nn.Identity(),
        input_shape=(),
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
        pretrained=any(not isinstance(edit, Configure) for edit in network.edits)
        or any(map(torch.any, means)),
    )
    return replace(facts, input_shape=network.input_shapes[0])


def batch_norms(network: nn.Module) -> list[nn.Module]:
    """Those that are not frozen."""
    norms = (part for part in network.modules() if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d))
    return [norm for norm in norms if any(weight.requires_grad for weight in norm.parameters())]


@torch.no_grad()
def takes_channels_last(network: Network) -> bool:
    for part in network.modules():
        # oneDNN corrupts memory in the backward pass of such a layer, which begins RepVGG and MobileOne.
        narrow = isinstance(part, nn.Conv2d) and part.in_channels < 16 and part.weight.requires_grad
        if narrow and part.kernel_size == (1, 1) and part.stride != (1, 1):
            return False
    # Other people's modules may call `view` on a feature map, which this layout does not allow.
    shape = network.input_shapes[0]
    if len(shape) == 3 and has_foreign_modules(network):
        try:
            network.eval()(torch.zeros(2, *shape).contiguous(memory_format=torch.channels_last))
        except RuntimeError:
            return False
    return True


def _edit_settings(recipe: Recipe) -> FineTuneConfiguration:
    return FineTuneConfiguration(
        **recipe.training.model_dump(include={"activation", "init", "dropout", "seed"})
    )


def _has_new_head(network: Network, width: int) -> bool:
    head = set(network.output_layer.parameters())
    is_new = any(
        group.is_new and not head.isdisjoint(group.parameters) for group in network.parameter_groups()
    )
    return len(network.outputs) > 1 or (is_new and network.output_shapes[0] == (width,))


def with_defaults(kind: str, choice: Choice, built: Choice | None = None) -> Choice:
    """A plugin's choice with every option spelt out. `built` has the values that a backbone took from its files."""
    options = (
        registry()
        .resolve(kind, choice)[1]
        .model_dump(mode="json", exclude_none=True, fallback=lambda _: None)
    )
    taken = {key: value for key, value in (built.options if built else {}).items() if key in options}
    plain = {key: value for key, value in (options | taken).items() if value is not None}
    return Choice(name=choice.name, **plain | choice.options)
