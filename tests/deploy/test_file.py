"""The ONNX file's contract, seen by a program that has only onnxruntime."""

import getpass
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

import zoo
from zoo.exporting import convert
from zoo.exporting.convert import TOLERANCE, differences
from zoo.exporting.joining import join
from zoo.inputs.resizing import resizing_model


def session_of(model):
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def test_names_types_and_metadata(trained):
    model = onnx.load(trained.path)
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    session = session_of(trained.path)
    assert [(end.name, end.type, end.shape) for end in (*session.get_inputs(), *session.get_outputs())] == [
        ("image", "tensor(uint8)", ["batch", "height", "width", 3]),
        ("probabilities", "tensor(float)", ["batch", 3]),
        ("unknown", "tensor(bool)", ["batch"]),
        ("embedding", "tensor(float)", ["batch", 24]),
    ]
    metadata = session.get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["labels"]), metadata["licence"]) == (["blue", "green", "red"], "cc0")


def test_an_answer_does_not_depend_on_its_batch(trained):
    batch = np.random.default_rng(0).integers(0, 256, (7, 33, 21, 3), np.uint8)
    session = session_of(trained.path)
    for together, alone in zip(
        session.run(None, {"image": batch}), session.run(None, {"image": batch[4:5]}), strict=True
    ):
        np.testing.assert_allclose(together[4:5], alone, atol=1e-6)


sides = st.integers(1, 90)
regions = st.sampled_from([None, (0.1, 0.2, 0.9, 0.7), (0.5, 0.0, 0.501, 1.0)])


@given(sides, sides, sides, sides, st.sampled_from(["stretch", "pad", "crop"]), regions)
@example(731, 551, 446, 595, "stretch", None)
@example(1116, 57, 693, 206, "pad", None)
def test_the_file_resizes_as_pillow_does(height, width, new_height, new_width, fit, region):
    geometry = zoo.Geometry(new_width, new_height, fit, region, fill=7)
    pixels = np.random.default_rng(0).integers(0, 2, (height, width, 3), np.uint8) * 255
    (fitted,) = session_of(resizing_model(geometry).SerializeToString()).run(None, {"image": pixels[None]})
    assert np.abs(fitted[0].astype(int) - geometry.apply(Image.fromarray(pixels))).max() <= 2


@pytest.mark.parametrize(
    "preprocess",
    ["stretch", "pad", "crop", {"name": "crop", "keep": 0.7}, {"name": "region", "left": 0.5}],
    ids=str,
)
def test_a_plain_script_agrees_with_predict_on_fine_detail(colours, tiny, tmp_path, preprocess):
    model = zoo.train(colours, tmp_path / "model", backbone=tiny, preprocess=preprocess)
    pixels = np.random.default_rng(0).integers(0, 256, (300, 500, 3), np.uint8)
    pixels[:, :200, 0] = 0
    Image.fromarray(pixels).save(tmp_path / "detail.png")
    (embedding,) = session_of(model.path).run(["embedding"], {"image": pixels[None]})
    np.testing.assert_allclose(model.predict(tmp_path / "detail.png")[0].embedding, embedding[0], atol=1e-3)


@pytest.mark.parametrize("exporter", ["tracing", "torch.export"])
def test_the_file_holds_no_path_or_user_name(colours, tiny, tmp_path, monkeypatch, exporter):
    if exporter == "torch.export":
        monkeypatch.setattr(convert, "_by_tracing", lambda *_arguments: 1 / 0)
    data = zoo.train(colours, tmp_path / "model", backbone=tiny).path.read_bytes()
    for private in (
        tmp_path.name,
        sys.prefix,
        str(Path(zoo.__file__).parent),
        f"/{getpass.getuser()}/",
        ".py",
    ):
        assert private.encode() not in data


class Moody(nn.Module):
    """Exports as something other than what it computes."""

    def forward(self, values):
        return values * 2 if torch.onnx.is_in_onnx_export() or torch.compiler.is_exporting() else values


def with_layer(tiny, layer):
    builder = zoo.GraphBuilder(zoo.backbone(tiny)).remove_vertex_keep_connections("fc")
    return (
        builder.add_layer("odd", layer, "flatten")
        .add_layer("fc", zoo.Dense(3), "odd")
        .freeze_features()
        .build()
    )


def test_a_network_that_exports_wrongly_fails_loudly(colours, tiny, tmp_path):
    with pytest.raises(zoo.ZooError, match="differ from PyTorch"):
        zoo.train(colours, tmp_path / "model", network=with_layer(tiny, Moody()))
    assert not (tmp_path / "model").exists()


def test_a_batch_size_is_never_baked_in():
    class Wrapped(nn.Module):
        """The tracing exporter takes its batch size for a constant."""

        def forward(self, values):
            return (
                values.reshape(int(values.shape[0]), -1) if torch.jit.is_tracing() else values.flatten(1),
            )

    converted = convert.convert(Wrapped(), [torch.rand(2, 2, 2)], "part")
    assert converted.run(torch.rand(5, 2, 2))[0].shape == (5, 4)


def test_a_file_that_disagrees_is_never_written(colours, tiny, tmp_path, monkeypatch):
    def tampered(*parts, **named):
        model = join(*parts, **named)
        weight = next(tensor for tensor in model.graph.initializer if list(tensor.dims) == [8, 3, 3, 3])
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * 1.1, weight.name))
        return model

    monkeypatch.setattr("zoo.fit.onnx_file.join", tampered)
    with pytest.raises(zoo.ZooError, match="disagrees with PyTorch"):
        zoo.train(colours, tmp_path / "model", backbone=tiny)
    assert not (tmp_path / "model").exists()


def test_the_second_exporter_takes_over_without_a_word(capfd):
    class Attends(nn.MultiheadAttention):
        """In inference mode it uses a fused operation that the tracing exporter does not know."""

        def forward(self, tokens):
            return super().forward(tokens, tokens, tokens, need_weights=False)[:1]

    converted = convert.convert(Attends(4, 2, batch_first=True), [torch.rand(2, 3, 4)], "part")
    assert converted.run(torch.rand(5, 3, 4))[0].shape == (5, 3, 4)
    assert capfd.readouterr() == ("", "")


def test_a_number_near_zero_is_judged_by_the_size_of_its_interval():
    expected = [
        torch.tensor([[0.002]]),
        torch.tensor([[0.0]]),
        torch.tensor([[1.0]]),
        torch.tensor([[0.002]]),
    ]
    found = [own.numpy() + 1e-5 for own in expected]
    gaps = differences(found, expected, ["n.value", "n.low", "n.high", "other.value"])
    assert [gap <= TOLERANCE for gap in gaps] == [True, True, True, False]
