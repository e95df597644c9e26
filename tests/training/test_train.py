import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import zoo
from zoo.fit.assembly.preprocessing import Preprocessing

RED_BLUE = {"red": (200, 60, 60), "blue": (60, 60, 200)}


@pytest.fixture
def decoded(monkeypatch):
    """The ids of the samples that were read for a network."""
    ids, read = [], Preprocessing.read

    def spy(self, samples, size, digest=None):
        if size > 2:  # not the pair that an export is traced with
            ids.extend(sample.id for sample in samples)
        return read(self, samples, size, digest)

    monkeypatch.setattr(Preprocessing, "read", spy)
    return ids


def weights(model):
    return load_file(model.folder / "weights.safetensors")


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def test_a_model_folder_has_its_files_and_figures(trained):
    files = {"model.onnx", "weights.safetensors", "recipe.toml", "metrics.json", "report.html", "zoo.json"}
    files |= {"samples.json", "findings.csv", "README.md"}
    assert {file.name for file in trained.folder.iterdir()} == files
    assert (trained.classes, trained.accuracy, trained.measured_on) == (
        ["blue", "green", "red"],
        1.0,
        "valid",
    )
    assert (trained.metrics["count"], trained.metrics["trainable_parameters"]) == (18, 24 * 3 + 3)


def test_python_calls_print_nothing(colours, tiny, tmp_path, capfd):
    zoo.evaluate(zoo.train(colours, tmp_path / "model", backbone=tiny), colours)
    assert capfd.readouterr() == ("", "")


def test_data_without_splits_is_cross_validated_and_all_fitted(colours, tiny, tmp_path):
    model = zoo.train(colours, tmp_path / "model", backbone=tiny)
    assert (model.measured_on, model.metrics["count"], model.metrics["training_samples"]) == (
        "cross-validation",
        36,
        36,
    )


def test_random_labels_score_no_better_than_chance(tmp_path, tiny, paint):
    data = paint(tmp_path / "data", 20, {"a": (128,) * 3, "b": (128,) * 3})
    model = zoo.train(data, tmp_path / "model", backbone=tiny)
    assert model.accuracy < 0.72
    assert (
        np.mean(
            [answer.confidence for answer in model.predict(paint(tmp_path / "new", 10, {"a": (128,) * 3}, 1))]
        )
        < 0.7
    )


@pytest.mark.parametrize("settings", [{}, {"freeze": "none", "epochs": 2}], ids=["solved", "loop"])
def test_nothing_is_tuned_on_the_test_split(tmp_path, tiny, paint, settings):
    data = tmp_path / "data"
    for seed, split in enumerate(["train", "valid", "test"]):
        paint(data / split, 6, RED_BLUE, seed)
    first = zoo.train(data, tmp_path / "first", backbone=tiny, **settings)
    shutil.rmtree(data / "test")
    paint(data / "test", 4, {"red": RED_BLUE["blue"], "blue": RED_BLUE["red"]}, 9)
    second = zoo.train(data, tmp_path / "second", backbone=tiny, **settings)
    assert (first.measured_on, first.accuracy, second.accuracy) == ("test", 1.0, 0.0)
    assert same(weights(first), weights(second))


def test_features_are_computed_for_new_pictures_alone(colours, tiny, tmp_path, paint, decoded):
    zoo.train(colours, tmp_path / "first", backbone=tiny)
    assert len(decoded) == 36
    decoded.clear()
    moved = colours.rename(tmp_path / "moved")
    paint(moved, 2, {"red": (200, 60, 60), "grey": (128,) * 3}, seed=5)
    Image.new("RGB", (9, 9), "blue").save(moved / "blue/0-0.png")
    zoo.train(moved, tmp_path / "second", backbone=tiny)
    new = ["blue/0-0.png", "grey/5-0.png", "grey/5-1.png", "red/5-0.png", "red/5-1.png"]
    assert sorted(decoded) == [str(moved / name) for name in new]


@pytest.mark.parametrize(
    "change", [{"size": 20}, {"preprocess": "pad"}, {"preprocess": "standardise"}, "weights"]
)
def test_stale_features_are_never_used(colours, tiny, tmp_path, decoded, change):
    network = zoo.GraphBuilder(zoo.backbone(tiny)).replace_head(zoo.Dense(3)).freeze_features().build()
    zoo.train(colours, tmp_path / "first", network=network)
    decoded.clear()
    network.conv1.bias.data[0] += 1e-3
    settings = {"network": network} if change == "weights" else {"backbone": tiny, **change}
    zoo.train(colours, tmp_path / "second", **settings)
    assert len(decoded) == (72 if change == {"preprocess": "standardise"} else 36)


