import csv
import json
import subprocess
import sys

import pytest
import torch
from click.testing import CliRunner
from demo import demo

from zoo_cli.main import zoo


def run(*arguments, status=0):
    result = CliRunner().invoke(zoo, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_train_predict_evaluate_as_json(colours, tiny, tmp_path):
    model = tmp_path / "model"
    result = run("train", colours, "-o", model, "--backbone", tiny, "--preprocess", "pad:fill=0", "--json")
    expected = {
        "model": str(model / "model.onnx"),
        "classes": ["blue", "green", "red"],
        "size": 16,
        "trainable_parameters": 75,
        "skipped": [],
        "accuracy": 1.0,
        "measured_on": "cross-validation",
    }
    assert expected.items() <= json.loads(result.stdout).items()
    assert "36 samples to compute" in result.stderr

    lines = run(
        "predict",
        model,
        colours / "red/0-0.png",
        "gone.jpg",
        colours / "blue/0-0.png",
        "--top",
        2,
        "--json",
        status=1,
    )
    red, gone, blue = map(json.loads, lines.stdout.splitlines())
    assert (red["label"], blue["label"], gone.keys()) == ("red", "blue", {"path", "error"})
    assert red.keys() == {"path", "label", "confidence", "unknown", "top"}
    assert (len(red["top"]), red["top"][0]) == (2, {"label": "red", "probability": red["confidence"]})

    found = json.loads(run("evaluate", model / "model.onnx", colours, "--device", "cpu", "--json").stdout)
    assert (found["accuracy"], found["count"], found["provider"]) == (1.0, 36, "CPUExecutionProvider")
    assert found["confusion"] == [[12, 0, 0], [0, 12, 0], [0, 0, 12]]
    assert {"precision": 1, "recall": 1, "f1": 1, "support": 12}.items() <= found["per_class"]["red"].items()


def test_evaluate_prints_its_figures_and_writes_a_page(trained, tmp_path):
    text = run("evaluate", trained.folder, trained.data, "--report", tmp_path / "page.html").stdout
    for part in (
        "18 of 18 validation pictures",
        "95% interval 82.4",
        "Balanced accuracy",
        "precision",
        "true \\ predicted",
    ):
        assert part in text
    assert "18 of 18" in (tmp_path / "page.html").read_text("utf-8")


def test_evaluate_says_when_it_is_given_the_training_pictures(trained):
    assert run("evaluate", trained.folder, trained.data / "train").stdout.startswith(
        "The model was trained on these"
    )
    assert run("evaluate", trained.folder, trained.data).stdout.startswith("Accuracy 100.0%")


def test_names_stay_text(tmp_path, tiny, paint):
    names = {"=SUM(A1)": (200, 60, 60), "고양이 é": (60, 200, 60), "[bold]\x1b[31m": (60, 60, 200)}
    if sys.platform == "win32":
        names.popitem()
    data, model, table = paint(tmp_path / "data", 3, names), tmp_path / "model", tmp_path / "out.csv"
    results = [
        run("train", data, "-o", model, "--backbone", tiny),
        run("evaluate", model, data),
        run("predict", model, data, "--csv", table),
    ]
    assert not any("\x1b" in result.output for result in results)
    assert "[bold]\\x1b[31m" in results[1].stdout or sys.platform == "win32"
    with table.open(encoding="utf-8-sig", newline="") as file:
        labels = {row["label"] for row in csv.DictReader(file)}
    assert {"'=SUM(A1)", "고양이 é"} <= labels
    assert {
        json.loads(line)["label"] for line in run("predict", model, data, "--json").stdout.splitlines()
    } == set(names)


def test_csv_replaces_only_earlier_answers(trained, tmp_path):
    table, picture = tmp_path / "labels.csv", trained.data / "valid/red/1-0.png"
    for _ in range(2):
        run("predict", trained.folder, picture, "--csv", table)
    table.write_text("path,label\nmine.jpg,cat\n")
    run("predict", trained.folder, picture, "--csv", table, status=2)
    assert table.read_text() == "path,label\nmine.jpg,cat\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nowhere"], "nowhere does not exist"),
        (["train"], "No data was given"),
        (["train", "one"], "only one class, 'red'"),
        (["train", "colours", "--backbone", "resnet81"], "Did you mean 'resnet18'"),
        (["train", "colours", "--recipe", "nope.toml"], "nope.toml does not exist"),
        (["train", "colours", "--set", "epochs"], "has no '='"),
        (["predict", "nowhere", "a.jpg"], "does not exist"),
    ],
)
def test_misuse_gets_one_message_and_status_2(colours, tmp_path, monkeypatch, paint, arguments, message):
    monkeypatch.chdir(tmp_path)
    paint(tmp_path / "one", 3, {"red": (200, 0, 0)})
    result = run(*arguments, status=2)
    assert (result.stdout, message in result.stderr) == ("", True)
    assert not (tmp_path / "runs").exists()


