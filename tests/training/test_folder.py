import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import zoo

SURGERY = """
backbone = "cifar-model-1"
size = 12
preprocess = ["pad", "standardise"]
training = { epochs = 1, activation = "tanh" }
edits = [
    { op = "n_out_replace", name = "block1_conv1", n = 5 },
    { op = "replace_head", layer = { kind = "head", choice = { name = "mlp", width = 7 } } },
]
"""


def test_an_edited_network_opens_in_a_new_process_after_a_move(colours, tmp_path):
    (tmp_path / "surgery.toml").write_text(SURGERY)
    model = zoo.train(colours, tmp_path / "model", recipe=tmp_path / "surgery.toml")
    network = zoo.load(model)
    torch.manual_seed(0)
    expected = network(torch.rand(2, 3, 12, 12))
    moved = model.folder.rename(tmp_path / "elsewhere")
    shutil.rmtree(colours)
    code = "import sys, torch, zoo; network = zoo.load(sys.argv[1]); torch.manual_seed(0)"
    code += "; print(network(torch.rand(2, 3, 12, 12)).tolist())"
    output = subprocess.run([sys.executable, "-c", code, moved], capture_output=True, check=True).stdout
    torch.testing.assert_close(torch.tensor(json.loads(output)), expected)


def test_a_loaded_network_gives_the_files_answers(trained):
    picture = Image.open(trained.data / "valid/red/1-0.png").resize((16, 16), Image.Resampling.BICUBIC)
    inputs = (torch.tensor(np.asarray(picture)).permute(2, 0, 1)[None] / 255 - 0.5) / 0.25
    probabilities = (zoo.load(trained)(inputs) / trained.metrics["temperature"]).softmax(1)
    assert probabilities[0].tolist() == pytest.approx(trained.predict(picture)[0].probabilities, abs=1e-5)


def test_a_loaded_network_takes_more_surgery_and_keeps_its_preprocessing(colours, tiny, tmp_path):
    first = zoo.train(colours, tmp_path / "first", backbone=tiny, preprocess="pad")
    network = (
        zoo.GraphBuilder(zoo.load(first)).unfreeze().n_out_replace("conv2", 30, keep_weights=True).build()
    )
    second = zoo.train(colours, tmp_path / "second", network=network, epochs=1)
    assert (second.accuracy, second.predictor.metadata.input.geometry.fit) == (1, "pad")
    assert zoo.load(second).conv2.out_channels == 30


def test_own_modules_reload_into_the_callers_network(colours, tmp_path):
    def build(width=4):
        module = nn.Sequential(
            nn.Conv2d(3, width, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 3)
        )
        return zoo.GraphBuilder(module, input_shape=(3, 8, 8)).build()

    model = zoo.train(colours, tmp_path / "model", network=build(), epochs=1)
    with pytest.raises(zoo.ZooError, match=r"network=\.\.\."):
        zoo.load(model)
    with pytest.raises(zoo.ZooError, match="not those of this network"):
        zoo.load(model, network=build(5))
    inputs = torch.rand(1, 3, 8, 8)
    assert torch.equal(zoo.load(model, network=build())(inputs), zoo.load(model, network=build())(inputs))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("zoo.json", lambda data: data[:40], "damaged"),
        (
            "zoo.json",
            lambda data: data.replace(b'"format": 2', b'"format": 99, "more": 0'),
            "Upgrade zoograft",
        ),
        ("zoo.json", lambda data: data.replace(b"zoo-tests", b"zoo-gone"), "not installed: zoo-gone"),
        ("weights.safetensors", lambda data: data[:-9], "damaged"),
    ],
)
def test_a_folder_that_cannot_be_opened_says_why(trained, tmp_path, name, change, message):
    file = shutil.copytree(trained.folder, tmp_path / "copy") / name
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(file.parent)


def test_a_loaded_network_keeps_what_its_preprocessing_was_fitted_to(colours, tiny, tmp_path, paint):
    first = zoo.train(colours, tmp_path / "first", backbone=tiny, preprocess="standardise")
    dark = paint(tmp_path / "dark", 4, {"a": (9, 9, 9), "b": (60, 9, 9)})
    second = zoo.train(dark, tmp_path / "second", network=zoo.load(first), head="linear", preprocess="pad")
    before, after = (
        load_file(m.folder / "weights.safetensors")["preprocessing.steps.0.mean"] for m in (first, second)
    )
    assert torch.equal(before, after)
    assert second.predictor.metadata.input.geometry.fit == "pad"
    with pytest.raises(zoo.UsageError, match="built in Python"):
        zoo.train(output=tmp_path / "third", recipe=second.folder)
