import copy
import gc
import json
import weakref
from xml.etree import ElementTree

import onnxruntime
import pytest
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from zoo import Dense, FineTuneConfiguration, GraphBuilder
from zoo.fit.scorer import Scorer
from zoo.graph.drawing import svg
from zoo.graph.specs.layers import Head


@pytest.fixture
def vit():
    torch.manual_seed(0)
    return VisionTransformer(
        img_size=6, patch_size=3, embed_dim=8, depth=2, num_heads=2, num_classes=4, attn_drop_rate=0.5
    ).eval()


def probe(source, layer=None):
    return GraphBuilder(source, (3, 6, 6)).replace_head(layer or Dense(2)).freeze_features().build()


def test_the_summary_counts_and_folds(mixed):
    network = GraphBuilder(mixed).set_feature_extractor("block.bn").replace_head(Dense(2)).build()
    whole, folded = network.summary(), network.summary(depth=1)
    assert whole.total_parameters == folded.total_parameters == sum(p.numel() for p in network.parameters())
    assert whole.frozen_parameters == folded.frozen_parameters == 112 + 148 + 8
    block = folded.rows[2]
    assert (block.name, block.inputs, block.shape, block.state) == (
        "block",
        ("stem",),
        (4, 6, 6),
        "partly frozen",
    )
    assert repr(whole).splitlines()[-5].split() == ["out", "Linear", "drop", "[batch,", "2]", "16", "new"]
    assert json.loads(json.dumps(whole.as_dict()))["trainable_parameters"] == whole.trainable_parameters


def test_the_drawing_marks_frozen_and_new_parts_and_keeps_names_as_text():
    source = nn.Sequential()
    source.add_module("<script>&", nn.Linear(4, 4))
    source.add_module("out", nn.Linear(4, 4))
    network = GraphBuilder(source, (4,)).replace_head(Dense(2)).freeze_features().build()
    boxes = [list(box.itertext()) for box in ElementTree.fromstring(svg(network)).findall("{*}g")]
    assert [(box[0], box[-1]) for box in boxes[1:]] == [("<script>&", "frozen"), ("out", "new, output")]


def test_the_drawing_folds_a_large_network(vit):
    network = probe(vit)
    assert ">blocks.1.attn<" in svg(network) and "qkv" not in svg(network)
    assert ">blocks.1.attn.qkv<" in svg(network, depth=4)


def test_a_linear_probe_splits_into_features_and_one_layer(mixed, pictures):
    network = probe(mixed, Head("test_linear", 2)).train()
    split = network.split()
    assert split.linear is network.out
    assert split.boundary_shapes == ((7,),)
    assert split.linear(*split.frozen(pictures)).equal(network(pictures))
    assert probe(mixed, Head("test_deep", 2)).split().linear is None
    assert probe(mixed, Dense(2, activation="tanh")).split().linear is None
    assert probe(mixed, Dense(2, dropout=0.5)).split().linear is None


def test_pooling_before_the_output_layer_joins_the_frozen_side(mixed):
    builder = GraphBuilder(mixed).set_outputs("block").replace_head(Dense(2)).set_feature_extractor("block")
    assert builder.build().split().boundary_shapes == ((4,),)


def test_with_nothing_frozen_the_trainable_part_takes_the_inputs(mixed, pictures):
    split = GraphBuilder(mixed).build().split()
    assert (split.frozen, split.boundary, split.linear) == (None, ("input",), None)
    assert split.trainable(pictures).equal(mixed.module(pictures))
    assert GraphBuilder(nn.Identity(), (2,)).replace_head(Dense(2)).build().split().linear is not None


def test_a_transformer_splits_at_every_vertex_into_batch_first_tensors(vit, pictures):
    network = GraphBuilder(vit, (3, 6, 6)).build()
    names = [row.name for row in network.summary().rows if not row.name.startswith(("input", "blocks.1"))]
    for name in names:
        split = GraphBuilder(network).set_feature_extractor(name).build().split()
        features = split.frozen(pictures) if split.frozen else (pictures,)
        assert [tensor.shape for tensor in features] == [(5, *shape) for shape in split.boundary_shapes], name
        assert split.trainable(*features).equal(vit(pictures)), name


