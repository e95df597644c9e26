"""Small networks, and plugins that offer them, so that these tests need no built-in plugin."""

from collections import OrderedDict

import pytest
import torch
from torch import nn

import zoo
from zoo.graph import backbones
from zoo.graph.editing import construction
from zoo.graph.modules import Layer
from zoo.registry import Registry


class Block(nn.Module):
    """A residual block that calls one in-place ReLU twice, as torchvision's does."""

    def __init__(self, width):
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        self.bn = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.conv2(self.relu(self.bn(self.conv1(x))))
        out += x
        return self.relu(out)


class Mixed(nn.Module):
    """A residual add, a depthwise convolution, a concatenation, pooling, flatten and dropout."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, padding=1)
        self.block = Block(4)
        self.depthwise = nn.Conv2d(4, 4, 3, padding=1, groups=4)
        self.side = nn.Conv2d(4, 2, 1)
        self.norm = nn.BatchNorm2d(6)
        self.pool = nn.MaxPool2d(2)
        self.fc = Layer(nn.Linear(6 * 3 * 3, 7), nn.ReLU())
        self.drop = nn.Dropout(0.5)
        self.out = nn.Linear(7, 3)
        for norm in (self.norm, self.block.bn):
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)

    def forward(self, x):
        x = self.block(self.stem(x))
        x = self.pool(self.norm(torch.cat([self.depthwise(x), self.side(x)], 1)))
        return self.out(self.drop(self.fc(x.view(x.size(0), -1))))


def two_layers(_options, features, classes):
    return nn.Sequential(nn.Linear(features, 6), nn.ReLU(), nn.Linear(6, classes))


class Plugin:
    @zoo.hookimpl
    def zoo_backbones(self):
        yield zoo.BackboneSpec(
            "test_mixed", lambda *_: zoo.Backbone(module=Mixed(), input_shape=(3, 6, 6), classifier="out")
        )

    @zoo.hookimpl
    def zoo_heads(self):
        yield zoo.HeadSpec("test_linear", lambda _options, features, classes: nn.Linear(features, classes))
        yield zoo.HeadSpec("test_deep", two_layers)


@pytest.fixture(scope="session")
def plugins():
    registry = Registry()
    registry.register(Plugin(), "tests")
    return registry


@pytest.fixture
def mixed(plugins, monkeypatch):
    """The backbone `Mixed`, with the test heads installed."""
    for module in (backbones, construction):
        monkeypatch.setattr(module, "registry", lambda: plugins)
    torch.manual_seed(0)
    backbone = backbones.build_backbone(zoo.Choice(name="test_mixed"), zoo.BackboneRequest())
    backbone.module.eval()
    return backbone


@pytest.fixture
def pictures():
    return torch.randn(5, 3, 6, 6, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def chain():
    """Three dense layers, each one vertex with its activation."""
    torch.manual_seed(0)
    layers = OrderedDict(
        first=Layer(nn.Linear(4, 5), nn.Tanh()),
        second=Layer(nn.Linear(5, 6), nn.Tanh()),
        last=Layer(nn.Linear(6, 3)),
    )
    return nn.Sequential(layers)