def test_the_saved_recipe_repeats_the_run(colours, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = zoo.train("colours", "first", backbone=tiny, size="20x16", freeze="act1", epochs=2, seed=3)
    assert tomllib.loads((first.folder / "recipe.toml").read_text())["size"] == [20, 16]
    before = weights(first)
    monkeypatch.chdir(colours)
    assert same(before, weights(zoo.train(output=tmp_path / "second", recipe=tmp_path / "first/recipe.toml")))


def test_unreadable_files_are_named_and_skipped(colours, tiny, tmp_path):
    (colours / "red/empty.jpg").touch()
    model = zoo.train(colours, tmp_path / "model", backbone=tiny)
    assert [item["path"] for item in model.metrics["skipped"]] == [str(Path("colours/red/empty.jpg"))]
    assert model.metrics["count"] == 36


def test_leaked_pictures_are_left_out_of_the_accuracy(tmp_path, tiny, paint):
    paint(tmp_path / "data/train", 6)
    paint(tmp_path / "data/valid", 2, seed=1)
    shutil.copy(tmp_path / "data/train/red/0-0.png", tmp_path / "data/valid/red/copy.png")
    metrics = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny).metrics
    assert (metrics["count"], len(metrics["audit"]["leaks"])) == (6, 1)
    assert any("has seen 1 of the 7 samples in `valid`" in note for note in metrics["notices"])


def test_classes_match_across_splits_by_name(tmp_path, tiny, paint):
    paint(tmp_path / "data/train", 6)
    paint(tmp_path / "data/valid", 2, {"green": (60, 200, 60), "red": (200, 60, 60), "white": (250,) * 3}, 1)
    metrics = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny).metrics
    assert (metrics["accuracy"], metrics["count"], metrics["strays"]["count"]) == (1.0, 4, 2)
    assert any("no class 'white'" in note for note in metrics["notices"])


