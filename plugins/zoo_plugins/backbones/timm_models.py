"""Every timm classifier, by name."""

import dataclasses
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from pydantic import ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt
from timm.models import PretrainedCfg
from torch import Tensor, nn

from zoo.errors import UsageError
from zoo.graph import limits
from zoo.options import Options
from zoo.progress import notice
from zoo.protocols import Backbone, BackboneRequest, BackboneSpec
from zoo.text import some
from zoo_plugins.backbones import classifiers, facts, sizes
from zoo_plugins.backbones.loading import downloads, weights
from zoo_plugins.backbones.loading.checkpoints import State
from zoo_plugins.backbones.options import Dinov2Options, TimmOptions


class _WeightsFacts(Options):
    model_config = ConfigDict(extra="ignore")

    tag: str | None = None
    input_size: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    license: str | None = None


class HubConfig(Options):
    """What matters in the `config.json` of timm's hub layout. Its addresses and paths are left behind."""

    model_config = ConfigDict(extra="ignore", protected_namespaces=())

    architecture: str
    num_classes: NonNegativeInt | None = None
    global_pool: str | None = None
    model_args: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    pretrained_cfg: _WeightsFacts = _WeightsFacts()

    @classmethod
    def from_json(cls, text: str | bytes, where: str) -> "HubConfig":
        try:
            return cls.parse(json.loads(text), f"{where} is not a timm configuration")
        except ValueError as error:
            raise UsageError(f"{where} is not JSON: {error}") from None


class TokenPool(nn.Module):
    """A vision transformer's features, from its tokens."""

    is_vertex = True

    def __init__(self, pooling: str, first_patch: int) -> None:
        super().__init__()
        self.pooling, self.first_patch = pooling, first_patch

    def forward(self, tokens: Tensor) -> Tensor:
        if self.pooling == "class":
            return tokens[:, 0]
        mean = tokens[:, self.first_patch :].mean(dim=1)
        return mean if self.pooling == "mean" else torch.cat([tokens[:, 0], mean], dim=1)


def members() -> Iterator[BackboneSpec]:
    return (_spec(name, timm.get_pretrained_cfg(name)) for name in timm.list_pretrained())


def find(name: str) -> BackboneSpec | None:
    name = timm.models.get_deprecated_models().get(name, name)
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture) or (
        tag and name not in timm.models.get_arch_pretrained_cfgs(architecture)
    ):
        return None
    cfg = timm.get_pretrained_cfg(name) or PretrainedCfg()
    # The default tag changes between releases of timm, and the normalisation with it.
    return _spec(f"{architecture}.{cfg.tag}" if cfg.tag else architecture, cfg, has_tag=bool(tag))


def _spec(name: str, cfg: PretrainedCfg, *, has_tag: bool = True) -> BackboneSpec:
    options = Dinov2Options if _is_dinov2(name) else TimmOptions
    return BackboneSpec(
        name, partial(build, name, has_tag=has_tag), _own_size(name, cfg)[1], _licence(cfg), options=options
    )


def _is_dinov2(name: str) -> bool:
    return re.match(r"vit_\w+_dinov2\b", name) is not None


def _own_size(name: str, cfg: PretrainedCfg) -> sizes.Size:
    _, height, width = cfg.input_size
    return (facts.dinov2_size(name),) * 2 if _is_dinov2(name) and height == 518 else (height, width)


def _licence(cfg: PretrainedCfg) -> str:
    licence: str = cfg.license or "unknown"
    return facts.on_imagenet(licence) if re.search(r"in\d+k|mae$|^dino$", cfg.tag or "") else licence


def _download(name: str, cfg: PretrainedCfg) -> Path:
    if cfg.hf_hub_id:
        return downloads.from_hub(cfg.hf_hub_id, cfg.hf_hub_filename)
    if cfg.url:
        return downloads.from_url(cfg.url)
    raise UsageError(f'timm publishes no weights for {name}. Set `weights` to a file, or to "none".')


