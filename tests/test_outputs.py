"""No command loses a file of the user's, or leaks where they keep their files."""

import getpass
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

import zoo
from zoo import files
from zoo.fit.assembly.preprocessing import Preprocessing
from zoo_cli.main import zoo as command

COMMANDS = {
    "out.html": "evaluate model data --report",
    "out.svg": "summary small-cnn --svg",
    "out.png": "explain model data/valid/red/1-0.png -o",
    "out.jpg": "explain model data/valid/red/1-0.png -o",
    "out.csv": "predict model data/valid --csv",
}


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    """Runs a command in a folder that has `model` and `data`."""
    shutil.copytree(trained.folder, tmp_path / "model")
    shutil.copytree(trained.data, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: CliRunner().invoke(command, [*line.split(), *more], catch_exceptions=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_earlier_output_is_replaced_without_force(run, name):
    Path(name).write_text("mine")
    assert (run(COMMANDS[name], name).exit_code, Path(name).read_text()) == (2, "mine")
    assert run(COMMANDS[name], name, "--force").exit_code == 0
    assert Path(name).read_bytes() != b"mine"
    assert run(COMMANDS[name], name).exit_code == 0


@pytest.mark.parametrize(
    "line",
    [
        *(f"{COMMANDS[name]} model/model.onnx" for name in ("out.html", "out.svg", "out.csv")),
        *(f"{COMMANDS[name]} data/valid/red/1-0.png" for name in ("out.html", "out.png", "out.csv")),
        "evaluate model list.csv --report list.csv",
        "evaluate model data --report link",
        "summary model --svg model/zoo.json",
        "export model --fixed-size -o model/model.onnx",
    ],
)
def test_an_input_is_never_replaced(run, line):
    Path("list.csv").write_text(
        "".join(f"{file},{file.parent.name}\n" for file in Path("data/valid").glob("*/*"))
    )
    os.link("data/train/red/0-0.png", "link")
    before = (target := Path(line.split()[-1])).read_bytes()
    result = run(line, "--force")
    assert (result.exit_code, "never replaced" in result.stderr, target.read_bytes()) == (2, True, before)


def test_earlier_answers_and_added_columns_are_kept(run):
    run(COMMANDS["out.csv"], "out.csv")
    before = Path("out.csv").read_bytes()
    assert (run("predict model nosuch/ --csv out.csv").exit_code, Path("out.csv").read_bytes()) == (1, before)
    Path("out.csv").write_bytes(edited := before.replace(b"\r\n", b",checked\r\n"))
    assert (run(COMMANDS["out.csv"], "out.csv").exit_code, Path("out.csv").read_bytes()) == (2, edited)


def test_a_failed_write_is_a_clear_error_and_keeps_the_earlier_file(run, monkeypatch):
    def full_disk(_path):
        raise OSError("No space left on device")

    run(COMMANDS["out.html"], "out.html")
    before = Path("out.html").read_bytes(), sorted(Path().iterdir())
    monkeypatch.setattr(files, "flush", full_disk)
    with pytest.raises(zoo.ZooError, match="No space"):
        zoo.evaluate("model", "data", split="train", report="out.html")
    assert (Path("out.html").read_bytes(), sorted(Path().iterdir())) == before
    with pytest.raises(zoo.ZooError, match="Can't write"):
        zoo.export("model", "model/zoo.json/x.onnx", fixed_size=True)


def test_a_newline_in_a_name_forges_no_line(run):
    shutil.copy("data/valid/red/1-0.png", name := "a\nb.png  blue 100%.png")
    assert len(run("predict model", name).stdout.splitlines()) == 1
    assert len(run("train", "no\nsuch").stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("predict model data --csv out.csv", "out.csv"),
        ("train data -o new --backbone identity --size 4", "new/model.onnx"),
    ],
)
def test_files_are_written_though_nobody_reads_the_output(run, tmp_path, line, written):
    reader, writer = os.pipe()
    os.close(reader)
    (home := tmp_path / "home").mkdir()
    environment = {
        key: value
        for key, value in os.environ.items()
        if key not in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME")
    }
    done = subprocess.run(
        [sys.executable, "-m", "zoo_cli", *line.split()],
        stdout=writer,
        stderr=writer,
        env=environment | {"HOME": str(home)},
    )
    os.close(writer)
    assert (done.returncode, Path(written).stat().st_size > 1000) == (0, True)
    assert [
        file for file in home.rglob("*") if file.is_file()
    ] == []  # onnxruntime's telemetry would be there


def test_another_programs_zoo_json_is_no_model_folder(colours, tiny, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/zoo.json").write_text('{"animals": 3}')
    with pytest.raises(zoo.UsageError, match="not a model folder"):
        zoo.train(colours, tmp_path / "project", backbone=tiny, force=True)


@pytest.mark.parametrize("refusals", [2, 99])
def test_a_refused_rename_loses_no_model(colours, tiny, tmp_path, monkeypatch, refusals):
    replace, left = Path.replace, [refusals]

    def refusing(path, target):
        left[0] -= 1
        if left[0] >= 0:
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(files, "_PAUSES", [0] * 5)
    if refusals < 5:
        zoo.train(colours, tmp_path / "model", backbone=tiny)
    else:
        with pytest.raises(zoo.ZooError, match=r"The finished model is in .*model\.finished-"):
            zoo.train(colours, tmp_path / "model", backbone=tiny)
    (folder,) = tmp_path.glob("*model*")
    assert zoo.Model(folder).predict(colours / "red/0-0.png")[0].label == "red"


def test_pictures_replaced_during_a_run_poison_no_later_one(colours, tiny, tmp_path, monkeypatch):
    def swap():
        for number in range(6):
            red, blue = (colours / f"{label}/0-{number}.png" for label in ("red", "blue"))
            content = red.read_bytes()
            red.write_bytes(blue.read_bytes())
            blue.write_bytes(content)

    with monkeypatch.context() as patch:
        patch.setattr(Preprocessing, "fitted", lambda stage, _samples: (swap(), patch.undo(), stage)[2])
        assert zoo.train(colours, tmp_path / "first", backbone=tiny).accuracy < 0.9
    swap()
    assert zoo.train(colours, tmp_path / "second", backbone=tiny).accuracy == 1


@pytest.mark.parametrize(
    ("data", "folder", "named"),
    [
        ("home/alice/work/photos", "home/alice/work/model", "../photos"),
        ("home/alice/photos", "elsewhere/model", "~/photos"),
        ("scratch/alice/photos", "elsewhere/model", "../../scratch/$USER/photos"),
    ],
)
def test_a_model_folder_names_no_home_and_no_user(tmp_path, tiny, paint, monkeypatch, data, folder, named):
    monkeypatch.setenv("HOME", str(tmp_path / "home/alice"))
    monkeypatch.setattr(getpass, "getuser", lambda: "alice")
    (paint(tmp_path / data) / "red/empty.jpg").touch()
    model = zoo.train(tmp_path / data, tmp_path / folder, backbone=tiny)
    for file in model.folder.iterdir():
        assert b"alice" not in file.read_bytes() and str(tmp_path).encode() not in file.read_bytes(), (
            file.name
        )
    assert tomllib.loads((model.folder / "recipe.toml").read_text())["data"] == named
    moved = shutil.copytree(model.folder, tmp_path / "far/away/model")
    assert zoo.train(output=tmp_path / "moved", recipe=moved).metrics["count"] == 36  # the cache knows where
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "another cache"))
    assert zoo.train(output=tmp_path / "again", recipe=model.folder).metrics["count"] == 36
    assert len(json.loads((model.folder / "samples.json").read_text())["learnt"]) == 36


@pytest.mark.parametrize("depth", [40, 2000])
def test_a_deeply_nested_recipe_is_refused(tmp_path, depth):
    (tmp_path / "deep.toml").write_text(f"edits = {'[' * depth}{']' * depth}")
    with pytest.raises(zoo.UsageError, match="nested more than 32 deep"):
        zoo.train("shapes", tmp_path / "model", recipe=tmp_path / "deep.toml")
