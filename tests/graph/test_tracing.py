import copy
import dataclasses
from collections import OrderedDict, UserDict, namedtuple
from types import SimpleNamespace

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional

import zoo
from zoo import Backbone, Dense, GraphBuilder, UsageError

ROWS = torch.randn(6, 4, generator=torch.Generator().manual_seed(0))


def names(network):
    return [row.name for row in network.summary().rows]


def holding(forward, **children):
    """A module with this forward and these children."""
    module = type("Custom", (nn.Module,), {"forward": forward})()
    for name, child in children.items():
        setattr(module, name, child)
    return module


def around(module):
    return nn.Sequential(nn.Linear(4, 4), module, nn.Linear(4, 2))


def test_names_are_paths_and_second_calls_are_numbered(mixed, pictures):
    network = GraphBuilder(mixed).build()
    assert names(network)[:8] == [
        *("input", "stem", "block.conv1", "block.bn", "block.relu"),
        *("block.conv2", "block.add", "block.relu@2"),
    ]
    assert network(pictures).equal(mixed.module(pictures))
    assert network.state_dict().keys() == mixed.module.state_dict().keys()


def test_a_container_called_twice_shares_its_weights():
    inner = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    source = holding(lambda self, x: self.inner(self.inner(x)), inner=inner)
    network = GraphBuilder(source, (4,)).build()
    assert names(network) == ["input", "inner.0", "inner.1", "inner@2.0", "inner@2.1"]
    assert network.summary().total_parameters == 20
    assert GraphBuilder(source, (4,)).set_feature_extractor("inner").build().parameter_groups() == []
    with pytest.raises(UsageError, match="shares its weights"):
        GraphBuilder(source, (4,)).n_in_replace("inner.0", 3)


def by_value(self, x):
    return self.fc(x) if x.sum() > 0 else -self.fc(x)


def through_a_view(self, x):
    x = self.fc(x)
    x[:, :2].mul_(3)
    return x


def noisy_in_training(self, x):
    return self.fc(x + torch.randn_like(x) if self.training else x)


@pytest.mark.parametrize("forward", [by_value, through_a_view, noisy_in_training])
def test_what_one_graph_cannot_hold_is_one_vertex(forward):
    source = around(holding(forward, fc=nn.Linear(4, 4)))
    network = GraphBuilder(source, (4,)).build()
    assert names(network) == ["input", "0", "1", "2"]
    for mode in (True, False):
        torch.manual_seed(0)
        expected = source.train(mode)(ROWS)
        torch.manual_seed(0)
        assert network.train(mode)(ROWS).equal(expected)
    with pytest.raises(UsageError, match="'1' is one vertex"):
        GraphBuilder(network).set_feature_extractor("1.fc")


def test_an_untraceable_root_is_one_vertex():
    network = GraphBuilder(holding(by_value, fc=nn.Linear(4, 4)), (4,)).replace_head(Dense(2)).build()
    assert names(network) == ["input", "model", "head"]


def test_a_classifier_inside_an_opaque_vertex_is_replaced():
    source = holding(by_value, fc=nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 9)))
    builder = GraphBuilder(Backbone(module=source, input_shape=(4,), classifier="fc.1"))
    network = builder.replace_head(Dense(2)).freeze_features().build()
    assert network.split().linear.in_features == 3
    assert network.summary().total_parameters == 15 + 8
    assert source(ROWS).shape == (6, 9)


def test_checks_of_shapes_do_not_hide_the_layers():
    def forward(self, x):
        assert x.dim() == 2, "rows, please"
        if x.shape[-1] != 4:
            x = functional.pad(x, (0, 4 - x.shape[-1]))
        return self.fc(x)

    source = holding(forward, fc=nn.Linear(4, 2))
    assert names(GraphBuilder(source, (4,)).build()) == ["input", "fc"]
    assert GraphBuilder(source, (3,)).build()(ROWS[:, :3]).equal(source(ROWS[:, :3]))


def test_a_branch_on_the_batch_size_is_not_baked_in():
    inner = holding(lambda self, x: self.fc(x) * (2 if x.shape[0] == 1 else 1), fc=nn.Linear(4, 4))
    source = around(inner)
    assert GraphBuilder(source, (4,)).build()(ROWS[:1]).equal(source(ROWS[:1]))


