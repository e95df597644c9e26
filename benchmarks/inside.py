"""Times single steps of zoograft, for speed.py and gpu.py. The first argument names the function."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import zoo
from zoo.data.pictures.geometry import Geometry
from zoo.fit.assembly.candidate import assemble
from zoo.fit.device import choose_device
from zoo.fit.extractors import Body, extractor_for
from zoo.fit.features import Features
from zoo.fit.methods import stepping
from zoo.inputs.resizing import resizing_model
from zoo.parallel import ordered_map
from zoo.preparation.prepare import prepare
from zoo.runtime.sessions import open_session
from zoo.search import search as search_module
from zoo_cli.memory import keep_freed_memory

WEIGHTS = os.environ.get("BENCHMARK_WEIGHTS")
"""With "none", nothing is downloaded."""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def report(time: float) -> None:
    print(json.dumps({"seconds": time}))


def _frozen(folder: str) -> tuple[Features, Any]:
    backbone = {"name": "dinov2-small", "weights": WEIGHTS}
    data = prepare(recipe := zoo.Recipe(data=folder, backbone=backbone, find_related=False))
    candidate, samples = assemble(recipe, data), data.dataset.train
    body = Body(candidate.preprocessing, candidate.network.split_at_output_layer(), samples)
    cached = Features(extractor_for(body, choose_device(None)), data.survey.digest)
    cached.of(samples[:8], keep=False)
    return cached, samples


def features(folder: str) -> None:
    cached, samples = _frozen(folder)
    report(seconds(lambda: cached.of(samples)))


def bare_onnx(folder: str) -> None:
    """A session for each core, which is onnxruntime's fastest way on a CPU."""
    cached, samples = _frozen(folder)
    run, batches = cached.body.onnx.run, list(cached.body.preprocessing.read(samples, 3))
    report(seconds(lambda: list(ordered_map(run, batches))))


@torch.inference_mode()
def bare_torch(folder: str) -> None:
    device, backbone = choose_device(None), zoo.backbone("dinov2-small", weights=WEIGHTS)
    module = backbone.module.to(device.torch_device, device.dtype)
    pictures = torch.randn(len(list(Path(folder).glob("*/*"))), *backbone.input_shape).to(
        device.torch_device, device.dtype
    )
    batches = pictures.split(128 if device.is_cuda else 12)
    module(batches[0])
    report(seconds(lambda: [module(batch) for batch in batches]))


def _timed(owner: object, name: str, times: list[float]) -> Any:
    function = getattr(owner, name)

    def timed(*arguments: Any, **named: Any) -> Any:
        results = []
        times.append(seconds(lambda: results.append(function(*arguments, **named))))
        return results[0]

    return patch.object(owner, name, timed)


def fitting(data: str, *options: str) -> None:
    from zoo_cli.training import train

    with _timed(search_module, "fit", times := []):
        train([data, *options], standalone_mode=False)
    report(times[0])


def fine_tuning(data: str, output: str) -> None:
    """Decoding the training pictures and one epoch, scaled up for the pictures that were held out."""
    with _timed(stepping, "Batches", times := []):
        model = zoo.train(
            data,
            output,
            backbone={"name": "resnet18", "weights": WEIGHTS},
            find_related=False,
            freeze="none",
            epochs=1,
            solve_head=False,
            augment={},
            refit_epochs=0,
            force=True,
        )
    share = model.metrics["training_samples"] / len(list(Path(data).glob("train/*/*")))
    report((times[0] + model.metrics["epochs"][1]["seconds"]) / share)


def fast_epoch(output: str) -> None:
    random, folder = np.random.default_rng(0), Path(f"{output}-data")
    for number in range(5000):
        (folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(
            folder / f"{number % 10}/{number}.png"
        )
    model = zoo.train(
        folder, output, recipe="cifar10-fast", dataset="folder", holdout=0.02, epochs=2, force=True
    )
    report(model.metrics["epochs"][2]["seconds"] / model.metrics["training_samples"] * 49_000)


def cifar(batches: str, output: str) -> None:
    """The epochs alone, as published times count them."""
    model = zoo.train(batches, output, recipe="cifar10-fast", force=True)
    total = sum(epoch["seconds"] for epoch in model.metrics["epochs"])
    print(json.dumps({"seconds": total, "accuracy": model.accuracy}))


def answers(model: str, folder: str) -> None:
    predictor = zoo.Predictor(model)
    print(json.dumps({"seconds": seconds(lambda: predictor.predict(folder)), "provider": predictor.provider}))


def resizing() -> None:
    """On one core, in turns."""
    frame = np.random.default_rng(0).integers(0, 256, (1, 1080, 1920, 3), np.uint8)
    for side in (128, 224):
        session = open_session(resizing_model(Geometry(side, side)).SerializeToString(), "cpu", threads=1)
        picture, size = Image.fromarray(frame[0]), (side, side)
        calls = {
            "the file": partial(session.run, None, {"image": frame}),
            "Pillow": partial(picture.resize, size),
            "Pillow from an array": lambda size=size: Image.fromarray(frame[0]).resize(size),
        }
        print(f"To {side} px: {_medians(calls)}")


def _medians(calls: dict[str, Callable[[], object]]) -> str:
    rounds = [[seconds(call) * 1000 for call in calls.values()] for _ in range(60)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    return ", ".join(f"{name} {time:.1f} ms" for name, time in zip(calls, medians, strict=True))


def latency(model: str, picture: str) -> None:
    predictor = zoo.Predictor(model)
    pixels = predictor.metadata.input.load(Path(picture))
    calls = {
        "the bare call": lambda: predictor._session.run(None, {"image": pixels[None]}),
        "an array of the network's size": lambda: predictor.predict(pixels),
        "a JPEG file": lambda: predictor.predict(picture),
    }
    print(_medians(calls))


def surgery() -> None:
    def edit(name: str) -> float:
        backbone = zoo.backbone(name, weights="none")
        return seconds(lambda: zoo.GraphBuilder(backbone).replace_head(zoo.Dense(5)).build())

    print(", ".join(f"{name} {edit(name):.2f} s" for name in ("vgg16", "resnet152")))


if __name__ == "__main__":
    keep_freed_memory()  # as `zoo train` does
    globals()[sys.argv[1]](*sys.argv[2:])
