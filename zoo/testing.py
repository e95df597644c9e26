"""Checks for plugin authors to call from their own tests.

Each takes an installed plugin's name and its options, and raises an `AssertionError` or a `ZooError` that says
what is wrong. Each ends in a small training run, so a plugin that passes also saves, loads and exports.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from zoo import cache
from zoo.api.model import Model
from zoo.api.train import train
from zoo.data.pictures.geometry import Geometry
from zoo.data.samples import Dataset
from zoo.exporting.convert import TOLERANCE, differences
from zoo.fit.assembly.networks import facts_of
from zoo.fit.assembly.preprocessing import Preprocessing
from zoo.fit.assembly.saved_network import load
from zoo.fit.scorer import Scorer
from zoo.graph.backbones import build_backbone
from zoo.graph.network import Network
from zoo.inputs.pictures import Pictures
from zoo.options import Choice
from zoo.preparation.prepare import prepare
from zoo.preparation.reading import read_dataset
from zoo.protocols import Backbone, BackboneRequest, Fitted, OwnLoss, Reshaper
from zoo.recipe.files import resolve_recipe
from zoo.registry import registry
from zoo.tasks.classification.interpreter import ClassPrediction
from zoo.text import some

__all__ = ["check_backbone", "check_dataset", "check_head", "check_preprocessor", "check_recipe"]

_SIDE = 16
_PLAIN: dict[str, Any] = {"backbone": "identity", "size": _SIDE}


def check_backbone(name: str, size: int | None = None, **options: Any) -> None:
    """A backbone for pictures, at its own size or at `size`."""
    choice, shape = Choice(name=name, **options), size and (3, size, size)
    built, bare = (
        build_backbone(choice, BackboneRequest(shape or None, weights)) for weights in (True, False)
    )
    _require(not shape or built.input_shape[1:] == shape[1:], f"{name} ignores the requested input shape.")
    _require(
        _shapes(built.module) == _shapes(bare.module), f"{name} has other layers when `weights` is false."
    )
    _check_module(built.module, torch.rand(3, *built.input_shape), name)
    _check_run(backbone=choice, size=size, epochs=None if built.pretrained else 1)


def check_head(name: str, **options: Any) -> None:
    choice = Choice(name=name, **options)
    head, features = registry().head(choice, 7, 3), torch.randn(4, 7)
    logits = _check_module(head, features, name)
    _require(logits.shape == (4, 3), f"{name} gives {tuple(logits.shape)} for 4 samples and 3 classes.")
    targets = torch.tensor([0, 1, 2, 0])
    loss_of = head.loss if isinstance(head, OwnLoss) else nn.functional.cross_entropy
    loss = loss_of(head.train()(features), targets)
    _require(
        loss.dim() == 0 and loss.requires_grad, f"The loss of {name} must be one number, with a gradient."
    )
    _check_run(**_PLAIN, head=choice, epochs=1)


def check_preprocessor(name: str, **options: Any) -> None:
    """A preprocessor for pictures."""
    choice, pictures = Choice(name=name, **options), torch.rand(8, 3, _SIDE, _SIDE)
    backbone = Backbone(module=nn.Identity(), input_shape=tuple(pictures.shape[1:]))
    step, fresh = (registry().preprocessor(choice, backbone) for _ in range(2))
    if isinstance(step, Reshaper):
        geometry = step.adjust(Geometry(_SIDE, _SIDE))
        _require((geometry.width, geometry.height) == (_SIDE, _SIDE), f"{name} changes the network's size.")
    else:
        assert isinstance(fresh, nn.Module)
        if isinstance(step, Fitted):
            step.fit((pictures / 2 + 0.1).split(5))
        result = _check_module(step, pictures, name)
        _require(result.shape == pictures.shape, f"{name} changes the pictures' shape.")
        fresh.load_state_dict(step.state_dict())
        _require(_alike(fresh.eval()(pictures), result), f"{name} keeps what it learns outside its buffers.")
    _check_run(**_PLAIN, preprocess=choice)


def check_dataset(name: str, path: str | os.PathLike[str] | None = None, **options: Any) -> None:
    choice = Choice(name=name, **options)
    first, second = (read_dataset(path, choice) for _ in range(2))
    ids = [sample.id for sample in first.samples]
    _require(len(set(ids)) == len(ids), f"{name} gives two samples one id.")
    _require(_contents(first) == _contents(second), f"{name} gives other samples when it is read again.")
    declared = registry().find("datasets", name).spec.classes
    _require(
        declared in (None, len(first.classes)), f"{name} has {len(first.classes)} classes, not {declared}."
    )
    with _scratch() as folder:
        settings = {} if first.columns else _PLAIN
        train(path, folder / "model", dataset=choice, limit=max(40, 3 * len(first.classes)), **settings)
        unread = {
            item.path
            for item in prepare(resolve_recipe(None, {"data": path, "dataset": choice})).dataset.skipped
        } - {item.path for item in first.skipped}
    _require(not unread, f"{name} has samples that can't be read: {some(sorted(unread))}.")


def check_recipe(name: str, data: str | os.PathLike[str] | None = None, **settings: Any) -> None:
    """Run a recipe on a few samples, for one epoch. `settings` win over its own."""
    brief: dict[str, Any] = {
        "limit": 60,
        "epochs": 1 if resolve_recipe(name, {}).training.asks_for_steps else None,
    }
    with _scratch() as folder:
        load(train(data, folder / "model", recipe=name, **brief | settings))


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def _alike(actual: Tensor, expected: Tensor) -> bool:
    return differences([actual.detach().numpy()], [expected.detach()])[0] <= TOLERANCE


def _shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in module.state_dict().items()}


def _contents(dataset: Dataset) -> list[object]:
    return [
        (split, s.id, s.label, s.group, s.source if isinstance(s.source, Path) else s.source.tobytes())
        for split, samples in dataset.splits.items()
        for s in samples
    ]


@torch.no_grad()
def _check_module(module: nn.Module, batch: Tensor, name: str) -> Tensor:
    result = module.eval()(batch.clone())
    _require(
        isinstance(result, Tensor) and len(result) == len(batch),
        f"{name} must give a tensor, a row a sample.",
    )
    _require(result.isfinite().all(), f"{name} gives values that are not finite.")
    _require(_alike(module(batch.clone()), result), f"{name} gives other values when it is run again.")
    _require(
        _alike(module(batch[:1].clone()), result[:1]), f"What {name} gives depends on the rest of the batch."
    )
    return result


@contextmanager
def _scratch() -> Iterator[Path]:
    """Nothing is cached meanwhile, since the cache does not know when a plugin's code has changed."""
    with tempfile.TemporaryDirectory() as folder, cache.disabled():
        yield Path(folder)


