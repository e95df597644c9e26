"""Activations, by name and as layers."""

from collections.abc import Callable

from torch import nn

from zoo.errors import ZooError
from zoo_plugins.backbones.keras.modules import Affine
from zoo_plugins.backbones.keras.site import Site

_NAMED: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "leaky_relu": lambda: nn.LeakyReLU(0.2),
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "swish": nn.SiLU,
    "mish": nn.Mish,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "softsign": nn.Softsign,
    "hard_sigmoid": nn.Hardsigmoid,
    "hard_silu": nn.Hardswish,
    "hard_swish": nn.Hardswish,
}


def activation(site: Site) -> nn.Module | None:
    """The `activation` in a layer's configuration."""
    name = site.config.get("activation") or "linear"
    if isinstance(name, dict):  # a layer or the user's own function
        raise ZooError(
            f"the activation {name.get('registered_name') or name['class_name']!r} is not supported."
        )
    if name == "softmax":
        return softmax(site)
    if name == "hard_sigmoid" and site.architecture.generation < 3:
        return nn.Sequential(Affine(0.2, 0.5), nn.Hardtanh(0.0, 1.0))
    if name != "linear" and name not in _NAMED:
        raise ZooError(f"the activation {name!r} is not supported.")
    return None if name == "linear" else _NAMED[name]()


def softmax(site: Site) -> nn.Module | None:
    return None if site.final else nn.Softmax(site.axis())


def relu(site: Site) -> nn.Module:
    ceiling, slope = site.config.get("max_value"), site.config.get("negative_slope", 0)
    if site.config.get("threshold") or (slope and ceiling is not None):
        raise ZooError("a ReLU with a threshold, or with both a slope and a ceiling, is not supported.")
    if ceiling is None:
        return nn.LeakyReLU(slope) if slope else nn.ReLU()
    return nn.ReLU6() if ceiling == 6 else nn.Hardtanh(0.0, ceiling)


def leaky_relu(site: Site) -> nn.Module:
    return nn.LeakyReLU(site.config["alpha" if "alpha" in site.config else "negative_slope"])