@pytest.mark.parametrize("counts", [(1, 1), (1, 2), (2, 2), (1, 9)])
@pytest.mark.parametrize("settings", [{}, {"freeze": "none", "epochs": 1}], ids=["solved", "loop"])
def test_classes_of_one_or_two_pictures_train(tmp_path, tiny, paint, counts, settings):
    data = paint(tmp_path / "data", dict(zip(RED_BLUE, counts, strict=True)), RED_BLUE)
    model = zoo.train(data, tmp_path / "model", backbone=tiny, **settings)
    assert any("only one or two" in note for note in model.metrics["notices"])
    json.loads((model.folder / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert [answer.label for answer in model.predict([data / "red/0-0.png", data / "blue/0-0.png"])] == [
        "red",
        "blue",
    ]


def test_the_default_sees_evidence_at_the_edge(tmp_path, tiny):
    random = np.random.default_rng(0)
    for label, colour in RED_BLUE.items():
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(10):
            pixels = random.integers(100, 156, (20, 100, 3), np.uint8)
            pixels[:, :20] = colour
            Image.fromarray(pixels).save(tmp_path / "data" / label / f"{number}.png")
    assert zoo.train(tmp_path / "data", tmp_path / "whole", backbone=tiny).accuracy == 1
    assert zoo.train(tmp_path / "data", tmp_path / "cropped", backbone=tiny, preprocess="crop").accuracy < 0.9


def test_twelve_bit_pictures_have_one_scale_in_the_file(tmp_path, tiny):
    random = np.random.default_rng(0)
    for label, level in {"dim": 1000, "bright": 3000}.items():
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(6):
            pixels = random.integers(level, level + 900, (20, 20), np.uint16)
            Image.fromarray(pixels).save(tmp_path / "data" / label / f"{number}.png")
    model = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny)
    assert model.predictor.metadata.input.geometry.white == 4095
    assert zoo.evaluate(model, tmp_path / "data").accuracy == 1


def test_much_shrinking_is_said(tmp_path, tiny, paint):
    data = paint(tmp_path / "data", 3)
    for file in data.rglob("*.png"):
        Image.open(file).resize((320, 240)).save(file)
    notices = zoo.train(data, tmp_path / "model", backbone=tiny).metrics["notices"]
    assert any("shrunk 20 times" in note for note in notices)


def test_a_table_gives_a_logistic_regression(tmp_path):
    random = np.random.default_rng(0)
    rows = [
        (random.normal(40 + 20 * label, 5), random.normal(0.5, 0.1), "xy"[label]) for label in (0, 1) * 100
    ]
    (tmp_path / "t.csv").write_text("age,size,label\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    model = zoo.train(tmp_path / "t.csv", tmp_path / "model")
    assert model.accuracy > 0.95
    young, old, absurd = model.predict(np.array([[40, 0.5], [60, 0.5], [60, 40]], np.float32))
    assert (young.label, old.label, old.unknown, absurd.unknown) == ("x", "y", False, True)
    found = model.metrics
    logits = np.array(
        [np.dot(list(found["weights"][c].values()), [49, 0.4]) + found["biases"][c] for c in "xy"]
    )
    (answer,) = model.predict(np.array([49, 0.4], np.float32))
    assert answer.probabilities[1] == pytest.approx(1 / (1 + np.exp(logits[0] - logits[1])), abs=1e-3)
    (tmp_path / "gap.csv").write_text("age,size\n40,\n60,0.5\n41,0.5\n")
    gap, whole, _ = model.predictor.stream(tmp_path / "gap.csv")
    assert (gap.reason, whole.label) == ("'size' has no value", "y")
    (tmp_path / "swapped.csv").write_text("size,age,label\n" + "".join(f"{b},{a},{c}\n" for a, b, c in rows))
    assert zoo.evaluate(model, tmp_path / "swapped.csv").accuracy > 0.95


def test_check_finds_wrong_labels_copies_and_broken_files(tmp_path, tiny, paint):
    data = paint(tmp_path / "data", 20)
    (data / "red/0-3.png").rename(data / "blue/wrong.png")
    shutil.copy(data / "green/0-1.png", data / "green/copy.png")
    (data / "red/broken.jpg").write_bytes(b"no")
    found = zoo.check(data, backbone=tiny).as_dict()
    assert [(s["path"], s["suggested"]) for s in found["suspect_labels"]] == [
        (str(data / "blue/wrong.png"), "red")
    ]
    assert found["duplicates"] == [[str(data / "green/0-1.png"), str(data / "green/copy.png")]]
    assert [item["path"] for item in found["unreadable"]] == [str(data / "red/broken.jpg")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "unknown key 'epoch'"),
        ({"epochs": 0}, "training.epochs"),
        ({"size": "big"}, "not a size"),
        ({"head": "lineer"}, "Did you mean 'linear'"),
        ({"freeze": "conv9"}, "conv1"),
        ({"freeze": "fc"}, "fc"),
        ({"min_recall": {"rad": 0.9}}, "Did you mean 'red'"),
        ({"preprocess": {"name": "pad", "fil": 0}}, "Did you mean 'fill'"),
        ({"preprocess": "zca", "size": 250}, "limit is 8,192"),
        ({"layer_rates": {"conv1": 0.1}}, "no trainable weights"),
    ],
)
def test_mistakes_in_settings_are_named(colours, tiny, tmp_path, settings, message):
    with pytest.raises(zoo.UsageError, match=message):
        zoo.train(colours, tmp_path / "model", backbone=tiny, **settings)
    assert not (tmp_path / "model").exists()


def test_a_script_with_no_main_guard_trains_with_no_processes_or_shared_memory(colours, tmp_path):
    script = f"""
import multiprocessing, torch, zoo
multiprocessing.set_start_method("spawn")
del multiprocessing.process.BaseProcess.start, torch.UntypedStorage._share_fd_cpu_
print(zoo.train({str(colours)!r}, {str(tmp_path / "model")!r}, backbone="small-cnn", size=16, epochs=8).accuracy)
"""
    (tmp_path / "script.py").write_text(script)
    assert subprocess.run(
        [sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE
    ).stdout.split() == [b"1.0"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_upright_in_training_and_in_prediction(tmp_path, orientation):
    """The classes differ only in which way up they are."""
    random = np.random.default_rng(0)
    undo = {2: [0], 3: [3], 4: [1], 5: [5], 6: [2], 7: [6], 8: [4]}.get(orientation, [])
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = {}
    for label, (row, column) in {"a": (0, 0), "b": (0, 8), "c": (8, 0), "d": (8, 8)}.items():
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(3):
            pixels = random.integers(0, 90, (16, 16, 3), np.uint8)
            pixels[row : row + 8, column : column + 8] += 150
            picture = upright[label] = Image.fromarray(pixels)
            for method in undo:
                picture = picture.transpose(Image.Transpose(method))
            picture.save(tmp_path / "data" / label / f"{number}.jpg", exif=exif)
    model = zoo.train(tmp_path / "data", tmp_path / "model", backbone="identity", size=4)
    assert [answer.label for answer in model.predict(list(upright.values()))] == list("abcd")
    assert zoo.evaluate(model, tmp_path / "data").accuracy == 1
