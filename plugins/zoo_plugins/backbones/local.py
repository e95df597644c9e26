"""Backbones that are named by a path: timm's hub layout, or a bare weights file."""

import dataclasses
from pathlib import Path
from typing import Any

from zoo.errors import UsageError
from zoo.protocols import Backbone, BackboneRequest, BackboneSpec
from zoo_plugins.backbones.facts import KERAS_SUFFIXES, WEIGHT_SUFFIXES


def find(name: str) -> BackboneSpec | None:
    path = Path(name).expanduser()
    if not path.exists():
        if path.name.lower().endswith(WEIGHT_SUFFIXES + KERAS_SUFFIXES):
            raise UsageError(f"The backbone {name} does not exist. Check the path.")
        return None
    from zoo_plugins.backbones import timm_models, torchvision_models
    from zoo_plugins.backbones.loading import weights

    folder = path if path.is_dir() else path.parent
    if where := timm_models.config_file(path):
        config = timm_models.HubConfig.from_json(where.read_bytes(), str(where))
        if not (spec := timm_models.find(config.architecture)):
            raise UsageError(f"{where}: timm has no {config.architecture!r}. A newer timm may have it.")
        spec = timm_models.find(f"{config.architecture}.{config.pretrained_cfg.tag}") or spec
        return _with_options(spec, weights=str(path), config=config.model_dump_json(exclude_defaults=True))
    if timm_models.find(name):
        return None  # a folder that happens to have a backbone's name, such as a run's output
    file = weights.weights_file(path)
    for architecture, tag in torchvision_models.published_as(file.name):
        return _with_options(torchvision_models.spec(architecture), weights=str(file), tag=tag)
    if spec := _named_by(Path(file.name.removesuffix(".tar")).stem) or _named_by(folder.resolve().name):
        return _with_options(spec, weights=str(file))
    raise UsageError(
        f"Can't tell which architecture {name} belongs to. Name the backbone and give the path as its "
        "`weights` option, or name the file after it, as in resnet18.tv_in1k.safetensors."
    )


def _named_by(stem: str) -> BackboneSpec | None:
    """The backbone of a file's name: a short name or a timm name."""
    from zoo_plugins.backbones import pretrained, timm_models

    short = next((spec for spec in pretrained() if spec.name == stem), None)
    return short or timm_models.find(stem)


def _with_options(spec: BackboneSpec, **settings: Any) -> BackboneSpec:
    """`spec` with what the path told. The user's own options win."""

    def build(options: Any, request: BackboneRequest) -> Backbone:
        unset = {key: value for key, value in settings.items() if key not in options.model_fields_set}
        return spec.factory(options.model_copy(update=unset), request)

    return dataclasses.replace(spec, factory=build)
