"""`max_mb` and `max_ms`, and files with 8-bit weights."""

import tomllib
from collections import OrderedDict

import cv2
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import zoo
from zoo.fit.footprint import Footprint, milliseconds
from zoo.inputs.pictures import Pictures
from zoo.registry import registry
from zoo.search.limits import Limits


class Heavy:
    """`heavy` has 1.2 MB of weights. `huge` can't be built, as if it were a long download."""

    @zoo.hookimpl
    def zoo_backbones(self):
        return [
            zoo.BackboneSpec("heavy", self.build, 16, "cc0"),
            zoo.BackboneSpec("offline", self.fail, 16, "cc0"),
            zoo.BackboneSpec("listed", self.build, 16, "cc0", megabytes=1.2),
            zoo.BackboneSpec(
                "huge", lambda *_: pytest.fail("It was loaded"), 16, "cc0", megabytes=100, gmacs=50
            ),
        ]

    @staticmethod
    def fail(_options, _request):
        raise zoo.ZooError("There is no connection.")

    @staticmethod
    def build(_options, request):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            layers = OrderedDict(conv1=nn.Conv2d(3, 128, 3, 2), norm1=nn.BatchNorm2d(128), act1=nn.ReLU())
            layers |= {"conv2": nn.Conv2d(128, 256, 3, 2), "norm2": nn.BatchNorm2d(256), "act2": nn.ReLU()}
            layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "mix": nn.Linear(256, 16)}
            nn.init.uniform_(layers["norm2"].weight, -1, 1)
        return zoo.Backbone(module=nn.Sequential(layers), input_shape=request.input_shape or (3, 16, 16))


@pytest.fixture(scope="module", autouse=True)
def heavy():
    registry().register(Heavy(), "zoo-heavy")


def megabytes(file):
    return file.stat().st_size / 1e6


@pytest.mark.parametrize("settings", [{}, {"freeze": "none", "epochs": 4}, {"freeze": "act1", "epochs": 4}])
def test_weights_take_8_bits_where_the_limit_needs_that(colours, tmp_path, settings):
    model = zoo.train(colours, tmp_path / "model", backbone="heavy", max_mb=0.4, **settings)
    assert 0.3 < megabytes(model.path) <= 0.4
    assert model.metrics["candidates"][0]["megabytes"] == pytest.approx(megabytes(model.path), rel=0.02)
    assert zoo.evaluate(model, colours, split="train").accuracy == 1
    saved = tomllib.loads((model.folder / "recipe.toml").read_text())
    assert saved["weight_bits"] == 8 and "max_mb" not in saved


def test_the_measured_size_allows_for_the_last_training_on_all_pictures(paint, tmp_path):
    data = paint(tmp_path / "data", 30)
    model = zoo.train(data, tmp_path / "model", backbone="heavy", freeze="none", epochs=1, max_mb=0.5)
    assert 1 <= model.metrics["candidates"][0]["megabytes"] / megabytes(model.path) < 1.02


def test_a_packed_file_repeats_and_exports_like_any_other(colours, tmp_path):
    model = zoo.train(colours, tmp_path / "model", backbone="heavy", max_mb=0.4)
    assert (
        zoo.train(output=tmp_path / "again", recipe=model.folder).path.read_bytes() == model.path.read_bytes()
    )
    assert megabytes(zoo.train(output=tmp_path / "roomy", recipe=model.folder, max_mb=2).path) > 1.2
    fixed = zoo.export(model, fixed_size=True).path
    assert megabytes(fixed) <= 0.4
    picture = np.random.default_rng(0).integers(0, 256, (1, 16, 16, 3), np.uint8)
    (network := cv2.dnn.readNetFromONNX(str(fixed))).setInput(picture)
    np.testing.assert_allclose(
        network.forward("embedding"), model.predictor.run(picture)["embedding"], atol=1e-4
    )
    assert [zoo.export(model, **{kind: True}).comparison.agreement for kind in ("int8", "half")] == [1, 1]


