"""Every torchvision classifier, as `torchvision/NAME`."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import nn
from torchvision import models
from torchvision.models.vision_transformer import interpolate_embeddings

from zoo import private_api
from zoo.errors import UsageError
from zoo.protocols import Backbone, BackboneRequest, BackboneSpec
from zoo_plugins.backbones import TORCHVISION, classifiers, facts, sizes
from zoo_plugins.backbones.loading import downloads, weights
from zoo_plugins.backbones.loading.checkpoints import State
from zoo_plugins.backbones.options import TorchvisionOptions

INCEPTIONS = ("googlenet", "inception_v3")


def members() -> Iterator[BackboneSpec]:
    return map(spec, models.list_models(models))


def find(name: str) -> BackboneSpec | None:
    architecture = name.removeprefix(TORCHVISION)
    return spec(architecture) if architecture in models.list_models(models) else None


def published_as(file_name: str) -> Iterator[tuple[str, str]]:
    """The architecture and tag of the weights that torchvision publishes under this file name."""
    for architecture in models.list_models(models):
        for published in models.get_model_weights(architecture):
            if published.url.endswith(f"/{file_name}"):
                yield architecture, published.name


def spec(architecture: str) -> BackboneSpec:
    published = _published(architecture, "DEFAULT")
    return BackboneSpec(
        TORCHVISION + architecture,
        partial(build, architecture),
        published.transforms().crop_size[0],
        _licence(published),
        options=TorchvisionOptions,
    )


def _published(architecture: str, tag: str) -> Any:
    # VGG16's IMAGENET1K_FEATURES leaves the dense layers without valid weights.
    tags = {
        t: w for t, w in models.get_model_weights(architecture).__members__.items() if "FEATURES" not in t
    }
    if tag.upper() not in tags:
        raise UsageError(f"{TORCHVISION}{architecture} has no tag {tag!r}. Use one of {', '.join(tags)}.")
    return tags[tag.upper()]


def _licence(published: Any) -> str:
    return facts.on_imagenet("cc-by-nc-4.0" if "SWAG" in published.name else "bsd-3-clause")


def build(architecture: str, options: TorchvisionOptions, request: BackboneRequest) -> Backbone:
    name = TORCHVISION + architecture
    published = _published(architecture, options.tag)
    preset = published.transforms()
    own = (preset.crop_size[0],) * 2
    size = sizes.picture_size(name, request, own)

    checksum = published.url.rpartition("-")[2].removesuffix(".pth")
    path = weights.requested(options, request, partial(downloads.from_url, published.url, checksum))
    classes = len(published.meta["categories"]) if options.classes is None else options.classes

    def blank(size: sizes.Size) -> nn.Module:
        return models.get_model(architecture, **_arguments(architecture, size))

    state = _current_layout(weights.read(path, options, partial(blank, own), _classifiers)) if path else None
    head: str | None = None

    def create(size: sizes.Size) -> nn.Module:
        nonlocal head
        model = blank(size)
        (last,) = _classifiers(model)
        width = len(state.get(f"{last}.weight", ())) if state else classes
        _resize(model, last, width)
        head = last if width else None
        if state:
            fitted = dict(state)
            if isinstance(model, models.VisionTransformer):
                fitted = interpolate_embeddings(model.image_size, model.patch_size, fitted)
            model.load_state_dict(private_api.with_version_of(model, fitted))
        return model

    with weights.fitting(path, name):
        model = sizes.build_at(name, size, own, weights.quickly(create) if state else create)
    # The Inceptions' `transform_input` only turns ImageNet's normalisation into this one.
    mean, std = ((0.5,) * 3,) * 2 if architecture in INCEPTIONS else (preset.mean, preset.std)
    return Backbone(
        module=model,
        input_shape=(3, *size),
        classifier=head,
        mean=tuple(mean),
        std=tuple(std),
        pretrained=options.weights != facts.RANDOM,
        licence=weights.licence(options, _licence(published)),
        fine_tune_rate=facts.fine_tune_rate(name, batch_norm=classifiers.has_batch_norm(model)),
        layer_decay=facts.layer_decay(batch_norm=classifiers.has_batch_norm(model)),
        choice=weights.portable(
            name,
            options,
            tag=published.name,
            classes=len(model.get_parameter(f"{head}.weight")) if head else 0,
        ),
    )


def _arguments(architecture: str, size: sizes.Size) -> dict[str, Any]:
    if architecture in INCEPTIONS:
        return {"aux_logits": False, "transform_input": False, "init_weights": False}
    if architecture.startswith("vit_"):
        return {"image_size": size[0]}
    return {"input_size": size} if architecture.startswith("maxvit_") else {}


def _classifiers(model: nn.Module) -> list[str]:
    return [path for path, layer in model.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1:]


def _resize(model: nn.Module, path: str, classes: int) -> None:
    """Make room for a classifier of another width, or take it out for a width of 0."""
    old = model.get_submodule(path)
    if not classes:
        model.set_submodule(path, nn.Identity())
    elif classes == len(old.get_parameter("weight")):
        return
    elif isinstance(old, nn.Linear):
        model.set_submodule(path, nn.Linear(old.in_features, classes, bias=old.bias is not None))
    elif isinstance(old, nn.Conv2d):
        model.set_submodule(path, nn.Conv2d(old.in_channels, classes, 1))


def _current_layout(state: State) -> State:
    """Drop the auxiliary classifiers, and mend the old spelling (`norm.1`) in DenseNet's published files."""
    return {
        re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])", r"\1\2", key): tensor
        for key, tensor in state.items()
        if not key.startswith(("AuxLogits.", "aux1.", "aux2."))
    }
