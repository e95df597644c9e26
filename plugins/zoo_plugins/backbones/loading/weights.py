"""Choosing, reading and loading a backbone's weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle

from zoo.errors import UsageError, ZooError
from zoo.options import Choice
from zoo.progress import muted
from zoo.protocols import BackboneRequest
from zoo.text import some
from zoo_plugins.backbones.facts import NO_WEIGHTS, RANDOM, SAVED, WEIGHT_SUFFIXES
from zoo_plugins.backbones.loading import checkpoints
from zoo_plugins.backbones.loading.checkpoints import State
from zoo_plugins.backbones.options import WeightsOptions


def requested(
    options: WeightsOptions, request: BackboneRequest, published: Callable[[], Path]
) -> Path | None:
    """The file to load, or None if the weights stay random."""
    if not request.weights or options.weights == RANDOM:
        return None
    if options.weights is None:
        return published()
    if options.weights == SAVED:
        raise UsageError("This backbone's weights came from a local file. Give its path as `weights`.")
    return weights_file(Path(options.weights).expanduser())


def portable(name: str, options: WeightsOptions, **facts: Any) -> Choice:
    """The choice that rebuilds a backbone on another machine. `facts` is what its files told."""
    settings = options.model_dump(exclude={"prefix"}, exclude_none=True) | facts
    if options.weights not in (None, RANDOM):
        settings["weights"] = SAVED
    return Choice(name=name, **settings)


def licence(options: WeightsOptions, published: str) -> str:
    """A local file is most often the published weights, or descends from them, but that can't be known."""
    if options.weights == RANDOM:
        return NO_WEIGHTS
    return f"that of the local weights (the published ones: {published})" if options.weights else published


def weights_file(path: Path) -> Path:
    """`path` itself, or the weights in that folder. Safetensors are preferred."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise UsageError(f'The weights {path} do not exist. Give a file, a folder, or "{RANDOM}".')
    for suffix in WEIGHT_SUFFIXES:
        files = sorted(file for file in path.glob(f"*{suffix}") if not file.name.startswith("."))
        files = [file for file in files if file.stem in ("model", "pytorch_model")] or files
        if len(files) > 1:
            raise UsageError(f"{path} holds several {suffix} files. Name the one to load.")
        if files:
            return files[0]
    raise UsageError(f"{path} holds no weights. They are a file that ends in {', '.join(WEIGHT_SUFFIXES)}.")


def read(
    path: Path,
    options: WeightsOptions,
    blank: Callable[[], nn.Module],
    heads: Callable[[nn.Module], Sequence[str]],
) -> State:
    """The network's tensors. `blank` builds it with no weights, and `heads` finds its classifiers' paths."""
    if options.weights is None:
        return checkpoints.published(path)
    with torch.random.fork_rng(devices=[]), _NoRandomWeights():
        outline = blank()
    return checkpoints.network_in(path, checkpoints.key_names(outline), heads(outline), options.prefix)


@contextmanager
def fitting(path: Path | None, name: str) -> Iterator[None]:
    """Explain a failure to load the weights in `path` into the architecture `name`."""
    try:
        yield
    except (RuntimeError, KeyError, IndexError, ValueError, AssertionError) as error:
        if path is None:
            raise
        detail = " ".join(str(error).split())[:300]
        raise ZooError(
            f"The weights in {path} do not fit {name}. Check the architecture. ({detail})"
        ) from error


@contextmanager
def in_full(strays: list[str]) -> Iterator[None]:
    """Hold a network that is built and loaded in the block to all of its weights. timm lets some families off.

    `strays` gets the keys of whole parts that the network lacks, such as an auxiliary classifier.
    """
    hooks: dict[nn.Module, RemovableHandle] = {}
    last: list[Any] = []

    def loaded(module: nn.Module, keys: Any) -> None:
        last[:] = module, keys  # The top module comes last.

    def watch(parent: nn.Module, _name: str, _child: nn.Module) -> None:
        if parent not in hooks:
            hooks[parent] = parent.register_load_state_dict_post_hook(loaded)

    with nn.modules.module.register_module_module_registration_hook(watch), muted("timm.models"):
        yield
    for hook in hooks.values():
        hook.remove()
    network, keys = last
    parts = {key.partition(".")[0] for key in network.state_dict()}
    if keys.missing_keys:
        raise ValueError(f"They lack {some(keys.missing_keys, 3)}.")
    if extra := [key for key in keys.unexpected_keys if key.partition(".")[0] in parts]:
        raise ValueError(f"It has no place for {some(extra, 3)}.")
    strays[:] = dict.fromkeys(key.partition(".")[0] for key in keys.unexpected_keys)


def quickly[**P](build_and_load: Callable[P, nn.Module]) -> Callable[P, nn.Module]:
    """Spare a network the random numbers that its weights are about to replace.

    NaN stands in for them, so a tensor that the weights did not cover shows; it is then built the usual way.
    """

    def quick(*args: P.args, **kwargs: P.kwargs) -> nn.Module:
        with _NoRandomWeights():
            module = build_and_load(*args, **kwargs)
        parameters = list(module.parameters())
        # timm loads some families leniently, and would accept another network's weights without a word.
        if sum(p.numel() for p in parameters if _is_unset(p)) > sum(p.numel() for p in parameters) / 2:
            raise ValueError("Most of its layers get no valid weights.")
        uncovered = any(map(_is_unset, [*parameters, *module.buffers()]))
        return build_and_load(*args, **kwargs) if uncovered else module

    return quick


def _is_unset(tensor: Tensor) -> bool:
    return bool(tensor.detach().flatten()[:1].isnan().any())


class _NoRandomWeights(TorchFunctionMode):
    """Parameters that would be filled at random are filled with NaN, which takes far less time."""

    _FILLS = frozenset({"uniform_", "normal_", "kaiming_uniform_", "trunc_normal_", "erfinv_"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", None) in self._FILLS:
            tensor = args[0] if args else kwargs["tensor"]
            if isinstance(tensor, nn.Parameter):
                tensor.data.fill_(torch.nan)
                return tensor
        return func(*args, **kwargs)