def test_cuda_that_is_missing_is_a_failure(colours, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "CUDA was asked for" in run("train", colours, "--device", "cuda", status=1).stderr


def test_a_gpu_that_is_left_unused_is_a_problem_with_a_cure(colours, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    for module in ("zoo.doctor", "zoo.fit.device"):
        monkeypatch.setattr(f"{module}.has_gpu", lambda: True)
    assert "built without CUDA: run `pip install" in run("doctor", status=1).stdout
    assert "runs on the CPU, since" in run("train", colours, "--backbone", tiny, "-o", tmp_path / "m").stderr


def test_mps_that_is_missing_is_a_failure(colours, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert "Apple silicon" in run("train", colours, "--device", "mps", status=1).stderr


def test_summary_of_a_backbone_a_recipe_and_a_model(trained, tiny, tmp_path):
    assert json.loads(run("summary", tiny, "--json").stdout)["frozen_parameters"] == 0
    assert json.loads(run("summary", trained.folder, "--json").stdout)["trainable_parameters"] == 75
    (tmp_path / "r.toml").write_text(f'backbone = "{tiny}"\nfreeze = "act1"\n')
    text = run("summary", "--recipe", tmp_path / "r.toml", "--classes", 7, "--svg", tmp_path / "n.svg").stdout
    frozen = [line.split()[0] for line in text.splitlines() if line.endswith("frozen")]
    assert {"conv1", "norm1"} <= set(frozen) <= {"input", "conv1", "norm1", "act1"}
    assert "conv2" in (tmp_path / "n.svg").read_text("utf-8")


def test_list_shows_options_and_searches_families():
    heads = {item["name"]: item for item in json.loads(run("list", "heads", "--json").stdout)}
    assert (heads["mlp"]["options"]["width"]["default"], heads["mlp"]["package"]) == (512, "zoograft")
    assert "resnet18.tv_in1k" in run("list", "backbones", "resnet18*in1k").stdout


def test_check_and_cache(colours, tiny):
    assert "0 suspect labels" in run("check", colours, "--backbone", tiny).stdout
    assert json.loads(run("cache", "--json").stdout)["entries"] >= 36
    run("cache", "clear")
    assert json.loads(run("cache", "--json").stdout)["entries"] == 0


def test_a_printed_recipe_runs(tmp_path):
    (tmp_path / "mine.toml").write_text(run("recipe", "logistic-regression").stdout)
    result = run(
        "train", "--recipe", tmp_path / "mine.toml", "--limit", 100, "-o", tmp_path / "model", "--json"
    )
    assert json.loads(result.stdout)["trainable_parameters"] == 6


def test_the_demo_trains_and_predicts(colours, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", tiny)
    result = CliRunner().invoke(demo, [str(colours)], catch_exceptions=False)
    assert (result.exit_code, result.stdout.count(".png  ")) == (0, 8)


@pytest.mark.parametrize("name", zoo.commands)
def test_every_command_has_an_example(name):
    assert f"  zoo {name}" in run(name, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ex", ["explain", "export"]),
        ("train --fre", ["--freeze"]),
        ("train --backbone resnet", ["resnet18", "resnet50"]),
        ("train --preprocess z", ["zca"]),
        ("train --recipe two", ["two-animals"]),
        ("list he", ["heads"]),
    ],
)
def test_shell_completion(typed, offered):
    shell = {
        "_ZOO_COMPLETE": "bash_complete",
        "COMP_WORDS": f"zoo {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert sorted(CliRunner().invoke(zoo, env=shell).output.split()) == [f"plain,{word}" for word in offered]


def test_running_a_file_and_listing_never_import_torch(trained):
    commands = [
        ["predict", str(trained.folder), str(trained.data / "valid")],
        ["evaluate", str(trained.folder), str(trained.data)],
        *(["list", kind] for kind in ("backbones", "heads", "datasets", "preprocessors", "recipes")),
        ["plugins"],
    ]
    code = (
        "import sys; from zoo_cli.main import zoo\n"
        "zoo(['--help'], standalone_mode=False); assert 'numpy' not in sys.modules\n"
        f"for command in {commands}: zoo(command, standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (0, 1), result.stderr  # what evaluate understood


@pytest.mark.parametrize(("name", "status", "lines"), [("mobilenetv3:weights=none", 0, 0), ("nothing", 2, 1)])
def test_the_process_ends_with_its_status_and_no_noise(name, status, lines):
    result = subprocess.run(
        [sys.executable, "-m", "zoo_cli", "summary", name], capture_output=True, text=True
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (status, lines)
    assert ("Frozen parameters" in result.stdout) == (status == 0)


def test_doctor_finds_both_onnxruntime_wheels_and_gives_the_cure(tmp_path, monkeypatch):
    assert "ExecutionProvider" in run("doctor").stdout
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
        (tmp_path / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "pip uninstall onnxruntime onnxruntime-gpu" in run("doctor", status=1).stdout
