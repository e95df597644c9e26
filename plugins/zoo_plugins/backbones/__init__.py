"""Built-in backbones. Listing them imports neither torch nor timm."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from zoo.hookspecs import hookimpl
from zoo.options import Options
from zoo.protocols import BackboneFamily, BackboneSpec, Rung, lazy
from zoo_plugins.backbones import local
from zoo_plugins.backbones.facts import KERAS_SUFFIXES, NO_WEIGHTS, dinov2_size, on_imagenet
from zoo_plugins.backbones.options import (
    Dinov2Options,
    FastOptions,
    KerasOptions,
    TimmOptions,
    WeightsOptions,
)

KERAS = "keras"
TORCHVISION = "torchvision/"
_RUNGS = {
    "dinov2-small": (
        Rung(size=224, depths=4, cost=2),
        Rung(size=112, freeze="none", epochs=10, cost=15),
        Rung(size=168, freeze="blocks.5", epochs=10, cost=25),
        Rung(size=224, freeze="none", cost=100),
    ),
    "dinov2-base": (Rung(depths=4, cost=7), Rung(freeze="blocks.5", epochs=10, cost=170)),
    "dinov2-large": (Rung(depths=4, cost=200),),
    "mobilenetv3": (Rung(size=224, freeze="blocks.4", cost=8), Rung(size=192, freeze="none", cost=16)),
    "efficientnet-b0": (Rung(freeze="none", cost=40),),
    "convnext-tiny": (Rung(freeze="none", cost=110),),
}
"""What a search with a budget may try. DINOv2-L is dear for its download of 1.2 GB."""
_COSTS: dict[str, dict[str, Any]] = {
    name: {"megabytes": megabytes, "gmacs": gmacs}
    for name, megabytes, gmacs in [
        ("dinov2-small", 86.3, 3.3),
        ("dinov2-base", 343, 23.2),
        ("dinov2-large", 1213, 81),
        ("resnet18", 44.7, 1.81),
        ("resnet50", 94, 4.09),
        ("mobilenetv3", 16.8, 0.217),
        ("mobilenetv3-small", 6.1, 0.057),
        ("efficientnet-b0", 16, 0.386),
        ("convnext-tiny", 111, 4.47),
        ("vgg16", 537, 15.5),
    ]
}


@hookimpl
def zoo_backbones() -> Iterator[BackboneSpec | BackboneFamily]:
    yield from pretrained()
    yield _scratch("small-cnn", 32, "three batch-norm blocks and global pooling, for any size")
    yield _scratch(
        "fast-cnn", 32, "a fixed whitening layer and five convolutions; learns in few epochs", FastOptions
    )
    yield _scratch("cifar-model-1", 32, "two convolutions and a dense layer")
    yield _scratch("cifar-model-2", 32, "four convolutions and a dense layer")
    yield _scratch("cats-dogs-net", 224, "four convolutions and a dense layer")
    yield _scratch("cats-dogs-resnet", 224, "batch-norm and residual connections")
    yield _scratch("identity", None, "the input itself, flattened; takes tables too")
    yield BackboneFamily(
        "torchvision",
        lambda name: _lazy("torchvision_models:find")(name) if name.startswith(TORCHVISION) else None,
        _lazy("torchvision_models:members"),
        summary="every torchvision classifier, as torchvision/NAME",
    )
    yield BackboneFamily(KERAS, _keras, summary="a .keras, .h5 or .json file that Keras saved")
    yield BackboneFamily("local", local.find, summary="a folder in timm's hub layout, or a weights file")
    # Last, since asking it means importing timm.
    yield BackboneFamily(
        "timm",
        _lazy("timm_models:find"),
        _lazy("timm_models:members"),
        summary="every timm classifier, by NAME or NAME.TAG",
    )


def pretrained() -> Iterator[BackboneSpec]:
    """The pretrained backbones that have short names."""
    apache, bsd = on_imagenet("apache-2.0"), on_imagenet("bsd-3-clause")
    yield _dinov2("small", "the best accuracy for its time")
    yield _dinov2("base", "more accurate, seven times the work")
    yield _dinov2("large", "the most accurate; wants a GPU")
    yield _short("resnet18", "resnet18.tv_in1k", "small and quick to fine-tune", bsd)
    yield _short("resnet50", "resnet50.a1_in1k", "the usual baseline", apache)
    yield _short("mobilenetv3", "mobilenetv3_large_100.ra_in1k", "for phones", apache)
    yield _short("mobilenetv3-small", "mobilenetv3_small_100.lamb_in1k", "the smallest and quickest", apache)
    yield _short("efficientnet-b0", "efficientnet_b0.ra_in1k", "small and accurate", apache)
    yield _short("convnext-tiny", "convnext_tiny.fb_in22k", "a modern convolutional network", apache)
    yield BackboneSpec(
        "vgg16",
        _lazy("vgg:build"),
        224,
        bsd,
        summary="vgg16.tv_in1k with Keras's layer names",
        options=WeightsOptions,
        **_COSTS["vgg16"],
    )


def _scratch(name: str, size: int | None, summary: str, options: type[Options] = Options) -> BackboneSpec:
    factory = _lazy(f"scratch:{name.replace('-', '_')}")
    return BackboneSpec(name, factory, size, NO_WEIGHTS, summary=f"from scratch: {summary}", options=options)


def _keras(name: str) -> BackboneSpec | None:
    path = Path(name).expanduser()
    if name != KERAS and not (path.suffix.lower() in KERAS_SUFFIXES and path.is_file()):
        return None
    factory = partial(_lazy("keras.backbone:build"), None if name == KERAS else path)
    return BackboneSpec(name, factory, options=KerasOptions)


def _lazy(target: str) -> Callable[..., Any]:
    return lazy(f"{__name__}.{target}")


def _dinov2(scale: str, summary: str) -> BackboneSpec:
    target = f"vit_{scale}_patch14_dinov2.lvd142m"
    return _short(f"dinov2-{scale}", target, summary, "apache-2.0", dinov2_size(target), Dinov2Options)


def _short(
    name: str,
    target: str,
    summary: str,
    licence: str,
    size: int = 224,
    options: type[TimmOptions] = TimmOptions,
) -> BackboneSpec:
    """A short name for the timm model `target`."""
    build = partial(_lazy("timm_models:build"), target)
    return BackboneSpec(
        name,
        build,
        size,
        licence,
        summary=f"{target}: {summary}",
        options=options,
        rungs=_RUNGS.get(name, ()),
        **_COSTS[name],
    )
