"""What is installed, what can really be used, and how to mend the rest."""

import platform
from collections.abc import Callable
from importlib.metadata import distributions
from typing import NamedTuple

from zoo import cache
from zoo.devices import has_gpu
from zoo.errors import ZooError
from zoo.registry import registry

_PACKAGES = ("zoograft", "torch", "torchvision", "timm", "onnx", "onnxruntime", "onnxruntime-gpu", "pillow")


class Finding(NamedTuple):
    topic: str
    text: str
    is_problem: bool = False


def examine() -> list[Finding]:
    versions = [
        f"{name} {installed.version}"
        for name in _PACKAGES
        for installed in list(distributions(name=name))[:1]
    ]
    findings = [Finding("versions", ", ".join([f"Python {platform.python_version()}", *versions]))]
    checks: dict[str, Callable[[], str]] = {"training": _training, "onnxruntime": _runtime, "cache": _cache}
    for topic, check in checks.items():
        try:
            findings.append(Finding(topic, check()))
        except ZooError as error:
            findings.append(Finding(topic, str(error), True))
        except Exception as error:  # a broken installation raises anything
            findings.append(Finding(topic, f"{error!r}. Install zoograft again, in a new environment.", True))
    for package in registry().packages.values():
        cures = [f"{package.name}: {problem} Upgrade or uninstall it." for problem in package.problems]
        findings += [Finding("plugins", cure, True) for cure in cures] or [Finding("plugins", package.name)]
    return findings


def _training() -> str:
    from zoo.fit.device import choose_device, cuda_problem

    if has_gpu() and (problem := cuda_problem()):
        raise ZooError(f"The GPU is left unused, since {problem}.")
    return str(choose_device(None))


def _runtime() -> str:
    from zoo.data.pictures.geometry import Geometry
    from zoo.inputs.resizing import resizing_model
    from zoo.runtime.sessions import open_session, wheel_clash

    if clash := wheel_clash():
        raise ZooError(f"{clash}.")
    model = resizing_model(Geometry(1, 1)).SerializeToString()
    return open_session(model, "cuda" if has_gpu() else "cpu").get_providers()[0]


def _cache() -> str:
    with cache.Store() as store:
        if cache.size_limit() and not store.fits(1):
            raise ZooError(
                f"{cache.cache_folder()} is full or read-only. Set ZOO_CACHE to a folder with room."
            )
    return str(cache.cache_folder())
