import pytest
import torch
from torch import nn

import zoo
from zoo import Dense, FineTuneConfiguration, GraphBuilder, UsageError
from zoo.fit.scorer import Scorer
from zoo.graph.backbones import build_backbone
from zoo.graph.specs import layers
from zoo.graph.specs.layers import Conv, Head


def trainable(network):
    return [group.name for group in network.parameter_groups()]


def test_freezing_adds_up_and_a_container_means_its_output(mixed):
    builder = GraphBuilder(mixed).set_feature_extractor("block")
    assert trainable(builder.build()) == ["depthwise", "side", "norm", "fc", "out"]
    builder.set_feature_extractor("side").set_feature_extractor("depthwise")
    assert trainable(builder.build()) == ["norm", "fc", "out"]
    assert GraphBuilder(builder.build()).unfreeze().build().summary().frozen_parameters == 0


@pytest.mark.parametrize(
    "edit",
    [
        lambda b: b.set_feature_extractor("blok"),
        lambda b: b.n_out_replace("blok", 3),
        lambda b: b.n_in_replace("blok", 3),
        lambda b: b.remove_vertex("blok"),
        lambda b: b.remove_vertex_keep_connections("blok"),
        lambda b: b.remove_vertex_and_connections("blok"),
        lambda b: b.add_layer("x", Dense(2), "blok"),
        lambda b: b.add_vertex("x", "add", "stem", "blok"),
        lambda b: b.set_outputs("blok"),
    ],
)
def test_a_misspelt_name_is_an_error_that_offers_the_nearest(mixed, edit):
    with pytest.raises(UsageError, match="Did you mean 'block'"):
        edit(GraphBuilder(mixed))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda b: b.n_out_replace("fc", 4).set_feature_extractor("fc"), "untrained weights of fc"),
        (lambda b: b.set_feature_extractor("fc").n_out_replace("side", 4), "which is frozen"),
        (lambda b: b.add_layer("fc", Dense(2), "pool"), "taken"),
        (lambda b: b.add_layer("block", Dense(2), "pool"), "taken"),
        (lambda b: b.add_layer("a b", Dense(2), "pool"), "can't name a vertex"),
        (lambda b: b.add_layer("x", Conv(2), "fc"), "needs a feature map"),
        (lambda b: b.add_layer("x", Conv(2, 9), "pool"), r"'x' can't take 'pool' \[batch, 6, 3, 3\]"),
        (lambda b: b.add_layer("x", Dense("classes"), "fc"), "class count"),
        (lambda b: b.add_layer("x", Dense(0), "fc"), "greater than 0"),
        (lambda b: b.add_vertex("x", "add", "stem", "side"), r"\[4, 6, 6\] and 'side' \[2, 6, 6\]"),
        (lambda b: b.add_vertex("x", "subtract", "stem", "stem", "stem"), "takes two"),
        (lambda b: b.n_out_replace("fc", 4, "he"), "n_out_replace: init"),
        (lambda b: b.n_out_replace("pool", 4), "nearest before it is 'side'"),
        (lambda b: b.remove_vertex("cat"), "has depthwise, side"),
        (lambda b: b.remove_vertex("fc").build(), r"'out' can't take 'drop' \[batch, 54\]"),
        (lambda b: b.remove_vertex_keep_connections("fc").build(), "'drop' needs 'fc'"),
        (lambda b: b.remove_vertex_keep_connections("out").build(), "output 'out' was removed"),
        (lambda b: b.remove_vertex_and_connections("out").build(), "no output"),
        (lambda b: b.remove_vertex_keep_connections("fc").add_layer("fc", Dense(7), "out"), "needs 'fc'"),
        (
            lambda b: b.remove_vertex_and_connections("fc").add_layer("fc", Dense(7), "pool").build(),
            "removed",
        ),
        (lambda b: b.set_outputs("size").build(), "no tensor"),
    ],
)
def test_refusals(mixed, edit, message):
    with pytest.raises(UsageError, match=message):
        edit(GraphBuilder(mixed))


def test_a_refused_edit_changes_nothing(mixed, pictures):
    builder = GraphBuilder(mixed).set_feature_extractor("norm")
    with pytest.raises(UsageError):
        builder.n_out_replace("side", 4)
    network = builder.build()
    assert len(network.edits) == 1
    assert network(pictures).equal(mixed.module(pictures))


def test_remove_vertex_bridges_a_whole_block(mixed, pictures):
    network = GraphBuilder(mixed).remove_vertex("block").build()
    mixed.module.block = nn.Identity()
    assert network(pictures).equal(mixed.module(pictures))
    assert network.state_dict().keys() == mixed.module.state_dict().keys()