@pytest.mark.parametrize("limit", [{"max_mb": 0.2}, {"max_ms": 150}])
def test_candidates_over_a_limit_are_passed_over_unloaded(colours, tiny, tmp_path, limit):
    model = zoo.train(colours, tmp_path / "model", candidates=["huge", tiny, "huge"], **limit)
    assert [each["backbone"] for each in model.metrics["candidates"]] == [tiny]


def test_the_file_itself_decides(colours, tiny, tmp_path, monkeypatch):
    costs = iter([Footprint(0.1, 200), Footprint(0.1, 1), Footprint(9, 1)])
    monkeypatch.setattr(Limits, "of_file", lambda *_: next(costs))
    listed = ["heavy", tiny, {"backbone": "heavy", "size": 24}]
    model = zoo.train(colours, tmp_path / "model", candidates=listed, max_mb=5, max_ms=100)
    kept, *stopped = model.metrics["candidates"]
    assert (kept["backbone"], kept["chosen"]) == (tiny, True)
    assert [each["stopped"] for each in stopped] == ["over the limit, with 9 MB and 1 ms"]


@pytest.mark.parametrize("settings", [{"backbone": "heavy"}, {"candidates": ["huge", "heavy"]}])
def test_if_nothing_fits_the_closest_is_named(colours, tmp_path, settings):
    with pytest.raises(zoo.ZooError, match=r"fits in 0.1 MB. The closest was heavy, with 0.3\d* MB"):
        zoo.train(colours, tmp_path / "model", max_mb=0.1, **settings)
    assert not (tmp_path / "model").exists()


def test_the_closest_need_not_be_the_last(colours, tmp_path):
    with pytest.raises(zoo.ZooError, match=r"The closest was listed, with 0.3\d* MB"):
        zoo.train(colours, tmp_path / "model", max_mb=0.1, candidates=["listed", "huge"])


@pytest.mark.parametrize(
    ("cost", "text"), [(4.701, "4.71"), (4.7, "4.7"), (1213.0, "1220"), (2.41e-5, "0.0000241")]
)
def test_the_closest_cost_is_enough_as_a_limit(colours, tiny, tmp_path, monkeypatch, cost, text):
    monkeypatch.setattr(Limits, "_expected", lambda *_: Footprint(cost, 1))
    with pytest.raises(zoo.ZooError, match=f"with {text} MB and 1 ms"):
        zoo.train(colours, tmp_path / "model", backbone=tiny, max_mb=1e-5)


def test_a_network_that_shrinks_with_its_pictures_is_measured_at_each_size(colours, tmp_path):
    listed = [{"backbone": "identity", "size": size} for size in (128, 8, 96)]
    model = zoo.train(colours, tmp_path / "model", candidates=listed, max_mb=0.2)
    assert [each["size"] for each in model.metrics["candidates"]] == [8]


def test_a_table_is_not_advised_to_take_a_network_for_pictures(tmp_path):
    (table := tmp_path / "table.csv").write_text(
        "a,label\n" + "".join(f"{n % 7 / 4},{'pq'[n % 2]}\n" for n in range(20))
    )
    with pytest.raises(zoo.ZooError, match=r"ms\. Raise the limit\.$"):
        zoo.train(table, tmp_path / "model", max_mb=0.001)


@pytest.mark.parametrize(
    "name", ["dinov2-small", "resnet18", "mobilenetv3", "mobilenetv3-small", "efficientnet-b0"]
)
def test_listed_costs_are_the_networks(name):
    spec, backbone = registry().find("backbones", name).spec, zoo.backbone(name, weights="none")
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter, torch.no_grad():
        backbone.module(torch.zeros(1, *backbone.input_shape))
    weights = (
        own
        for key, own in backbone.module.named_parameters()
        if not key.startswith(f"{backbone.classifier}.")
    )
    assert spec.megabytes == pytest.approx(sum(own.nbytes for own in weights) / 1e6, rel=0.01)
    assert spec.gmacs == pytest.approx(counter.get_total_flops() / 2e9, rel=0.01)