def test_a_write_in_place_reaches_later_readers():
    def forward(self, x):
        x = self.fc(x)
        x.clamp_(min=0)
        return x + 1

    source = holding(forward, fc=nn.Linear(4, 4))
    network = GraphBuilder(source, (4,)).build()
    assert names(network) == ["input", "fc", "clamp_", "add"]
    assert network(ROWS).equal(source(ROWS))


def test_an_in_place_activation_spares_a_new_reader(mixed, pictures):
    normed, _ = GraphBuilder(mixed).set_outputs("block.bn", "out").build()(pictures)
    assert normed.min() < 0


@pytest.mark.parametrize(
    "random",
    [
        nn.Dropout(0.5),
        torchvision.ops.StochasticDepth(0.5, "row"),
        holding(lambda self, x: functional.dropout(self.same(x), 0.5, self.training), same=nn.Identity()),
    ],
)
def test_randomness_acts_only_in_trainable_parts_in_training(random):
    source = around(random).eval()
    trainable = GraphBuilder(source, (4,)).set_feature_extractor("0").build()
    frozen = GraphBuilder(source, (4,)).set_feature_extractor("1").build()
    torch.manual_seed(0)
    assert trainable(ROWS).equal(source(ROWS))
    assert frozen.train()(ROWS).equal(source(ROWS))
    assert not trainable.train()(ROWS).equal(source(ROWS))
    assert trainable.split().linear is None


def test_buffers_follow_the_state_that_is_loaded():
    source = holding(lambda self, x: self.fc(x - self.mean.view(1, -1) + torch.ones(4)), fc=nn.Linear(4, 2))
    source.register_buffer("mean", torch.zeros(4))
    network = GraphBuilder(source, (4,)).build()
    source.mean += 3
    network.load_state_dict(source.state_dict())
    torch.testing.assert_close(network.double()(ROWS.double()).float(), source(ROWS))


def test_the_source_keeps_its_mode_weights_and_gradients(mixed):
    for source in (mixed.module.train(), GraphBuilder(mixed).build().train()):
        before = copy.deepcopy(source.state_dict())
        GraphBuilder(source, (3, 6, 6)).n_out_replace("fc", 7).set_feature_extractor("pool").build()
        assert all(module.training for module in source.modules())
        assert all(parameter.requires_grad for parameter in source.parameters())
        torch.testing.assert_close(source.state_dict(), before, rtol=0, atol=0)


def test_vertices_may_have_the_names_of_the_networks_attributes():
    source = holding(lambda self, x: self.outputs(self.backbone(x)), backbone=nn.Linear(4, 3))
    source.outputs = nn.Linear(3, 2)
    network = GraphBuilder(source, (4,)).build()
    assert (network.backbone, network.outputs) == (None, ("outputs",))
    assert copy.deepcopy(network)(ROWS).equal(source(ROWS))
    assert network.state_dict().keys() == source.state_dict().keys()


def test_several_inputs_and_a_dictionary_of_outputs():
    source = holding(lambda self, a, b, mask=None: {"sum": self.fc(a) + b, "b": -b}, fc=nn.Linear(4, 2))
    network = GraphBuilder(source, {"a": (4,), "b": (2,)}).build()
    assert (network.inputs, network.outputs) == (("a", "b"), ("add", "neg"))
    assert network(ROWS, ROWS[:, :2])[0].equal(source(ROWS, ROWS[:, :2])["sum"])


@pytest.mark.parametrize(
    ("shape", "message"),
    [(None, "input_shape="), ((0,), "greater than 0"), ((5,), r"'first' can't take 'input' \[batch, 5\]")],
)
def test_a_wrong_input_shape(chain, shape, message):
    with pytest.raises(UsageError, match=message):
        GraphBuilder(chain, shape)


@dataclasses.dataclass
class ModelOutput(OrderedDict):
    """As in transformers: a dataclass and a dictionary at once, which also takes an index and hides None."""

    tokens: torch.Tensor = None
    mask: torch.Tensor = None
    pooled: torch.Tensor = None

    def __setattr__(self, key, value):
        super().__setattr__(key, value)
        if value is not None:
            super().__setitem__(key, value)

    __setitem__ = __setattr__

    def __getitem__(self, key):
        return super().__getitem__(key) if isinstance(key, str) else tuple(self.values())[key]


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    tokens: torch.Tensor
    mask: None
    pooled: torch.Tensor


