"""Build the expected network by hand, copy the weights, train both for a few steps, and compare."""

import copy
import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from zoo import Dense, FineTuneConfiguration, GraphBuilder
from zoo.graph.blueprint import blueprint, rebuild
from zoo.graph.specs.layers import Head

RATE, L2 = 0.1, 0.01
SETTINGS = FineTuneConfiguration(optimizer="sgd", learning_rate=RATE, l2=L2)
ROWS = torch.randn(8, 4, generator=torch.Generator().manual_seed(2))


def train(module, optimizer, *inputs):
    module.train()
    torch.manual_seed(3)
    for _ in range(4):
        outputs = module(*inputs)
        labels = torch.arange(len(inputs[0])) % 2
        optimizer.zero_grad()
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        sum(functional.cross_entropy(output, labels) for output in outputs).backward()
        optimizer.step()


def optimizer_of(network):
    settings = network.configuration
    groups = [
        {
            "params": group.parameters,
            "lr": settings.learning_rate if group.learning_rate is None else group.learning_rate,
            "weight_decay": settings.l2 if group.l2 is None else group.l2,
        }
        for group in network.parameter_groups()
    ]
    return torch.optim.SGD(groups)


class ByHand(nn.Module):
    def __init__(self, forward, **layers):
        super().__init__()
        self.layers = nn.ModuleDict(layers)
        self.function = forward

    def forward(self, *inputs):
        return self.function(self.layers, *inputs)


def compare(network, expected, *inputs, frozen=()):
    """`expected` has a plain layer for each of the network's weighted vertices, under the same name."""
    state = {key.replace(".layer.", "."): value.clone() for key, value in network.state_dict().items()}
    expected.layers.load_state_dict(state)
    trained = [p for name, layer in expected.layers.items() if name not in frozen for p in layer.parameters()]
    train(expected, torch.optim.SGD(trained, lr=RATE, weight_decay=L2), *inputs)
    train(network, optimizer_of(network), *inputs)
    after = {key.replace(".layer.", "."): value for key, value in network.state_dict().items()}
    torch.testing.assert_close(after, dict(expected.layers.state_dict()))
    torch.testing.assert_close(network.eval()(*inputs), expected.eval()(*inputs))
    for key in state:
        assert after[key].equal(state[key]) == (key.partition(".")[0] in frozen), key


def by_hand_chain(a, b, c, middle=torch.tanh):
    return ByHand(
        lambda m, x: m.last(middle(m.second(m.first(x).tanh()))),
        first=nn.Linear(4, a),
        second=nn.Linear(a, b),
        last=nn.Linear(b, c),
    )


def start(module):
    return GraphBuilder(module, input_shape=(4,)).fine_tune_configuration(SETTINGS)


def test_settings_alone(chain):
    network = (
        start(chain).fine_tune_configuration(FineTuneConfiguration(activation="relu", init="zero")).build()
    )
    torch.testing.assert_close(network.state_dict(), chain.state_dict(), rtol=0, atol=0)
    compare(network, by_hand_chain(5, 6, 3), ROWS)


def test_configured_dropout_acts_on_the_inputs_of_trainable_layers(chain):
    builder = start(chain).set_feature_extractor("first")
    network = builder.fine_tune_configuration(FineTuneConfiguration(dropout=0.25)).build()
    expected = by_hand_chain(5, 6, 3)

    def forward(m, x):
        x = m.second(functional.dropout(m.first(x).tanh(), 0.25, m.training)).tanh()
        return m.last(functional.dropout(x, 0.25, m.training))

    expected.function = forward
    compare(network, expected, ROWS, frozen=["first"])


@pytest.mark.parametrize(
    ("changes", "sizes", "kept"),
    [
        ({"first": 9}, (9, 6, 3), ["last"]),
        ({"last": 2}, (5, 6, 2), ["first", "second"]),
        ({"first": 9, "second": 2}, (9, 2, 3), []),
        ({"second": 2, "first": 9}, (9, 2, 3), []),
    ],
)
def test_width_changes(chain, changes, sizes, kept):
    builder = start(chain)
    for name, n in changes.items():
        builder.n_out_replace(name, n)
    network = builder.build()
    assert [group.name for group in network.parameter_groups() if not group.is_new] == kept
    for name in kept:
        assert network.get_submodule(name).layer.weight.equal(chain.get_submodule(name).layer.weight)
    compare(network, by_hand_chain(*sizes), ROWS)


