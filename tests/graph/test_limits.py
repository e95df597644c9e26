"""Past a limit comes a refusal that states it, before the memory is taken."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import zoo
from zoo import Conv, Dense, GraphBuilder
from zoo.graph import limits
from zoo.graph.blueprint import blueprint, rebuild
from zoo.graph.specs.layers import Head, MaxPool

WEIGHTS, VALUES, SIZE = "limit is 500,000,000", "limit is 300,000,000", "limit is 8,192 pixels"


def small(size=None):
    return GraphBuilder(zoo.backbone("small-cnn", size))


def mlp(**options):
    return Head(zoo.Choice(name="mlp", **options), 3)


@pytest.mark.parametrize("size", [9996, 2049, (1, 100_000)])
@pytest.mark.parametrize("name", ["dinov2-small", "torchvision/resnet18", "vgg16", "small-cnn", "identity"])
def test_a_size_is_refused_before_any_download(name, size, monkeypatch):
    monkeypatch.setattr("zoo_plugins.backbones.loading.weights.requested", pytest.fail)
    with pytest.raises(zoo.UsageError, match=SIZE):
        zoo.backbone(name, size)


@pytest.mark.parametrize(
    ("name", "size", "options", "limit"),
    [
        ("fast-cnn", None, {"width": 10**9}, WEIGHTS),
        ("fast-cnn", None, {"width": 1600}, WEIGHTS),
        ("fast-cnn", 1024, {"width": 300}, VALUES),
        ("cifar-model-1", 2048, {}, WEIGHTS),
        ("test_resnet", None, {"weights": "none", "classes": 10**9}, WEIGHTS),
        ("torchvision/squeezenet1_1", None, {"weights": "none", "classes": 10**30}, WEIGHTS),
        ("test_vit", 2048, {"weights": "none"}, "16,385 tokens, and the limit is 8,192"),
    ],
)
def test_a_backbones_options(name, size, options, limit):
    with pytest.raises(zoo.UsageError, match=limit):
        zoo.backbone(name, size, **options)


@pytest.mark.parametrize(
    ("edit", "limit"),
    [
        (lambda b: b.replace_head(Dense(10**9)), WEIGHTS),
        (lambda b: b.replace_head(Head("cosine", 10**9)), WEIGHTS),
        (lambda b: b.replace_head(mlp(width=10**9)), WEIGHTS),
        (lambda b: b.replace_head(mlp(width=10_000, layers=50)), WEIGHTS),
        (lambda b: b.replace_head(mlp(layers=10**9)), "less than or equal to 100"),
        (lambda b: b.add_layer("new", Conv(3, 10**5), "input"), WEIGHTS),
        (lambda b: b.add_layer("new", Conv(10**6, 1), "input"), VALUES),
        (lambda b: b.add_layer("new", Conv(3, padding=10**6), "input"), VALUES),
        (lambda b: b.add_layer("new", MaxPool(10**4, padding=5000), "input"), "limit is 8,192"),
        (lambda b: b.add_layer("new", nn.Upsample(scale_factor=10**5), "input"), VALUES),
        (lambda b: b.add_layer("new", nn.LazyLinear(10**10), "flatten"), WEIGHTS),
        (lambda b: b.add_inputs(more=(10**12,)), VALUES),
        (lambda b: b.n_out_replace("block1.conv", 10**12, keep_weights=True), WEIGHTS),
        (lambda b: b.n_out_replace("block1.conv", 10**6), VALUES),
        (lambda b: b.n_in_replace("block1.conv", 10**12), WEIGHTS),
    ],
)
def test_an_edit(edit, limit):
    with pytest.raises(zoo.UsageError, match=limit):
        edit(small())


class Attention(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.attend = attend

    def forward(self, x):
        return self.attend(x.flatten(2).mT)


@pytest.mark.parametrize(
    ("module", "side", "limit"),
    [
        (nn.Conv2d(3, 3, 1), 9996, SIZE),
        (Attention(lambda x: functional.scaled_dot_product_attention(x, x, x)), 1000, "1,000,000 tokens"),
        (Attention(lambda x: x @ x.mT), 1000, VALUES),
        (Attention(lambda x: x[:, None] - x[:, :, None]), 1000, VALUES),
    ],
)
def test_a_module_of_the_callers_own(module, side, limit):
    with pytest.raises(zoo.UsageError, match=limit):
        GraphBuilder(module, (3, side, side))


def test_the_weights_of_many_layers_are_added_up_with_no_memory():
    layers = []
    with pytest.raises(zoo.UsageError, match=WEIGHTS):
        limits.built_within_limit("It", lambda: layers.extend(nn.Linear(9000, 9000) for _ in range(7)))
    assert [layer.weight.is_meta for layer in layers] == [True] * 6


def test_a_rehearsal_changes_no_weights():
    def build():
        return nn.Sequential(nn.Linear(2, 2), nn.Linear(4100, 4100))

    torch.manual_seed(0)
    expected = build()[1].bias
    torch.manual_seed(0)
    assert limits.built_within_limit("It", build)[1].bias.equal(expected)


def test_a_large_picture_is_taken():
    assert small(1024).replace_head(Dense(3)).build().input_shapes == ((3, 1024, 1024),)
    assert small((8192, 8)).build().input_shapes == ((3, 8, 8192),)


def test_a_stored_network_past_the_limit_opens_but_an_absurd_one_does_not():
    stored = blueprint(small().replace_head(Dense(3)).build())
    assert rebuild(stored | {"input_shape": [3, 2, 9000]}).input_shapes == ((3, 2, 9000),)
    with pytest.raises(zoo.UsageError, match="too large"):
        rebuild(stored | {"input_shape": [3, 99_999, 99_999]})
