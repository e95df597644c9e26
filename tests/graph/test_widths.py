import runpy
from pathlib import Path

import pytest
import torch
from torch import nn

from zoo import GraphBuilder, UsageError
from zoo.graph.specs.layers import Head


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def new(network):
    return [group.name for group in network.parameter_groups() if group.is_new]


def between(*middle, features):
    return GraphBuilder(nn.Sequential(nn.Conv2d(3, 4, 3), *middle, nn.Linear(features, 2)), (3, 6, 6))


def test_a_width_goes_through_concatenation_norm_pooling_and_flatten(mixed, pictures):
    network = GraphBuilder(mixed).n_out_replace("side", 5, "relu", "zero").build()
    assert new(network) == ["side", "norm", "fc"]
    assert (network.norm.num_features, network.fc.layer.in_features) == (9, 81)
    assert network.side.weight.any() and not network.fc.layer.weight.any()
    assert network.train()(pictures).shape == (5, 3)


@pytest.mark.parametrize("name", ["stem", "block.conv2", "depthwise"])
@pytest.mark.parametrize("n", [1, 6])
def test_a_residual_add_couples_layers_and_they_are_listed(mixed, pictures, name, n):
    network = GraphBuilder(mixed).n_out_replace(name, n).build()
    assert [layer.out_channels for layer in (network.stem, network.block.conv2, network.depthwise)] == [n] * 3
    (note,) = network.summary().notes
    assert "stem" in note and "block.conv2" in note
    assert network(pictures).shape == (5, 3)


def test_the_same_width_reinitialises_the_layer_and_its_readers(mixed):
    network = GraphBuilder(mixed).n_out_replace("block.conv1", 4).build()
    assert new(network) == ["block.conv1", "block.bn", "block.conv2"]
    assert not network.block.conv1.weight.equal(mixed.module.block.conv1.weight)
    assert network.block.bn.running_var.equal(torch.ones(4))


@pytest.mark.parametrize("name", ["stem", "block.conv1", "block.conv2", "depthwise", "side", "fc"])
def test_widening_with_kept_weights_changes_no_output_and_the_new_units_learn(mixed, pictures, name):
    network = GraphBuilder(mixed).n_out_replace(name, 11, keep_weights=True).build()
    torch.testing.assert_close(network(pictures), mixed.module(pictures))
    assert new(network) == []
    assert next(network.get_submodule(name).parameters())[-1].any()


def test_narrowing_with_kept_weights_keeps_the_first_units(mixed, pictures):
    network = GraphBuilder(mixed).n_out_replace("side", 1, keep_weights=True).build()
    with torch.no_grad():
        mixed.module.fc.layer.weight[:, -9:] = 0
    torch.testing.assert_close(network(pictures), mixed.module(pictures))


def test_kept_weights_compose(mixed, pictures):
    builder = GraphBuilder(mixed)
    for name, n in [("side", 5), ("stem", 6), ("fc", 9), ("side", 3), ("stem", 8)]:
        builder.n_out_replace(name, n, keep_weights=True)
    network = builder.build()
    torch.testing.assert_close(network(pictures), mixed.module(pictures))
    assert network.stem.weight.flatten(1).any(1).all()


@pytest.mark.parametrize(
    ("middle", "features"),
    [
        ([Apply(lambda x: x.permute(0, 2, 3, 1).flatten(1))], 64),
        ([nn.PReLU(4), Apply(lambda x: x.mean((2, 3)))], 4),
        ([nn.Conv2d(4, 8, 3, groups=4), nn.Flatten()], 32),
        ([nn.InstanceNorm2d(4, affine=True), nn.Flatten()], 64),
    ],
)
def test_kept_weights_follow_their_channels(pictures, middle, features):
    builder = between(*middle, features=features)
    expected = builder.build()(pictures)
    torch.testing.assert_close(builder.n_out_replace("0", 7, keep_weights=True).build()(pictures), expected)


def test_a_width_goes_through_a_view_with_a_written_size(pictures):
    class LeNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.fc = nn.Conv2d(3, 4, 3), nn.Linear(64, 2)

        def forward(self, x):
            return self.fc(self.conv(x).view(-1, 4 * 4 * 4))

    source = LeNet()
    network = GraphBuilder(source, (3, 6, 6)).n_out_replace("conv", 8, keep_weights=True).build()
    torch.testing.assert_close(network(pictures), source(pictures))


@pytest.mark.parametrize(
    ("middle", "n", "keep", "message"),
    [
        (Apply(lambda x: x.reshape(-1, 4, 16)), 8, False, r"'1' \(Apply\) is in the way"),
        (nn.GroupNorm(2, 4), 5, False, r"'1' \(GroupNorm\) is in the way"),
        (nn.Conv2d(4, 4, 1, groups=2), 5, False, "2 groups"),
        (nn.GroupNorm(1, 4), 8, True, r"'1' \(GroupNorm\) is in the way. It mixes the channels"),
        (Apply(lambda x: x.mean(1, keepdim=True).expand(-1, 4, -1, -1)), 8, True, "It mixes the channels"),
    ],
)
def test_the_operation_in_the_way_is_named(middle, n, keep, message):
    with pytest.raises(UsageError, match=message):
        between(middle, nn.Flatten(), features=64).n_out_replace("0", n, keep_weights=keep)


def test_the_input_cannot_be_coupled():
    class Skip(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(4, 4)

        def forward(self, x):
            return x + self.fc(x)

    with pytest.raises(UsageError, match=r"'input' \(input\) is in the way"):
        GraphBuilder(Skip(), (4,)).n_out_replace("fc", 5)


@pytest.mark.parametrize("head", ["test_linear", "test_deep"])
def test_a_head_follows_a_new_width(mixed, pictures, head):
    network = GraphBuilder(mixed).replace_head(Head(head, 2)).n_out_replace("fc", 11).build()
    assert next(network.out.parameters()).shape[1] == 11
    assert network(pictures).shape == (5, 2)


@pytest.mark.parametrize("n", [1, 4])
def test_a_first_convolution_takes_other_channels(mixed, pictures, n):
    network = GraphBuilder(mixed).n_in_replace("stem", n).build()
    assert (network.input_shapes, new(network)) == (((n, 6, 6),), ["stem"])
    kept = GraphBuilder(mixed).n_in_replace("stem", n, keep_weights=True).build()
    grey = pictures[:, :1]
    torch.testing.assert_close(kept(grey.expand(-1, n, -1, -1)), mixed.module(grey.expand(-1, 3, -1, -1)))


def test_n_in_replace_mends_a_removal(mixed, pictures):
    network = GraphBuilder(mixed).remove_vertex("fc").n_in_replace("out", 54).build()
    assert new(network) == ["out"]
    assert network(pictures).shape == (5, 3)


@pytest.mark.parametrize(("name", "every"), [("resnet18", 9), ("mobilenet_v3_small", 11)])
@pytest.mark.parametrize("keep_weights", [False, True])
def test_a_sample_of_the_sweep(name, every, keep_weights):
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "width_sweep.py"))
    torch.manual_seed(0)
    results = list(script["sweep"](script["untrained"](name), every, keep_weights))
    assert len(results) >= 3
    assert [result for result in results if result[1] != "built"] == []