@pytest.mark.parametrize(("busy", "expected"), [(5, 2), (7, 7)])
def test_a_busy_moment_does_not_put_a_file_over_the_limit(monkeypatch, busy, expected):
    now = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    def run():
        now[0] += (busy if now[0] < 1 else 2) / 1000

    assert milliseconds(run, limit=3) == pytest.approx(expected)


@pytest.mark.parametrize(
    "backbone", ["heavy", {"name": "vit_tiny_patch16_224", "weights": "none"}], ids=["conv", "transformer"]
)
def test_an_int8_backbone_ships_as_its_head_was_fitted(paint, tmp_path, backbone):
    data = paint(tmp_path / "data/train", 20).parent
    paint(data / "test", 10, seed=1)
    frozen = {} if backbone == "heavy" else {"freeze": "head_drop"}
    model = zoo.train(data, tmp_path / "model", backbone=backbone, size=32, int8=True, **frozen)
    assert b"QuantizeLinear" in model.path.read_bytes()
    assert megabytes(model.path) < 0.35 * megabytes(model.folder / "weights.safetensors")
    assert model.metrics["candidates"][0]["megabytes"] == pytest.approx(megabytes(model.path), rel=0.1)
    again = zoo.evaluate(model, data).as_dict()
    assert model.accuracy == again["accuracy"] > 0.9
    assert model.metrics["calibration_error"] == pytest.approx(again["calibration_error"], abs=1e-4)
    repeated = zoo.train(output=tmp_path / "again", recipe=model.folder)
    assert repeated.path.read_bytes() == model.path.read_bytes()


def test_the_search_takes_int8_only_where_the_time_needs_it(colours, tmp_path, monkeypatch):
    monkeypatch.setattr(Pictures, "default_backbone", "heavy")

    def cost(candidate):
        return Footprint(1, candidate.recipe.size[0] ** 2 / (2 if candidate.recipe.int8 else 1))

    monkeypatch.setattr(Limits, "_expected", lambda _self, candidate: cost(candidate))
    monkeypatch.setattr(Limits, "of_file", lambda _self, trained: cost(trained.candidate))
    for limit, method in ((300, "frozen"), (200, "frozen, int8")):
        model = zoo.train(colours, tmp_path / str(limit), max_ms=limit)
        assert model.metrics["candidates"][0]["method"] == method


def test_int8_is_refused_for_layers_that_train(colours, tmp_path):
    with pytest.raises(zoo.UsageError, match="zoo export --int8"):
        zoo.train(colours, tmp_path / "model", backbone="heavy", freeze="none", int8=True)


def test_a_challenger_that_can_not_be_loaded_is_left_out(colours, tiny, tmp_path):
    model = zoo.train(colours, tmp_path / "model", candidates=[tiny, "offline"], max_mb=1)
    assert "The candidate offline was left out. There is no connection." in model.metrics["notices"]


def test_an_earlier_file_over_the_limit_is_not_taken_for_this_run(colours, tiny, tmp_path):
    model = zoo.train(colours, tmp_path / "model", backbone=tiny)
    with pytest.raises(zoo.UsageError, match="--force"):
        zoo.train(colours, model.folder, backbone=tiny, max_mb=0.9 * megabytes(model.path))


def test_an_anomaly_models_patches_count_towards_8_bit_weights(colours, tmp_path):
    settings = {"task": "anomaly", "backbone": "heavy", "size": 32}
    limit = megabytes(zoo.train(colours / "red", tmp_path / "whole", **settings).path) - 0.1
    assert (
        1.5 < megabytes(zoo.train(colours / "red", tmp_path / "small", max_mb=limit, **settings).path) < limit
    )
