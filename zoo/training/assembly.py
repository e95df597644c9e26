"""Builds the untrained classifier that a recipe describes."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from zoo.data.survey import Survey
from zoo.deploy.contract import MODEL_FILE
from zoo.errors import UsageError, did_you_mean
from zoo.files import MANIFEST_FILE
from zoo.graph.blueprint import blueprint
from zoo.graph.builder import GraphBuilder
from zoo.graph.configuration import FineTuneConfiguration
from zoo.graph.edits import Configure
from zoo.graph.layers import Head
from zoo.graph.network import Network
from zoo.graph.structure import has_foreign_modules
from zoo.options import Choice
from zoo.progress import status
from zoo.protocols import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneRequest
from zoo.registry import registry
from zoo.text import some
from zoo.training.classifier import Classifier, Scorer
from zoo.training.preprocessing import Preprocessing
from zoo.training.recipe import Recipe

DEFAULT_BACKBONE, TABLE_BACKBONE, DEFAULT_HEAD = "dinov2-small", "identity", "linear"
OWN_NETWORK = "own network"
"""Stands for the backbone of a network that no recipe can build."""
_USUAL_SIDE = 224


def assemble(recipe: Recipe, survey: Survey, given: nn.Module | None = None) -> tuple[Classifier, Recipe]:
    """Also returns the recipe with its open choices filled in, so that it repeats the run."""
    classes, columns = survey.dataset.classes, survey.dataset.columns
    for label in recipe.min_recall:
        if label not in classes:
            raise UsageError(
                f"--min-recall names {label!r}, which is not a class.{did_you_mean(label, classes)}"
            )
    if given is None and (folder := model_folder(recipe.backbone)):
        network = _restarted(folder, recipe, len(classes))
    elif given is None:
        recipe = recipe.model_copy(update={"backbone": backbone_choice(recipe, table=bool(columns))})
        backbone = load_backbone(recipe, columns=len(columns))
        network = build_network(recipe, backbone, len(classes))
    else:
        network = _adopted(given, recipe, len(classes), len(columns))
    _check_fit(network, classes, columns)

    facts = facts_of(network)
    preprocessing = Preprocessing(recipe.preprocess, facts, survey.decoding)
    preprocessing.channels_last = _takes_channels_last(network)
    if network.backbone is None and not (columns or recipe.preprocess):
        status("The network is given ImageNet's normalisation. `preprocess` names another.")
    inherited = {key: value for key, value in network.configuration if getattr(recipe.training, key) is None}
    training = recipe.training.model_copy(update=inherited)
    geometry = preprocessing.geometry
    settled = {
        "task": "classification",
        "reader": dict(survey.dataset.reader),
        "training": training,
        "preprocess": preprocessing.choices,
        "size": geometry and (geometry.width, geometry.height),
    }
    name = facts.choice.name if facts.choice else OWN_NETWORK
    if given is not None:
        repeatable = facts.choice and not facts.preprocess_state and not blueprint(network)["own_modules"]
        source = facts.choice if repeatable else Choice(name=OWN_NETWORK)
        settled |= {
            "backbone": source,
            "edits": network.edits if repeatable else (),
            "head": None,
            "freeze": (),
        }
    classifier = Classifier(
        tuple(classes),
        tuple(columns),
        preprocessing,
        network,
        name,
        facts.licence,
        survey.dataset.decimal_marks,
    )
    return classifier, recipe.model_copy(update=settled)


def backbone_choice(recipe: Recipe, *, table: bool = False) -> Choice:
    return recipe.backbone or Choice(name=TABLE_BACKBONE if table else DEFAULT_BACKBONE)


def load_backbone(recipe: Recipe, *, columns: int = 0, weights: bool = True) -> Backbone:
    if recipe.backbone and recipe.backbone.name == OWN_NETWORK:
        raise UsageError("This run trained a network that was built in Python. Pass it again, as `network=`.")
    shape = (columns,) if columns else recipe.size and (3, recipe.size[1], recipe.size[0])
    return registry().backbone(backbone_choice(recipe, table=bool(columns)), BackboneRequest(shape, weights))


def build_network(
    recipe: Recipe, source: Backbone | Network, classes: int, *, as_backbone: bool = False
) -> Network:
    """The recipe's edits, then its head unless they made one, then its freezing."""
    builder = GraphBuilder(source).fine_tune_configuration(_surgery_settings(recipe))
    needs_head = recipe.head is not None or isinstance(source, Backbone) or as_backbone
    if recipe.edits:
        builder.apply(recipe.edits, classes)
        needs_head = recipe.head is not None or (needs_head and not _has_new_head(builder.build(), classes))
    if needs_head:
        builder.replace_head(Head(recipe.head or DEFAULT_HEAD, classes))
    if recipe.freeze:
        builder.unfreeze()
        if recipe.freeze != ("none",):
            builder.set_feature_extractor(*recipe.freeze)
    elif not recipe.edits and (source.pretrained if isinstance(source, Backbone) else as_backbone):
        builder.freeze_features()
    return builder.build()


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