def _check_run(**settings: Any) -> None:
    """Train, which checks the file against PyTorch. Then check the reloaded network against the file."""
    random = np.random.default_rng(0)
    with _scratch() as folder:
        for number in range(12):
            file = folder / "data" / "ab"[number % 2] / f"{number}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 128 << number % 2, (24, 32, 3), np.uint8)).save(file)
        model = train(folder / "data", folder / "model", device="cpu", precision="float32", **settings)
        _check_reloaded(model, load(model), file)


@torch.no_grad()
def _check_reloaded(model: Model, network: Network, file: Path) -> None:
    preprocessing = Preprocessing((), facts_of(network), Pictures())
    pixels = preprocessing.input.load(file)
    logits, embedding = Scorer(network).eval()(preprocessing(torch.tensor(pixels)[None]))
    (answer,) = model.predict(file)
    assert isinstance(answer, ClassPrediction)
    odds = (logits[:, 0] - logits[:, 1]) / model.metrics["temperature"]
    in_file = -np.diff(np.log(answer.probabilities.astype(np.float64) + 1e-45))
    _require(
        max(differences([answer.embedding, in_file.clip(-80, 80)], [embedding[0], odds.clamp(-80, 80)]))
        <= 20 * TOLERANCE,
        "The model gives other answers once it is saved and loaded. Keep all state in parameters and buffers.",
    )
