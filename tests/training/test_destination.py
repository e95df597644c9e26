import errno
import os
import sys
from pathlib import Path

import pytest

import zoo
from zoo.files import whole_file
from zoo.model_folder import destination


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_each_run_gets_a_new_folder(colours, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [zoo.train(colours, backbone=tiny).folder for _ in range(2)]
    assert folders == [Path("runs/colours"), Path("runs/colours-2")]


def test_a_finished_recipe_is_reused_until_its_data_changes(colours, tiny, tmp_path, monkeypatch, paint):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text(f'data = "colours"\nbackbone = "{tiny}"\n')
    first = zoo.train(recipe="mine.toml").folder
    assert zoo.train(recipe="mine.toml").folder == first
    assert zoo.train(recipe="mine.toml", force=True).folder == Path("runs/colours-2")
    paint(colours, 1, seed=4)
    assert zoo.train(recipe="mine.toml").folder == Path("runs/colours-3")


@pytest.mark.parametrize("exchange", [True, False], ids=["one step", "two renames"])
def test_a_model_is_replaced_only_with_force(colours, tiny, tmp_path, monkeypatch, exchange):
    if not exchange:
        monkeypatch.setattr(destination.ctypes, "CDLL", lambda _name: object())
    folder = zoo.train(colours, tmp_path / "model", backbone=tiny, device="cpu").folder
    (folder / "notes").mkdir()
    (folder / "notes/model.onnx").write_text("mine")
    before = contents(folder)
    with pytest.raises(zoo.UsageError, match="--force"):
        zoo.train(colours, folder, backbone=tiny, size=20, device="cpu")
    assert contents(folder) == before
    assert zoo.train(colours, folder, backbone=tiny, size=20, force=True, device="cpu").metrics["size"] == 20
    assert (folder / "notes/model.onnx").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["colours", "model"]


@pytest.mark.parametrize("target", ["colours", "colours/red/0-0.png", "."])
def test_what_is_not_a_model_is_never_replaced(colours, tiny, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(zoo.UsageError, match=r"never replaced|can't be"):
        zoo.train(colours, target, backbone=tiny, force=True)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_model(colours, tiny, tmp_path, monkeypatch):
    folder = zoo.train(colours, tmp_path / "model", backbone=tiny).folder
    before = contents(folder)

    def full(*_arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(zoo.ZooError, match="No space left"):
        zoo.train(colours, folder, backbone=tiny, size=20, force=True)
    assert contents(folder) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["colours", "model"]


def test_a_model_inside_its_data_is_not_a_class(colours, tiny, monkeypatch):
    monkeypatch.chdir(colours)
    zoo.train(".", backbone=tiny)
    zoo.train(".", "model", backbone=tiny)
    assert zoo.train(".", backbone=tiny).classes == ["blue", "green", "red"]


@pytest.mark.parametrize(
    ("name", "kept"), [("model.onnx", None), ("model.onnx", 0), ("weights.safetensors", 99)]
)
def test_a_folder_with_a_lost_or_cut_file_is_trained_again(colours, tiny, tmp_path, name, kept):
    file = zoo.train(colours, tmp_path / "model", backbone=tiny).folder / name
    whole = file.read_bytes()
    file.unlink() if kept is None else file.write_bytes(whole[:kept])
    zoo.train(colours, tmp_path / "model", backbone=tiny)
    assert file.read_bytes() == whole


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and named pipes")
def test_a_whole_file_replaces_neither_a_link_nor_a_device(tmp_path):
    (tmp_path / "link").symlink_to("real")
    with whole_file(tmp_path / "link") as partial:
        partial.write_text("new")
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "real").read_text()) == (True, "new")
    os.mkfifo(tmp_path / "pipe")
    with whole_file(tmp_path / "pipe") as partial:
        assert partial.is_fifo()