Named = namedtuple("Named", ["tokens", "mask", "pooled"])
RESULTS = [ModelOutput, Record, Named, SimpleNamespace, dict, UserDict]


def read(result, key):
    return result[key] if isinstance(result, dict | UserDict) else getattr(result, key)


def encoder(kind):
    """It can't be traced, and gives its results in a container."""

    def forward(self, x):
        tokens = by_value(self, x)
        return kind(tokens=tokens, mask=None, pooled=tokens.tanh())

    return holding(forward, fc=nn.Linear(4, 4))


@pytest.mark.parametrize("kind", RESULTS)
def test_each_part_of_an_opaque_result_is_a_vertex(kind):
    network = GraphBuilder(source := encoder(kind), (4,)).build()
    assert network.outputs == ("model:tokens", "model:pooled")
    assert network(ROWS)[1].equal(read(source(ROWS), "pooled"))


@pytest.mark.parametrize("kind", RESULTS)
def test_a_classifier_that_reads_such_a_result_is_replaced(kind):
    def forward(self, x):
        result = self.encoder(x)
        assert isinstance(result, kind) and getattr(result, "mask", None) is None
        return ModelOutput(tokens=self.classifier(read(result, "pooled")))

    source = holding(forward, encoder=encoder(kind), classifier=nn.Linear(4, 9))
    assert GraphBuilder(source, (4,)).build()(ROWS).equal(source(ROWS)[0])
    network = GraphBuilder(source, (4,)).replace_head(Dense(2)).set_feature_extractor("encoder").build()
    assert names(network) == ["input", "encoder", "encoder:pooled", "classifier"]
    assert copy.deepcopy(network).split().frozen(ROWS)[0].equal(read(source.encoder(ROWS), "pooled"))


@pytest.mark.parametrize("kind", RESULTS)
def test_a_container_reaches_an_opaque_module_as_it_was_given(kind):
    def inner(self, result):
        assert type(result) is kind
        return by_value(self, read(result, "pooled"))

    def forward(self, x):
        return self.inner(kind(tokens=x, mask=None, pooled=-x))

    source = holding(forward, inner=holding(inner, fc=nn.Linear(4, 2)))
    network = GraphBuilder(source, (4,)).build()
    assert network.outputs == ("inner",) and network(ROWS).equal(source(ROWS))


def test_only_the_tensors_of_a_nested_result_are_outputs():
    def forward(self, x):
        return {"name": "mine", "logits": by_value(self, x), "states": (x + 1, x + 2), "none": ()}

    network = GraphBuilder(holding(forward, fc=nn.Linear(4, 2)), (4,)).build()
    assert network.outputs == ("model:logits", "model:states:0", "model:states:1")


def test_code_that_treats_a_proxy_otherwise_is_one_vertex():
    source = holding(
        lambda self, x: self.fc(x) * (2 if isinstance(x, torch.Tensor) else 1), fc=nn.Linear(4, 2)
    )
    assert GraphBuilder(source, (4,)).build()(ROWS).equal(source(ROWS))


def test_a_head_that_may_follow_the_old_one_is_announced():
    source = holding(by_value, fc=nn.Linear(4, 9))
    (note,) = GraphBuilder(source, (4,)).replace_head(Dense(2)).build().summary().notes
    assert "'model.fc' stays" in note and "classifier=PATH" in note
    assert not GraphBuilder(around(nn.ReLU()), (4,)).replace_head(Dense(2)).build().summary().notes


def test_a_network_with_such_results_trains_and_exports(colours, tmp_path):
    def body(self, x):
        x = x.to(self.conv.weight.dtype) if x.dtype != self.conv.weight.dtype else x
        return ModelOutput(tokens=self.conv(x).flatten(2).mT)

    def forward(self, x):
        return ModelOutput(tokens=self.classifier(self.vit(x).tokens.mean(1)))

    torch.manual_seed(0)
    source = holding(forward, vit=holding(body, conv=nn.Conv2d(3, 8, 4, 4)), classifier=nn.Linear(8, 9))
    network = GraphBuilder(source, (3, 8, 8)).replace_head(Dense(3)).freeze_features().build()
    assert "vit:tokens" in names(network)
    model = zoo.train(colours, tmp_path / "model", network=network)
    assert model.predict(next((colours / "red").iterdir()))[0].label == "red"
