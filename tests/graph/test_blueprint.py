import json
import subprocess
import sys
import tomllib
from collections import Counter

import pytest
import tomli_w
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.torch import load, save, save_file
from torch import nn

import zoo
from zoo import Dense, GraphBuilder, UsageError, ZooError
from zoo.graph.backbones import build_backbone
from zoo.graph.blueprint import blueprint, rebuild
from zoo.graph.specs.edits import Build

RECIPE = """
edits = [
    {op = "set_feature_extractor", names = ["block"]},
    {op = "n_out_replace", name = "fc", n = 9, init = "xavier", init_next = 0.1},
    {op = "remove_vertex_and_connections", name = "out"},
    {op = "add_layer", name = "mid", layer = {kind = "dense", n = 4, activation = "tanh"}, inputs = ["fc"]},
    {op = "add_layer", name = "logits", layer = {kind = "dense", n = "classes"}, inputs = ["mid"]},
    {op = "set_outputs", names = ["logits"]},
    {op = "replace_head", layer = {kind = "head", choice = "test_deep"}},
    {op = "fine_tune_configuration", dropout = 0.0, seed = 1},
]
"""


def test_edits_as_data_round_trip_and_apply(mixed):
    build = Build.parse(tomllib.loads(RECIPE), "recipe")
    written = tomli_w.dumps(build.model_dump(mode="json", exclude_none=True))
    assert Build.parse(tomllib.loads(written), "recipe") == build
    network = GraphBuilder(mixed).apply(build.edits, classes=5).build()
    assert (network.outputs, network.output_shapes) == (("logits",), ((5,),))
    assert network.configuration == zoo.FineTuneConfiguration(dropout=0, seed=1)


def test_edits_import_without_torch():
    code = "import sys, zoo.graph.specs.edits, zoo; zoo.Dense(5); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_narrowed_network_opens_in_a_new_process_with_the_same_fingerprint(tmp_path):
    request = zoo.BackboneRequest((3, 32, 32), weights=False)
    builder = GraphBuilder(build_backbone(zoo.Choice(name="resnet18.tv_in1k"), request))
    builder.set_outputs("layer1").n_out_replace("conv1", 8, keep_weights=True)
    network = builder.replace_head(Dense(2)).freeze_features().build()
    (tmp_path / "plan.json").write_text(json.dumps(blueprint(network)))
    save_file(network.state_dict(), tmp_path / "weights")
    code = """
import json, torch
from safetensors.torch import load_file
from zoo.graph.blueprint import rebuild
network = rebuild(json.load(open("plan.json")))
network.load_state_dict(load_file("weights"))
print(json.dumps([network.split().fingerprint(), network(torch.ones(1, 3, 32, 32)).tolist()]))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True)
    fingerprint, logits = json.loads(done.stdout)
    assert fingerprint == network.split().fingerprint()
    torch.testing.assert_close(torch.tensor(logits), network(torch.ones(1, 3, 32, 32)))


def test_own_modules_are_recorded_and_not_rebuilt(mixed):
    for builder in (GraphBuilder(mixed).replace_head(nn.Linear(7, 2)), GraphBuilder(mixed.module, (3, 6, 6))):
        with pytest.raises(ZooError, match=r"zoo.load\(dir, network=...\)"):
            rebuild(blueprint(builder.build()))


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "build"},
        {"op": "replace_head", "layer": {"kind": "own_module", "type": "torch.nn.Linear"}},
        {"op": "replace_head", "layer": {"kind": "head", "choice": "torch.nn:Linear", "classes": 2}},
    ],
)
def test_a_blueprint_names_no_code(mixed, edit):
    with pytest.raises(UsageError):
        rebuild(blueprint(GraphBuilder(mixed).build()) | {"builds": [{"edits": [edit]}]})


WEIGHTED = st.sampled_from(["stem", "block.conv1", "block.conv2", "depthwise", "side", "fc", "out", "a", "b"])
NAMES = WEIGHTED | st.sampled_from(["input", "block", "block.bn", "block.add", "cat", "norm", "pool", "drop"])
NEW_NAMES = st.sampled_from(["a", "b", "fc", "side", "out", "block"])
WIDTHS = st.integers(1, 8)


def record(**fields):
    strategies = {k: v if isinstance(v, st.SearchStrategy) else st.just(v) for k, v in fields.items()}
    return st.fixed_dictionaries(strategies)


LAYERS = st.one_of(
    record(kind="dense", n=WIDTHS),
    record(kind="conv", n=WIDTHS, padding="same"),
    record(kind="head", choice=st.sampled_from(["test_linear", "test_deep"]), classes=WIDTHS),
    record(kind=st.sampled_from(["max_pool", "global_pool", "batch_norm", "dropout", "flatten"])),
)
REMOVALS = st.sampled_from(
    ["remove_vertex", "remove_vertex_keep_connections", "remove_vertex_and_connections"]
)
STEPS = st.one_of(
    st.just("build"),
    record(op="set_feature_extractor", names=st.tuples(NAMES)),
    record(op=st.sampled_from(["freeze_features", "unfreeze"])),
    record(op="n_out_replace", name=WEIGHTED, n=WIDTHS, keep_weights=st.booleans()),
    record(op="n_in_replace", name=WEIGHTED, n=WIDTHS, keep_weights=st.booleans()),
    record(op=REMOVALS, name=NAMES),
    record(op="add_layer", name=NEW_NAMES, layer=LAYERS, inputs=st.lists(NAMES, min_size=1, max_size=2)),
    record(
        op="add_vertex",
        name=NEW_NAMES,
        kind=st.sampled_from(["merge", "add"]),
        inputs=st.tuples(NAMES, NAMES),
    ),
    record(op="replace_head", layer=LAYERS),
    record(op="add_inputs", shapes={"b": (7,)}),
    record(op="set_outputs", names=st.lists(NAMES, min_size=1, max_size=2)),
    record(op="fine_tune_configuration", activation="tanh", dropout=st.sampled_from([0, 0.5])),
)


def test_random_chains_are_refused_or_run_and_reload(mixed):
    survived = Counter()

    @settings(max_examples=60, suppress_health_check=[HealthCheck.too_slow])
    @given(steps=st.lists(STEPS, min_size=3, max_size=10))
    def chain(steps):
        builder, applied = GraphBuilder(mixed), []
        for step in [*steps, "build"]:
            try:
                network = builder.build() if step == "build" else builder.apply([step])
            except UsageError:
                continue
            if step == "build":
                check_runs_and_reloads(network)
                survived.update(applied)
                builder, applied = GraphBuilder(network), []
            else:
                applied.append(step["op"])

    chain()
    assert survived.total() > 60
    assert survived.keys() >= {
        "n_out_replace",
        "add_layer",
        "replace_head",
        "set_outputs",
        "set_feature_extractor",
    }


def check_runs_and_reloads(network):
    inputs = [torch.randn(4, *shape) for shape in network.input_shapes]
    network.train()(*inputs)
    expected = network.eval()(*inputs)
    outputs = expected if isinstance(expected, tuple) else (expected,)
    assert [output.shape for output in outputs] == [(4, *shape) for shape in network.output_shapes]
    split = network.split()
    torch.testing.assert_close(
        split.trainable(*(split.frozen(*inputs) if split.frozen else inputs)), expected
    )
    loaded = rebuild(json.loads(json.dumps(blueprint(network))))
    loaded.load_state_dict(load(save(network.state_dict())))
    torch.testing.assert_close(loaded(*inputs), expected, rtol=0, atol=0)
    assert loaded.summary().trainable_parameters == network.summary().trainable_parameters