def test_a_struck_branch_leaves_the_rest_of_its_merge(mixed, pictures):
    network = GraphBuilder(mixed).remove_vertex_and_connections("block.conv2").set_outputs("block").build()
    assert network(pictures).equal(mixed.module.stem(pictures).relu())
    assert trainable(network) == ["stem"]
    network = GraphBuilder(mixed).remove_vertex_and_connections("side").set_outputs("cat").build()
    assert network.output_shapes == ((4, 6, 6),)


def test_a_branch_is_struck_from_a_module_that_merges():
    class Sum(nn.Module):
        def forward(self, *inputs):
            return sum(inputs)

    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right, self.sum = nn.Linear(2, 2), nn.Linear(2, 2), Sum()

        def forward(self, x):
            return self.sum(self.left(x), self.right(x))

    source, rows = Pair(), torch.ones(3, 2)
    network = GraphBuilder(source, (2,)).remove_vertex_and_connections("left").build()
    assert network(rows).equal(source.right(rows))


def test_a_replacement_may_read_a_layer_added_after_its_consumers(mixed, pictures):
    builder = GraphBuilder(mixed).remove_vertex_keep_connections("block")
    builder.add_layer("squeeze", Conv(2, 1, activation="relu"), "stem")
    network = builder.add_layer("block", Conv(4, padding="same"), "squeeze").build()
    assert trainable(network)[:4] == ["stem", "squeeze", "block", "depthwise"]
    assert network(pictures).shape == (5, 3)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (Conv(5, 2, padding="same"), (5, 6, 6)),
        (Conv(5, stride=2, padding="same"), (5, 3, 3)),
        (Dense(5), (5,)),
        (Head("test_deep", 5), (5,)),
        (layers.MaxPool(), (4, 3, 3)),
        (layers.AveragePool(3, stride=1), (4, 4, 4)),
        (layers.GlobalPool("max"), (4,)),
        (layers.BatchNorm(), (4, 6, 6)),
        (layers.Dropout(0.1), (4, 6, 6)),
        (layers.Flatten(), (144,)),
        (layers.Activation("gelu"), (4, 6, 6)),
        (nn.LazyConv2d(7, 1), (7, 6, 6)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_each_layer_infers_its_input(mixed, pictures, layer, shape):
    network = GraphBuilder(mixed).add_layer("new", layer, "block").set_outputs("new").build()
    assert network.output_shapes == (shape,)
    assert network.train()(pictures).shape == (5, *shape)


def test_settings_after_the_edits_give_the_same_network(mixed, pictures):
    settings = FineTuneConfiguration(activation="elu", init="relu", dropout=0.2, seed=4)

    def edit(builder):
        return builder.n_out_replace("fc", 9).replace_head(Head("test_deep", 2))

    early = edit(GraphBuilder(mixed).fine_tune_configuration(settings)).build()
    late = edit(GraphBuilder(mixed)).fine_tune_configuration(settings).build()
    assert repr(early) == repr(late)
    assert isinstance(late.fc.activation, nn.ELU)
    assert early(pictures).equal(late(pictures))


def test_a_layers_own_settings_win_and_the_output_gives_logits(chain):
    network = (
        GraphBuilder(chain, (4,))
        .fine_tune_configuration(FineTuneConfiguration(activation="relu", dropout=0.5, init="relu"))
        .add_layer("a", Dense(3), "second")
        .add_layer("b", Dense(3, activation="identity", dropout=0, init="zero", learning_rate=0, l2=0.1), "a")
        .add_layer("c", Dense(2), "b")
        .set_outputs("c")
        .build()
    )
    kinds = [type(layer.activation) for layer in (network.second, network.a, network.b, network.c)]
    assert kinds == [nn.Tanh, nn.ReLU, nn.Identity, type(None)]
    assert (network.a.dropout, network.b.dropout) == (0.5, 0)
    assert not network.b.layer.weight.any()
    assert [(g.learning_rate, g.l2) for g in network.parameter_groups()[-2:]] == [(0, 0.1), (None, None)]


def test_dropout_set_to_zero_is_no_dropout(mixed, pictures):
    builder = GraphBuilder(mixed).set_feature_extractor("pool")
    dropping = builder.fine_tune_configuration(FineTuneConfiguration(dropout=0.3)).build()
    network = GraphBuilder(dropping).fine_tune_configuration(FineTuneConfiguration(dropout=0)).build()
    assert not dropping.train()(pictures).equal(mixed.module(pictures))
    assert network.train()(pictures).equal(mixed.module(pictures))


@pytest.mark.parametrize(("init", "variance"), [("xavier", 2 / 500), ("relu", 2 / 400), (0.3, 0.09)])
def test_initialisation(init, variance):
    builder = GraphBuilder(nn.Identity(), (400,)).fine_tune_configuration(FineTuneConfiguration(seed=0))
    layer = builder.replace_head(Dense(100, init=init)).build().head.layer
    assert layer.weight.var().item() == pytest.approx(variance, rel=0.03)
    assert layer.weight.abs().max() > 3 * variance**0.5  # a uniform draw stops at 1.73 deviations
    assert not layer.bias.any()


def test_a_layer_that_no_output_needs_is_pruned_with_a_note(chain):
    summary = GraphBuilder(chain, (4,)).add_layer("spare", Dense(2), "first").build().summary()
    assert [row.name for row in summary.rows] == ["input", "first", "second", "last"]
    assert "spare" in summary.notes[0]


def test_replace_head_keeps_the_name_and_replaces_an_earlier_head(mixed):
    builder = GraphBuilder(mixed).replace_head(Head("test_deep", 4))
    network = GraphBuilder(builder.build()).replace_head(Head("test_linear", 2)).freeze_features().build()
    assert (network.outputs, network.output_shapes, trainable(network)) == (("out",), ((2,),), ["out"])
    assert network.output_layer is network.out


def test_replace_head_adds_one_after_features(mixed):
    for last, features in (("block", 4), ("fc", 7)):
        network = GraphBuilder(mixed).set_outputs(last).replace_head(Dense(2)).freeze_features().build()
        assert (network.outputs, trainable(network)) == (("head",), ["head"])
        assert network.split().linear.in_features == features


@pytest.mark.parametrize("layer", [Dense(2), Conv(2, 1)])
def test_replace_head_of_a_convolutional_classifier(pictures, layer):
    steps = [nn.Conv2d(3, 4, 3), nn.Conv2d(4, 9, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    backbone = zoo.Backbone(module=nn.Sequential(*steps), input_shape=(3, 6, 6), classifier="1")
    network = GraphBuilder(backbone).replace_head(layer).freeze_features().build()
    logits, embedding = Scorer(network).eval()(pictures)
    assert trainable(network) == ["1"]
    torch.testing.assert_close(embedding, steps[0](pictures).mean((2, 3)))
    torch.testing.assert_close(logits, embedding @ network.output_layer.layer.weight.flatten(1).T)


def test_freeze_features_stops_at_untrained_layers_until_they_are_trained(mixed):
    network = GraphBuilder(mixed).n_out_replace("side", 3).build()
    assert trainable(GraphBuilder(network).freeze_features().build()) == ["side", "norm", "fc", "out"]
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1
    assert trainable(GraphBuilder(network).freeze_features().build()) == ["out"]


def test_a_backbones_fixed_weights_stay_fixed(mixed):
    mixed.module.stem.requires_grad_(False)
    assert "stem" not in trainable(GraphBuilder(mixed).unfreeze().build())


@pytest.fixture(scope="module")
def vgg16():
    return build_backbone(zoo.Choice(name="vgg16"), zoo.BackboneRequest(weights=False))


def test_the_first_vgg16_surgery(vgg16):
    network = (
        GraphBuilder(vgg16)
        .fine_tune_configuration(FineTuneConfiguration(optimizer="adam", learning_rate=3e-5))
        .set_feature_extractor("fc2")
        .remove_vertex_keep_connections("predictions")
        .add_layer("predictions", Dense(5, init=0.2 * 2 / (4096 + 5)), "fc2")
        .build()
    )
    assert network.summary().trainable_parameters == 20_485
    assert network.split().linear is network.predictions.layer


def test_the_second_vgg16_surgery(vgg16):
    settings = FineTuneConfiguration(activation="leaky_relu", init="relu", dropout=0.5, optimizer="nesterov")
    network = (
        GraphBuilder(vgg16)
        .fine_tune_configuration(settings)
        .set_feature_extractor("block5_pool")
        .n_out_replace("fc2", 1024, "xavier")
        .remove_vertex_and_connections("predictions")
        .add_layer("fc3", Dense(256, activation="tanh"), "fc2")
        .add_layer("newpredictions", Dense(5), "fc3")
        .set_outputs("newpredictions")
        .build()
    )
    summary = network.summary()
    assert summary.trainable_parameters == 107_223_557
    kinds = ["Linear+ReLU", "Linear+LeakyReLU", "Linear+Tanh", "Linear"]
    assert [row.type for row in summary.rows[-4:]] == kinds
    assert network.split().boundary == ("block5_pool",)
