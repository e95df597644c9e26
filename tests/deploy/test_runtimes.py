"""The file gives the same answers on other runtimes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import zoo

TESTS = Path(__file__).parents[1]


def installed(folder):
    """A folder of runtimes. Without it the test is skipped, except in CI."""
    if not (TESTS / folder).is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"`make test` installs tests/{folder}")
    return TESTS / folder


@pytest.fixture(scope="module", params=["float32", "int8", "transformer", "transformer in int8"])
def model(request, trained, transformer, tmp_path_factory):
    """A file with its `zoo.json` beside it."""
    source = transformer if "transformer" in request.param else trained
    folder = tmp_path_factory.mktemp("runtimes")
    (folder / "zoo.json").write_bytes((source.folder / "zoo.json").read_bytes())
    return zoo.export(source, folder, int8="int8" in request.param).path


@pytest.fixture
def files(trained, tmp_path):
    Image.new("RGB", (50, 90), "yellow").save(tmp_path / "stray.png")
    return [*sorted(trained.data.glob("valid/*/1-0.png")), tmp_path / "stray.png"]


def check(model, files, found):
    expected = zoo.Predictor(model, "cpu").predict(files)
    assert [answer.unknown for answer in expected] == [False, False, False, True]
    for answer, (label, confidence, unknown) in zip(expected, found, strict=True):
        assert (label, unknown) == (answer.label, answer.unknown)
        assert confidence == pytest.approx(answer.confidence, abs=0.03)


def test_the_manuals_javascript(model, files):
    folder = installed("node/node_modules").parent
    script = re.search(
        r"```js\n(.*?)```", (TESTS.parent / "docs/deployment.md").read_text("utf-8"), re.DOTALL
    )[1]
    command = ["node", "--input-type=module", "-", model, *files]
    output = subprocess.run(command, input=script, cwd=folder, text=True, stdout=subprocess.PIPE, check=True)
    check(model, files, [json.loads(line).values() for line in output.stdout.splitlines()])


def test_openvino(model, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # importing it would send telemetry
    import openvino

    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    labels, found = zoo.Predictor(model).labels, []
    for file in files:
        outputs = compiled(np.asarray(Image.open(file))[None])
        (probabilities,), (unknown,) = outputs["probabilities"], outputs["unknown"]
        found.append((labels[probabilities.argmax()], probabilities.max(), unknown))
    check(model, files, found)


@pytest.fixture(scope="module", params=["mobilenetv3", "efficientnet-b0", "resnet18", "dinov2-small"])
def architecture(request, trained, tmp_path_factory):
    """A real architecture with random weights: its usual file, and its fixed-size one."""
    torch.manual_seed(0)
    backbone = zoo.backbone(request.param, size=56 if "dino" in request.param else 64, weights="none")
    with torch.no_grad():  # batch-norm learns the values' sizes, which would otherwise fade to nothing
        for _ in range(
            30 * any(isinstance(layer, torch.nn.BatchNorm2d) for layer in backbone.module.modules())
        ):
            backbone.module.train()(torch.randn(2, *backbone.input_shape) + torch.randn(2, 3, 1, 1))
    backbone.module.eval()
    network = zoo.GraphBuilder(backbone).replace_head(zoo.Dense(3)).freeze_features().build()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(root := tmp_path_factory.mktemp("architecture")))
        model = zoo.train(trained.data, root / "model", network=network, limit=12)
    return model.path, zoo.export(model, fixed_size=True).path


def check_embedding(file, run):
    """`run` takes a batch of one picture, which is of another size if the file allows that."""
    predictor = zoo.Predictor(file, "cpu")
    shape = predictor.metadata.input.shape if predictor.fixed_size else (90, 131, 3)
    picture = np.random.default_rng(0).integers(0, 256, (1, *shape), np.uint8)
    expected = predictor.run(picture)["embedding"]
    assert expected.std() > 1e-3
    np.testing.assert_allclose(run(picture), expected, atol=5e-3 * np.abs(expected).max())


def test_opencv(architecture):
    usual, fixed = architecture
    for file in (fixed, usual) if int(cv2.__version__.split(".")[0]) >= 5 else (fixed,):
        network = cv2.dnn.readNetFromONNX(str(file))
        check_embedding(file, lambda picture, net=network: net.setInput(picture) or net.forward("embedding"))


OPENCV_4 = """
import sys
sys.path.insert(0, sys.argv[1])
import cv2, numpy as np
assert cv2.__version__ == "4.10.0", cv2.__version__
network = cv2.dnn.readNetFromONNX(sys.argv[2])
network.setInput(np.load("picture.npy"))
np.save("embedding.npy", network.forward("embedding"))
"""


def test_an_old_opencv_agrees_and_does_not_warn(architecture, tmp_path):
    packages, fixed = installed("old/packages"), architecture[1]

    def run(picture):
        np.save(tmp_path / "picture.npy", picture)
        run_quietly([sys.executable, "-c", OPENCV_4, packages, fixed], cwd=tmp_path)
        return np.load(tmp_path / "embedding.npy")

    check_embedding(fixed, run)


def run_quietly(command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout


def check_old_onnxruntime(file):
    script = installed("old/node_modules").parent / "run.js"

    def run(picture):
        printed = run_quietly(["node", script, file, json.dumps(picture.shape)], input=picture.tobytes())
        return [json.loads(printed)["embedding"]]

    check_embedding(file, run)


def test_an_old_onnxruntime_agrees_and_does_not_warn(architecture):
    for file in architecture:
        check_old_onnxruntime(file)


def test_an_old_onnxruntime_takes_int8(model):
    check_old_onnxruntime(model)


def test_an_old_onnxruntime_takes_float16(trained, transformer, tmp_path):
    for name, source in {"convolutions": trained, "transformer": transformer}.items():
        check_old_onnxruntime(zoo.export(source, tmp_path / f"{name}.onnx", half=True).path)


def test_the_files_suit_gpu_runtimes(architecture):
    """TensorRT needs the uint8 input cast at once. CUDA leaves arithmetic on shapes to the CPU."""
    usual, fixed = (onnx.load(file).graph for file in architecture)
    assert [node.op_type for node in fixed.node if "image" in node.input] == ["Cast"]
    assert "Sqrt" not in {node.op_type for node in usual.node}