def build(name: str, options: TimmOptions, request: BackboneRequest, *, has_tag: bool = True) -> Backbone:
    """`has_tag` is whether the user chose the tag, and with it the normalisation."""
    is_local = request.weights and options.weights not in (None, facts.RANDOM, facts.SAVED)
    if is_local and options.config is None:
        options = options.model_copy(
            update={"config": _config_beside(name, Path(str(options.weights)).expanduser())}
        )
    config = HubConfig.from_json(options.config, "config") if options.config else HubConfig(architecture=name)
    cfg = timm.get_pretrained_cfg(name) or PretrainedCfg()
    cfg = dataclasses.replace(cfg, **config.pretrained_cfg.model_dump(exclude_none=True))
    own = _own_size(name, cfg)
    size = sizes.picture_size(name, request, own)
    path = weights.requested(options, request, partial(_download, name, cfg))
    if is_local and not has_tag and config.pretrained_cfg.mean is None:
        _check_tags_agree(name)

    def blank(size: sizes.Size) -> nn.Module:
        create = partial(_create, name, cfg, config, size, {})
        # A published architecture may be of any size. One that a file has changed is held to the limit.
        return limits.built_within_limit(name, create) if config.model_args else create()

    heads = [cfg.classifier] if isinstance(cfg.classifier, str) else list(cfg.classifier or ())
    state = weights.read(path, options, partial(blank, own), lambda _: heads) if path else None
    if state and is_local:
        cfg = dataclasses.replace(cfg, num_classes=_classes_in(state, heads, cfg), label_offset=None)
    elif (
        not state
        and (classes := config.num_classes if options.classes is None else options.classes) is not None
    ):
        cfg = dataclasses.replace(cfg, num_classes=classes)
    strays: list[str] = []

    def loaded(size: sizes.Size) -> nn.Module:
        if is_local:
            with weights.in_full(strays):
                return _create(name, cfg, config, size, {"state_dict": state})
        # timm slowly copies a state_dict that it is handed. But it gets no file that it might unpickle.
        is_safe = path and path.suffix == ".safetensors"
        return _create(name, cfg, config, size, {"file": str(path)} if is_safe else {"state_dict": state})

    # Resampling weights for another size makes timm set off warnings that are nothing to a user.
    with weights.fitting(path, name), warnings.catch_warnings(action="ignore"):
        model = sizes.build_at(name, size, own, weights.quickly(loaded) if state else blank)
    if strays:
        notice(f"{name} has no place for these parts of its weights, which were left out: {some(strays)}.")
    classifier = _single_classifier(model, heads, size)
    if isinstance(options, Dinov2Options) and classifier is None:
        _pool_tokens(model, options.pooling)
    return Backbone(
        module=model.eval(),
        input_shape=(3, *size),
        classifier=classifier,
        mean=tuple(cfg.mean),
        std=tuple(cfg.std),
        pretrained=options.weights != facts.RANDOM,
        licence=weights.licence(options, _licence(cfg)),
        fine_tune_rate=facts.fine_tune_rate(name, batch_norm=classifiers.has_batch_norm(model)),
        layer_decay=facts.layer_decay(batch_norm=classifiers.has_batch_norm(model)),
        choice=weights.portable(name, options, classes=cfg.num_classes),
    )


def _create(
    name: str, cfg: PretrainedCfg, config: HubConfig, size: sizes.Size, source: dict[str, Any]
) -> nn.Module:
    """`source` tells timm where the weights are. They stay random if it is empty."""
    arguments = {"global_pool": config.global_pool, **config.model_args, "num_classes": cfg.num_classes}
    if cfg.fixed_input_size:
        arguments["img_size"] = size
    # timm's own loader resamples position embeddings to the size, and knows each family's older layouts.
    model = timm.create_model(
        name,
        pretrained=bool(source),
        pretrained_cfg=dataclasses.replace(cfg, source=None, custom_load=False, **source),
        pretrained_cfg_overlay=None,
        checkpoint_path=None,
        **arguments,
    )
    for key in source:  # The model would keep a second copy of its weights, or a path of this machine.
        model.pretrained_cfg.pop(key, None)
    return model


def _config_beside(name: str, path: Path) -> str | None:
    """The `config.json` that goes with weights in timm's hub layout, if it is this architecture's."""
    if file := config_file(path):
        with suppress(UsageError):
            config = HubConfig.from_json(file.read_bytes(), str(file))
            if config.architecture == name.partition(".")[0]:
                return config.model_dump_json(exclude_defaults=True)
    return None


def config_file(path: Path) -> Path | None:
    """The `config.json` of a folder in timm's hub layout, given the folder or its weights."""
    file = (path if path.is_dir() else path.parent) / "config.json"
    return file if file.is_file() and (path.is_dir() or path.stem in ("model", "pytorch_model")) else None


def _check_tags_agree(name: str) -> None:
    """A weights file doesn't tell its normalisation, so the tag must, wherever there is a choice."""
    architecture = name.partition(".")[0]
    tags: dict[tuple[Any, ...], str] = {}
    for tagged, cfg in timm.models.get_arch_pretrained_cfgs(architecture).items():
        tags.setdefault((*cfg.mean, *cfg.std), tagged)
    if len(tags) > 1:
        choices = " or ".join(
            f"{tagged} (mean {values[0]:.3g}, std {values[3]:.3g})" for values, tagged in tags.items()
        )
        raise UsageError(
            f"The published weights of {architecture} differ in how pictures are normalised, and a file doesn't "
            f"record that. Name the backbone with the tag that yours began from, such as {choices}."
        )


def _classes_in(state: State, heads: list[str], cfg: PretrainedCfg) -> int:
    """The width of the classifier that a user's weights were saved with; 0 if they have none."""
    if heads and (weight := state.get(f"{heads[0]}.weight")) is not None:
        return len(weight)
    # The original authors' files call the classifier by other names, which timm translates.
    return cfg.num_classes if any(tensor.shape == (cfg.num_classes,) for tensor in state.values()) else 0


def _single_classifier(model: Any, heads: list[str], size: sizes.Size) -> str | None:
    if "aux_head" in heads:
        model.aux_head = None
    layers = dict(model.named_modules())
    heads = [path for path in heads if isinstance(layers.get(path), nn.Linear | nn.Conv2d)]
    if not model.num_classes or not heads:
        return None
    if len(heads) == 1:
        return heads[0]
    classifiers.merge_heads(model, heads, size)
    return classifiers.MERGED


def _pool_tokens(model: Any, pooling: str) -> None:
    # `attn_pool` is timm's slot for a pooling layer. A model that pools by itself has its norm after that.
    if model.global_pool == "token":
        model.attn_pool = TokenPool(pooling, model.num_prefix_tokens)
        model.pool_include_prefix = True
