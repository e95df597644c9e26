"""int8, float16 and fixed-size files."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image

import zoo
from zoo.exporting.int8 import Int8
from zoo.preparation.export_samples import export_samples
from zoo_cli.main import zoo as command

BATCH = (
    np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)
    // np.uint8([1, 2, 8, 1])[:, None, None, None]
)


def operators(file):
    return [node.op_type for node in onnx.load(file).graph.node]


@pytest.fixture
def model(trained, tmp_path):
    (tmp_path / "data").symlink_to(trained.data)  # the recipe names it from the model folder
    return shutil.copytree(trained.folder, tmp_path / "model")


@pytest.mark.parametrize(
    ("kind", "operator"), [("model", "DequantizeLinear"), ("transformer", "MatMulInteger")]
)
def test_int8_keeps_the_contract(kind, operator, request, trained, tmp_path):
    source = zoo.Predictor(request.getfixturevalue(kind), "cpu")
    exported = zoo.export(source.path.parent, tmp_path / "small.onnx", int8=True)
    assert operator in operators(exported.path)
    onnx.checker.check_model(exported.path, full_check=True)
    assert {opset.domain for opset in onnx.load(exported.path).opset_import} == {""}
    assert str(tmp_path.parent).encode() not in exported.path.read_bytes()
    assert (exported.as_dict()["measured_on"], exported.as_dict()["count"]) == ("valid", 18)

    small = zoo.Predictor(exported, "cpu")
    assert small.metadata == replace(source.metadata, features="")  # its features are other ones
    old, new = (predictor.predict(trained.data / "valid") for predictor in (source, small))
    assert [answer.label for answer in new] == [answer.label for answer in old]
    gap = max(
        np.abs(a.embedding - b.embedding).max() / np.abs(a.embedding).max()
        for a, b in zip(old, new, strict=True)
    )
    assert 0 < gap < 0.1
    assert small.predict(Image.new("RGB", (30, 30), "yellow"))[0].unknown
    for alone, together in zip(small.run(BATCH[2:3]).values(), small.run(BATCH).values(), strict=True):
        np.testing.assert_allclose(alone[0], together[2], atol=1e-5)


def spoil(monkeypatch, is_sensitive):
    """Makes int8 ruinous for some layers."""
    whole = Int8._product

    def product(self, graph, node):
        exact = whole(self, graph, node)
        return exact * -1000.0 if is_sensitive(list(self.shares).index(node.name)) else exact

    monkeypatch.setattr(Int8, "_product", product)


def test_a_sensitive_layer_stays_in_float(transformer, tmp_path, monkeypatch):
    spoil(monkeypatch, lambda position: position == 7)
    exported = zoo.export(transformer, tmp_path, int8=True)
    assert len(exported.float_layers) == 1
    assert operators(exported.path).count("MatMulInteger") == 7
    assert exported.comparison.agreement == 1


def test_too_much_loss_is_refused_with_the_figures(transformer, tmp_path, monkeypatch):
    spoil(monkeypatch, lambda _position: True)
    with pytest.raises(zoo.ZooError, match=r"goes from \d.*% to \d.*% on 18 samples"):
        zoo.export(transformer, tmp_path, int8=True)
    assert not list(tmp_path.iterdir())


def test_no_sample_both_calibrates_and_measures(trained):
    for data in (None, trained.data, trained.data / "valid"):
        calibrate, measure, _ = export_samples(trained.predictor, data)
        assert calibrate and measure
        assert {sample.id for sample in calibrate}.isdisjoint(sample.id for sample in measure)


def test_a_loop_run_is_measured_on_its_own_holdout(colours, tmp_path):
    model = zoo.train(colours, tmp_path / "model", backbone="small-cnn", epochs=10)
    found = zoo.export(model, int8=True).as_dict()
    assert (found["measured_on"], found["count"]) == ("holdout", model.metrics["count"])


def test_a_table_model(tmp_path):
    model = zoo.train("points", tmp_path / "model", limit=200)
    with pytest.raises(zoo.UsageError, match="nothing to speed up"):
        zoo.export(model, int8=True)
    with pytest.raises(zoo.UsageError, match="for pictures"):
        zoo.export(model, half=True)
    assert (
        zoo.Predictor(zoo.export(model, fixed_size=True)).predict([[3, 3], [6, 6]])[1].label
        == model.classes[1]
    )


@pytest.mark.parametrize("kind", ["model", "transformer"])
def test_half_has_half_the_weights_and_the_same_ends(kind, request, tmp_path):
    source = zoo.Predictor(request.getfixturevalue(kind))
    exported = zoo.export(source.path.parent, tmp_path, half=True)
    onnx.checker.check_model(exported.path, full_check=True)
    largest = max(onnx.load(exported.path).graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    assert largest.data_type == onnx.TensorProto.FLOAT16
    probabilities = zoo.Predictor(exported).run(BATCH)["probabilities"]
    assert probabilities.dtype == np.float32
    np.testing.assert_allclose(probabilities, source.run(BATCH)["probabilities"], atol=0.02)


def test_half_is_refused_where_it_would_overflow(colours, tiny, tmp_path):
    loud = {"name": "normalise", "std": [1e-6] * 3}
    model = zoo.train(colours, tmp_path / "model", backbone=tiny, preprocess=loud)
    with pytest.raises(zoo.ZooError, match="float16 ends at 65,504"):
        zoo.export(model, half=True)


@pytest.mark.parametrize("preprocess", ["stretch", {"name": "region", "left": 0.5}])
def test_a_fixed_size_file_has_no_free_size_and_no_branch(colours, tiny, tmp_path, preprocess):
    model = zoo.train(colours, tmp_path / "model", backbone=tiny, size="20x16", preprocess=preprocess)
    exported = zoo.export(model, fixed_size=True)
    assert exported.path == model.folder / "model.fixed.onnx"
    graph = onnx.load(exported.path).graph
    shapes = [
        [dim.dim_value for dim in end.type.tensor_type.shape.dim] for end in (*graph.input, *graph.output)
    ]
    assert shapes == [[1, 16, 20, 3], [1, 3], [1], [1, 24]]
    assert not {"If", "Shape"} & set(operators(exported.path))
    old, new = ([a.probabilities for a in zoo.Predictor(file).predict(colours)] for file in (model, exported))
    np.testing.assert_allclose(new, old, atol=0.01)
    assert zoo.explain(exported, colours / "red/0-0.png", tmp_path).label == "red"


def test_nothing_is_replaced_unasked(model, tmp_path):
    (tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(zoo.UsageError, match="--force"):
        zoo.export(model, tmp_path / "mine.onnx")
    with pytest.raises(zoo.UsageError, match="never replaced"):
        zoo.export(model, model / "model.onnx", int8=True, force=True)
    assert (tmp_path / "mine.onnx").read_text() == "mine"
    assert (
        zoo.export(model, tmp_path / "mine.onnx", force=True).path.read_bytes()
        == (model / "model.onnx").read_bytes()
    )


def test_replacing_a_model_drops_the_exports_of_the_old_one(model, trained, tiny):
    stale = zoo.export(model, int8=True, fixed_size=True).path
    (model / "mine.onnx").write_text("mine")
    zoo.train(trained.data, model, backbone=tiny, seed=1, force=True)
    assert not stale.exists()
    assert (model / "mine.onnx").exists()


def test_mistakes_get_a_message(model, tmp_path):
    alone = shutil.copy(model / "model.onnx", tmp_path / "alone.onnx")
    for arguments, message in [
        ([alone, "--int8"], "Give --data"),
        ([model, "--int8", "--half"], "not both"),
        ([model, "--int8", "--max-loss", "1"], "a share"),
        ([model, "--int8", "--data", "shapes"], "matched by name"),
        ([zoo.export(model, int8=True).path, "--int8"], "is in int8, float16 or a fixed size already"),
    ]:
        result = CliRunner().invoke(command, ["export", *map(str, arguments)])
        assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_the_command_needs_no_torch(model):
    code = "import sys; sys.modules['torch'] = None; from zoo_cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "export", model, "--int8", "--json"], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["model"] == str(model / "model.int8.onnx")
