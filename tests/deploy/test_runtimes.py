"""The file gives the same answers on other runtimes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo

TESTS = Path(__file__).parents[1]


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
    if not (TESTS / "node/node_modules").is_dir():
        pytest.skip("`make test` installs onnxruntime-web where there is npm")
    script = re.search(
        r"```js\n(.*?)```", (TESTS.parent / "docs/deployment.md").read_text("utf-8"), re.DOTALL
    )[1]
    command = ["node", "--input-type=module", "-", model, *files]
    output = subprocess.run(
        command, input=script, cwd=TESTS / "node", text=True, stdout=subprocess.PIPE, check=True
    )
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