def test_a_tensor_that_is_only_measured_is_not_cached(pictures):
    class Sized(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.fc, self.out = nn.Conv2d(3, 1, 3), nn.Linear(16, 3), nn.Linear(3, 2)

        def forward(self, x):
            return self.out(self.fc(self.conv(x).view(x.size(0), -1)))

    source = Sized()
    split = GraphBuilder(source, (3, 6, 6)).set_feature_extractor("conv").build().split()
    assert split.boundary == ("conv",)
    assert split.trainable(*split.frozen(pictures)).equal(source(pictures))


def test_attention_dropout_acts_only_where_it_trains(vit, pictures):
    assert "scaled_dot_product_attention" in [row.type for row in probe(vit).summary().rows]
    for frozen, is_same in (("blocks.0", False), ("blocks.1", True)):
        network = GraphBuilder(vit, (3, 6, 6)).set_feature_extractor(frozen).build().train()
        assert network(pictures).equal(vit(pictures)) == is_same


def test_the_split_at_the_output_layer_runs_in_inference_mode_and_leaves_the_mode(mixed, pictures):
    network = GraphBuilder(mixed).replace_head(Dense(2)).build().train()
    split = network.split_at_output_layer()
    assert split.frozen(pictures)[0].equal(probe(mixed).split().frozen(pictures)[0])
    assert split.linear is network.out.layer
    assert network.norm.training and network.norm.num_batches_tracked == 0


def test_the_fingerprint_follows_the_frozen_part_alone(mixed):
    def fingerprint():
        return probe(mixed).split().fingerprint()

    seen = [fingerprint()]
    unfrozen = GraphBuilder(mixed).fine_tune_configuration(FineTuneConfiguration(dropout=0.1)).build()
    assert unfrozen.split_at_output_layer().fingerprint() == seen[0]
    assert probe(mixed, Head("test_deep", 9)).split().fingerprint() == seen[0]
    assert probe(mixed).to(memory_format=torch.channels_last).split().fingerprint() == seen[0]
    mixed.module.norm.running_mean[0] += 1
    seen.append(fingerprint())
    mixed.module.norm.eps = 0.1
    seen.append(fingerprint())
    mixed.module.fc.activation = nn.Tanh()
    seen.append(fingerprint())
    assert len(set(seen)) == 4


def test_copies_memory_formats_and_autocast(mixed, pictures):
    network = probe(mixed)
    expected = network(pictures)
    twin = copy.deepcopy(network).to(memory_format=torch.channels_last)
    torch.testing.assert_close(twin(pictures.to(memory_format=torch.channels_last)), expected)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(twin(pictures).float(), expected, rtol=0.1, atol=0.1)
    twin.to("meta")
    assert network(pictures).equal(expected)


def test_a_network_does_not_keep_its_source_alive(vit):
    source = copy.deepcopy(vit)
    weights = [weakref.ref(parameter) for parameter in source.parameters()]
    network = probe(source)
    del source
    gc.collect()
    assert network.outputs == ("head",)
    assert not any(weight() is not None for weight in weights)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["transformer", "convolutions"])
def test_export_at_a_free_batch_size(vit, mixed, pictures, tmp_path, kind, dynamo):
    network = probe(vit if kind == "transformer" else GraphBuilder(mixed).set_outputs("pool").build())
    both = Scorer(network).eval()
    free = {"dynamic_shapes": (({0: "batch"},),)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    path = tmp_path / "model.onnx"
    torch.onnx.export(both, (pictures[:2],), path, input_names=["x"], dynamo=dynamo, opset_version=18, **free)
    got = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(
        None, {"x": pictures.numpy()}
    )
    torch.testing.assert_close(tuple(map(torch.from_numpy, got)), both(pictures), rtol=1e-4, atol=1e-4)
