"""Held-out pictures pass the backbone once, and the figures are still the file's own."""

import numpy as np
import pytest
import torch
from PIL import Image

import zoo
from zoo.fit.extractors import TorchExtractor
from zoo.fit.features import Features
from zoo.pipeline import cached_file
from zoo.runtime.model_file import ModelFile


@pytest.fixture(scope="module")
def greys(tmp_path_factory):
    """Two classes that hardly differ, so that many calls are close."""
    folder, random = tmp_path_factory.mktemp("greys"), np.random.default_rng(0)
    for split, count in (("train", 60), ("test", 200)):
        for number in range(count):
            (own := folder / split / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            pixels = random.normal(128 + number % 2, 12, (16, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(own / f"{number}.png")
    return folder


def train(data, output, tiny, **settings):
    return zoo.train(data, output, backbone=tiny, device="cpu", find_related=False, **settings)


def counts(figures):
    return figures["confusion"], figures["flagged"]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_second_run_computes_nothing_and_both_give_the_files_figures(
    greys, tiny, tmp_path, monkeypatch, precision
):
    first = train(greys, tmp_path / "first", tiny, precision=precision)
    assert counts(first.metrics) == counts(zoo.evaluate(first, greys).as_dict())

    computed, through_file, compute, load = [], [], Features._computed, ModelFile._load
    monkeypatch.setattr(Features, "_computed", lambda self, own: computed.extend(own) or compute(self, own))
    monkeypatch.setattr(ModelFile, "_load", lambda self, item: through_file.append(item) or load(self, item))
    monkeypatch.setattr("zoo.fit.extractors.convert", lambda *_: pytest.fail("The body was converted again"))
    second = train(greys, tmp_path / "second", tiny, precision=precision)
    assert (computed, len(through_file)) == ([], 4)
    assert counts(second.metrics) == counts(first.metrics)


@pytest.mark.parametrize("rechecks", [True, False])
def test_close_calls_are_made_in_float32(greys, tiny, tmp_path, monkeypatch, rechecks):
    extract, random = TorchExtractor.extract, torch.Generator().manual_seed(0)

    def coarse(self, batches):
        return (
            own + 0.1 * own.std(0) * torch.randn(own.shape, generator=random)
            for own in extract(self, batches)
        )

    monkeypatch.setattr(TorchExtractor, "extract", coarse)
    monkeypatch.setattr(cached_file, "_MARGIN", cached_file._MARGIN * rechecks)
    model = train(greys, tmp_path / "model", tiny, precision="bfloat16")
    assert (counts(model.metrics) == counts(zoo.evaluate(model, greys).as_dict())) == rechecks


def test_features_that_disagree_with_the_file_are_not_used(greys, tiny, tmp_path, monkeypatch):
    features = cached_file.CachedFile._features
    monkeypatch.setattr(
        cached_file.CachedFile, "_features", lambda *given: [own + 0.1 for own in features(*given)]
    )
    model = train(greys, tmp_path / "model", tiny)
    assert counts(model.metrics) == counts(zoo.evaluate(model, greys).as_dict())
