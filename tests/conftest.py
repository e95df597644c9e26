import os
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from hypothesis import settings
from PIL import Image

import zoo
from zoo.registry import registry

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test has an empty cache of its own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ZOO_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    """The folder of real test data. Tests that use it are skipped where it is not given."""
    if not os.environ.get("ZOO_TEST_DATA"):
        pytest.skip("ZOO_TEST_DATA is not set")
    return Path(os.environ["ZOO_TEST_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def bounded_hub_timeout():
    """The Hub's client can't connect if the environment sets a timeout of more than 24 days."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


@pytest.fixture
def move_hub(monkeypatch, tmp_path):
    """Points the Hub's client at a test's own server, whatever the environment has set."""

    def move(url):
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,
            "HF_HUB_DOWNLOAD_TIMEOUT": constants.DEFAULT_DOWNLOAD_TIMEOUT,
        }.items():
            monkeypatch.setattr(constants, name, value)

    return move


class TinyBackbone:
    """A plugin whose fixed random weights stand in for pretrained ones."""

    @zoo.hookimpl
    def zoo_backbones(self):
        return [zoo.BackboneSpec("tiny", self.build, 16, "cc0")]

    @staticmethod
    def build(_options, request):
        import torch
        from torch import nn

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            layers = OrderedDict(
                conv1=nn.Conv2d(3, 8, 3),
                norm1=nn.BatchNorm2d(8),
                act1=nn.ReLU(),
                conv2=nn.Conv2d(8, 24, 3, 2),
                norm2=nn.BatchNorm2d(24),
                act2=nn.ReLU(),
                pool=nn.AdaptiveAvgPool2d(1),
                flatten=nn.Flatten(),
                fc=nn.Linear(24, 1000),
            )
        shape = request.input_shape or (3, 16, 16)
        return zoo.Backbone(
            module=nn.Sequential(layers),
            input_shape=shape,
            classifier="fc",
            mean=(0.5,) * 3,
            std=(0.25,) * 3,
            licence="cc0",
        )


@pytest.fixture(scope="session")
def tiny():
    """The name of a small backbone that counts as pretrained."""
    registry().register(TinyBackbone(), "zoo-tests")
    return "tiny"


@pytest.fixture
def narrow_vgg16(monkeypatch):
    """VGG16 with all of its layers, and a sixteenth of the channels in each convolution."""
    from zoo_plugins.backbones import vgg

    monkeypatch.setattr(vgg, "BLOCKS", [(width // 16, count) for width, count in vgg.BLOCKS])


COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200)}


@pytest.fixture(scope="session")
def paint():
    """Writes class folders of noisy pictures, each class of one colour. No two pictures are alike."""

    def write(folder, count=12, classes=COLOURS, seed=0, spread=20):
        random = np.random.default_rng(seed)
        for label, colour in classes.items():
            (folder / label).mkdir(parents=True, exist_ok=True)
            for number in range(count[label] if isinstance(count, dict) else count):
                pixels = colour + random.normal(0, spread, 3) + random.normal(0, 30, (6, 8, 3))
                picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((40, 30))
                picture.save(folder / label / f"{seed}-{number}.png")
        return folder

    return write


@pytest.fixture
def colours(tmp_path, paint):
    """Three classes of twelve pictures, with no splits."""
    return paint(tmp_path / "colours")


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny, paint):
    """A finished model, with its data in `trained.data`. Tests must not change either."""
    root = tmp_path_factory.mktemp("trained")
    paint(root / "data/train", 30)
    paint(root / "data/valid", 6, seed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(root / "cache"))
        model = zoo.train(root / "data", root / "model", backbone=tiny)
    model.data = root / "data"
    return model


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no CUDA device")