def test_remove_and_add_again(chain):
    builder = start(chain).remove_vertex_keep_connections("second")
    network = builder.add_layer("second", Dense(6, activation="sigmoid"), "first").build()
    assert network.last.layer.weight.equal(chain.last.layer.weight)
    compare(network, by_hand_chain(5, 6, 3, middle=torch.sigmoid), ROWS)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right, self.last = nn.Linear(4, 3), nn.Linear(4, 2), nn.Linear(5, 2)

    def forward(self, x):
        return self.last(torch.cat([self.left(x).tanh(), self.right(x).tanh()], 1))


def test_freezing_one_of_two_branches():
    source = Branches()
    expected = ByHand(Branches.forward, **copy.deepcopy(dict(source.named_children())))
    compare(start(source).set_feature_extractor("left").build(), expected, ROWS, frozen=["left"])


@pytest.mark.parametrize(
    ("kind", "combine"),
    [
        ("merge", lambda a, b: torch.cat([a, b], 1)),
        ("add", lambda a, b: a + b),
        ("subtract", lambda a, b: a - b),
        ("product", lambda a, b: a * b),
        ("average", lambda a, b: (a + b) / 2),
        ("max", lambda a, b: torch.where(a > b, a, b)),
    ],
)
def test_a_frozen_branch_into_a_merge(chain, kind, combine):
    network = (
        start(chain)
        .set_feature_extractor("first")
        .add_inputs(extra=(2,))
        .add_layer("side", Dense(5), "extra")
        .add_vertex("both", kind, "first", "side")
        .add_layer("out", Dense(2), "both")
        .set_outputs("out")
        .build()
    )
    expected = ByHand(
        lambda m, x, extra: m.out(combine(m.first(x).tanh(), m.side(extra))),
        first=nn.Linear(4, 5),
        side=nn.Linear(2, 5),
        out=nn.Linear(10 if kind == "merge" else 5, 2),
    )
    assert (network.inputs, network.input_shapes) == (("input", "extra"), ((4,), (2,)))
    assert network.split().boundary == ("extra", "first")
    compare(network, expected, ROWS, ROWS[:, :2] + 1, frozen=["first"])


def test_a_second_output(chain):
    network = (
        start(chain).add_layer("other", Dense(2), "first", "second").set_outputs("other", "last").build()
    )
    expected = by_hand_chain(5, 6, 3)
    expected.layers["other"] = nn.Linear(11, 2)

    def forward(m, x):
        first = m.first(x).tanh()
        second = m.second(first).tanh()
        return m.other(torch.cat([first, second], 1)), m.last(second)

    expected.function = forward
    assert network.output_shapes == ((2,), (3,))
    compare(network, expected, ROWS)


@pytest.mark.parametrize(
    ("name", "boundary"),
    [("block.bn", ("stem", "block.bn")), ("side", ("block.relu@2", "side")), ("pool", ("pool",))],
)
def test_cached_against_live_training(mixed, pictures, name, boundary):
    live = GraphBuilder(mixed).fine_tune_configuration(SETTINGS).set_feature_extractor(name).build()
    cached = copy.deepcopy(live)
    split = cached.split()
    features = split.frozen(pictures)
    kept = [tensor.clone() for tensor in features]
    train(live, optimizer_of(live), pictures)
    train(split.trainable, optimizer_of(cached), *features)
    assert split.boundary == boundary
    torch.testing.assert_close(cached.state_dict(), live.state_dict())
    torch.testing.assert_close(list(features), kept, rtol=0, atol=0)
    assert not cached.out.weight.equal(mixed.module.out.weight)


def test_frozen_weights_and_statistics_stay_bit_for_bit_under_l2(mixed, pictures):
    source = copy.deepcopy(mixed.module.state_dict())
    network = GraphBuilder(mixed).set_feature_extractor("block").build()
    train(network, torch.optim.AdamW(network.parameters(), weight_decay=0.5), pictures)
    for key, value in network.state_dict().items():
        assert value.equal(source[key]) == key.startswith(("stem", "block")), key
    torch.testing.assert_close(mixed.module.state_dict(), source, rtol=0, atol=0)


def test_save_and_load(mixed, pictures, tmp_path):
    builder = GraphBuilder(mixed).fine_tune_configuration(SETTINGS).set_feature_extractor("block")
    network = builder.n_out_replace("side", 1).replace_head(Head("test_deep", 2)).build()
    train(network, optimizer_of(network), pictures)
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    loaded = rebuild(json.loads(json.dumps(blueprint(network))))
    loaded.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    assert not any(group.is_new for group in loaded.parameter_groups())
    for each in (network, loaded):
        train(each, optimizer_of(each), pictures)
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0)
