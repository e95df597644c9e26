"""The built-in plugins pass the checks that authors get, and faulty ones do not."""

import itertools
import random

import numpy as np
import pytest
import torch
from torch import nn

import zoo
from zoo import testing
from zoo.registry import registry


def built_in(kind):
    return [entry.spec for entry in registry().entries(kind) if entry.package == "zoograft"]


@pytest.mark.parametrize("name", [spec.name for spec in built_in("heads")])
def test_heads(name):
    testing.check_head(name)


@pytest.mark.parametrize("name", [spec.name for spec in built_in("preprocessors")])
def test_preprocessors(name):
    testing.check_preprocessor(name, **{"left": 0.25} if name == "region" else {})


@pytest.mark.parametrize("name", [s.name for s in built_in("backbones") if "from scratch" in s.summary])
def test_backbones_from_scratch(name):
    testing.check_backbone(name, 64 if name.startswith("cats") else None)


@pytest.mark.parametrize(("name", "size"), [("dinov2-small", 28), ("resnet18", 32)])
def test_published_architectures(name, size):
    testing.check_backbone(name, size, weights="none")


def test_datasets(colours, tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n" + "".join(f"{n * n},{'ab'[n > 9]}\n" for n in range(20)))
    testing.check_dataset("folder", colours)
    testing.check_dataset("table", tmp_path / "rows.csv")
    testing.check_dataset("shapes")
    testing.check_dataset("points", train=50, test=50)


def test_recipes():
    testing.check_recipe("logistic-regression")


class Forgetful(nn.Module):
    mean = 0

    def fit(self, batches):
        self.mean = float(next(iter(batches)).mean())

    def forward(self, pictures):
        return pictures - self.mean


class Centring(nn.Module):
    def forward(self, pictures):
        return pictures - pictures.mean()


class Noisy(nn.Linear):
    def forward(self, features):
        return super().forward(features) + torch.rand(1)


class Unsaved(nn.Linear):
    made = itertools.count(1)

    def __init__(self, features, classes):
        super().__init__(features, classes)
        self.mixing = torch.eye(features) * next(self.made)

    def forward(self, features):
        return super().forward(features @ self.mixing)


def unseeded(_options, _path):
    pixels = np.full((4, 4, 3), 0, np.uint8)
    return zoo.Dataset([zoo.Sample(str(random.random()), pixels, label) for label in "ab"])


class Faulty:
    @zoo.hookimpl
    def zoo_preprocessors(self):
        return [zoo.PreprocessorSpec(kind.__name__, lambda *_, k=kind: k()) for kind in (Forgetful, Centring)]

    @zoo.hookimpl
    def zoo_heads(self):
        return [
            zoo.HeadSpec("Noisy", lambda _, features, classes: Noisy(features, classes)),
            zoo.HeadSpec("Unsaved", lambda _, features, classes: Unsaved(features, classes)),
            zoo.HeadSpec("Wide", lambda _, features, classes: nn.Linear(features, 10)),
        ]

    @zoo.hookimpl
    def zoo_backbones(self):
        def build(_options, _request):
            return zoo.Backbone(module=nn.Flatten(), input_shape=(3, 4, 4))

        return [zoo.BackboneSpec("Deaf", build)]

    @zoo.hookimpl
    def zoo_datasets(self):
        return [zoo.DatasetSpec("Unseeded", unseeded)]


@pytest.fixture(scope="module")
def faulty():
    registry().register(Faulty(), "zoo-faulty")


@pytest.mark.parametrize(
    ("check", "arguments", "message"),
    [
        (testing.check_preprocessor, ["Forgetful"], "outside its buffers"),
        (testing.check_preprocessor, ["Centring"], "rest of the batch"),
        (testing.check_head, ["Noisy"], "run again"),
        (testing.check_head, ["Unsaved"], "saved and loaded"),
        (testing.check_head, ["Wide"], r"\(4, 10\)"),
        (testing.check_backbone, ["Deaf", 8], "ignores the requested"),
        (testing.check_dataset, ["Unseeded"], "read again"),
    ],
)
def test_a_fault_is_named(faulty, check, arguments, message):
    torch.manual_seed(0)
    with pytest.raises(AssertionError, match=message):
        check(*arguments)