def _surgery_settings(recipe: Recipe) -> FineTuneConfiguration:
    return FineTuneConfiguration(
        **recipe.training.model_dump(include={"activation", "init", "dropout", "seed"})
    )


def _has_new_head(network: Network, classes: int) -> bool:
    head = set(network.output_layer.parameters())
    is_new = any(
        group.is_new and not head.isdisjoint(group.parameters) for group in network.parameter_groups()
    )
    return is_new and network.output_shapes[0] == (classes,)


def model_folder(backbone: Choice | None) -> Path | None:
    """The model folder that a backbone's name is the path of, or whose ONNX file it names."""
    path = Path(backbone.name if backbone else "").expanduser()
    folder = path.parent if path.name == MODEL_FILE else path
    return folder if backbone and (folder / MANIFEST_FILE).is_file() else None


def _restarted(folder: Path, recipe: Recipe, classes: int) -> Network:
    """A trained model as a backbone: frozen, under a new head."""
    from zoo.training.folder import load  # it imports this module

    trained = load(folder)
    if recipe.size and trained.input_shapes[0][1:] != recipe.size[::-1]:
        raise UsageError(f"{folder} was built for {trained.input_shapes[0]}. Leave `size` out.")
    return build_network(recipe, trained, classes, as_backbone=True)


def _adopted(network: nn.Module, recipe: Recipe, classes: int, columns: int) -> Network:
    """A copy to train, so that the caller's network stays as it is."""
    if not isinstance(network, nn.Module):
        raise UsageError("`network` must be a PyTorch module. Give a backbone's name or path as `backbone`.")
    if not isinstance(network, Network):
        width, height = recipe.size or (_USUAL_SIDE, _USUAL_SIDE)
        network = GraphBuilder(network, input_shape=(columns,) if columns else (3, height, width)).build()
        if network.output_shapes[0] != (classes,) and not (recipe.head or recipe.edits):
            recipe = recipe.model_copy(update={"head": Choice(name=DEFAULT_HEAD)})
    if recipe.backbone and recipe.backbone.name != OWN_NETWORK:
        raise UsageError("Give `network` or `backbone`, not both.")
    if recipe.size and network.input_shapes[0][1:] != recipe.size[::-1]:
        raise UsageError(f"The network was built for {network.input_shapes[0]}. Leave `size` out.")
    if recipe.edits or recipe.head or recipe.freeze or _surgery_settings(recipe) != FineTuneConfiguration():
        return build_network(recipe, network, classes).cpu()
    return copy.deepcopy(network).cpu()


def _check_fit(network: Network, classes: Sequence[str], columns: Sequence[str]) -> None:
    shapes = network.input_shapes
    if len(shapes) != 1 or (shapes[0] != (len(columns),) if columns else len(shapes[0]) != 3):
        data = f"rows of {len(columns)} numbers" if columns else "pictures"
        raise UsageError(f"The network takes {', '.join(map(str, shapes))}, and the data is {data}.")
    if len(network.outputs) > 1:
        raise UsageError(
            f"The network has {len(network.outputs)} outputs, {some(network.outputs)}, and only one can be trained and "
            f"exported. Keep that one, as in `set_outputs({network.outputs[0]!r})`."
        )
    if network.output_shapes[0] != (len(classes),):
        raise UsageError(
            f"The network's output {network.outputs[0]!r} has shape {network.output_shapes[0]}, and the data has "
            f'{len(classes)} classes. Give it a head of that width, as with `--head linear` or head="linear".'
        )
    if network.backbone is None and _gives_probabilities(network):
        raise UsageError(
            "The network ends in a softmax, and training needs logits. Take it off with `remove_vertex`, or use "
            "`replace_head`. The exported file gets its own."
        )
    if not network.parameter_groups():
        raise UsageError(
            "The whole network is frozen, so there is nothing to train. Freeze an earlier vertex."
        )


@torch.no_grad()
def _gives_probabilities(network: Network) -> bool:
    logits, _ = Scorer(network, network.output_layer).eval()(torch.randn(2, *network.input_shapes[0]))
    return bool((logits >= 0).all()) and torch.allclose(logits.sum(1), torch.ones(2))


@torch.no_grad()
def _takes_channels_last(network: Network) -> bool:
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
