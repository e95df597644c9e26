"""Two CPU processes under torchrun, on gloo over loopback, beside one process."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import zoo

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

SCRIPT = """
import json, os, sys
from pathlib import Path

import pytest, zoo
from conftest import TinyBackbone
from zoo.registry import registry
from zoo.fit.steps import checkpoints
from zoo.fit.steps import batches
from zoo.fit.features import Features
from zoo.fit.steps.loop import Loop

registry().register(TinyBackbone(), "zoo-tests")
rank, runs = os.environ["RANK"], json.loads(sys.argv[1])
os.environ["ZOO_CACHE"] += rank  # as on two machines
checkpoints._WORK_PER_SAVE = 0
seen = {"computed": [], "trained": [], "epochs": []}
computed, load, train_epoch = Features._computed, batches.Batches.load, Loop._train_epoch

def counting(self, samples):
    seen["computed"] += [sample.id for sample in samples]
    return computed(self, samples)

def stopped_once(self, train, number, *rest):
    seen["epochs"].append(number)
    if seen["epochs"] == [1, 2]:
        raise KeyboardInterrupt
    return train_epoch(self, train, number, *rest)

def loading(self, indices):
    if len(self) > 20 and seen["epochs"] == [1]:
        seen["trained"] += [index for batch in indices for index in batch.tolist()]
    return load(self, indices)

def train(name):
    return zoo.train("data", name, backbone="tiny", device="cpu", progress=True, **runs[name])


with pytest.MonkeyPatch.context() as patch:
    patch.setattr(Features, "_computed", counting)
    seen["accuracy"] = train("solved").accuracy
    patch.undo()
    patch.setattr(batches, "memory_budget", lambda: 0)
    train("streamed")
    patch.undo()
    patch.setattr(Loop, "_train_epoch", stopped_once)
    patch.setattr(batches.Batches, "load", loading)
    with pytest.raises(KeyboardInterrupt):
        train("tuned")
    train("tuned")
    with pytest.raises(zoo.UsageError, match="already holds a model"):
        zoo.train("data", "tuned", backbone="tiny", device="cpu")
Path(f"seen-{rank}.json").write_text(json.dumps(seen))
"""
STEPS = {"epochs": 3, "batch_size": 7, "optimizer": "sgd", "keep": "last", "solve_head": False}
STEPS |= {"augment": {}, "batch_norm": "update", "refit_epochs": 2}
RUNS = {
    "solved": {"precision": "float32"},
    "streamed": {"precision": "float32", "freeze": "act1", **STEPS},
    "tuned": {"precision": "float32", "freeze": "none", "learning_rate": 0.02, **STEPS},
}


def torchrun(folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    tests = str(Path(__file__).parents[1])
    own = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": tests, "ZOO_CACHE": str(folder / "cache")}
    done = subprocess.run(
        [*command, f"--master-port={port}", *arguments],
        cwd=folder,
        env=os.environ | own,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def two(tmp_path_factory, paint):
    folder = tmp_path_factory.mktemp("ranks")
    paint(folder / "data", {"red": 17, "green": 12, "blue": 8})
    (folder / "script.py").write_text(SCRIPT)
    torchrun(folder, "script.py", json.dumps(RUNS))
    return folder, [json.loads((folder / f"seen-{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("name", RUNS)
def test_two_processes_give_the_model_of_one(two, tiny, tmp_path, name):
    folder, _ = two
    alone = zoo.train(folder / "data", tmp_path / "one", backbone=tiny, device="cpu", **RUNS[name])
    weights = [load_file(place / "weights.safetensors") for place in (folder / name, alone.folder)]
    torch.testing.assert_close(
        *({key: value for key, value in state.items() if key.startswith("network.")} for state in weights),
        atol=1e-3,
        rtol=1e-3,
    )
    together = zoo.Model(folder / name).metrics
    assert together["confusion"] == alone.metrics["confusion"]
    for ours, theirs in zip(together["epochs"], alone.metrics["epochs"], strict=True):
        assert ours["confusion"] == theirs["confusion"]
        assert ours["step_losses"] == pytest.approx(theirs["step_losses"], abs=1e-3)


def test_every_picture_is_counted_once(two):
    folder, (first, second) = two
    files = sorted(str(file.relative_to(folder)) for file in folder.glob("data/*/*"))
    assert sorted(first["computed"] + second["computed"]) == files
    metrics = zoo.Model(folder / "tuned").metrics
    count = metrics["training_samples"] - metrics["count"]  # the first epoch is without the held-out ones
    assert sorted(first["trained"] + second["trained"]) == list(range(count))
    assert all(seen["computed"] and seen["trained"] for seen in (first, second))
    assert first["accuracy"] == second["accuracy"]


def test_both_resume_from_the_first_ones_state(two):
    assert [seen["epochs"] for seen in two[1]] == [[1, 2, 2, 3, 1, 2]] * 2


def test_the_command_speaks_once_and_writes_once(tmp_path, colours):
    options = ["--backbone", "small-cnn", "--epochs", "2", "--device", "cpu", "--json"]
    done = torchrun(tmp_path, "-m", "zoo_cli", "train", colours, *options)
    (line,) = (line for line in done.stdout.splitlines() if "{" in line)  # torch 2.9 prints there too
    assert json.loads(line)["model"] == "runs/colours/model.onnx"
    assert done.stderr.count("Epoch 2/2") == 1
    assert [folder.name for folder in (tmp_path / "runs").iterdir()] == ["colours"]


@pytest.mark.gpu
def test_two_gpus(tmp_path, colours):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    done = torchrun(tmp_path, "-m", "zoo_cli", "train", colours, "--backbone", "small-cnn", "--json")
    assert json.loads(done.stdout)["accuracy"] == 1
