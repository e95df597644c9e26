"""Real processes are killed at random moments of a `--force` run."""

import multiprocessing
import os
import random
import signal
import sys
import time
from contextlib import suppress

import pytest
import torch
from safetensors.torch import load_file

import zoo

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a fork server")


@pytest.fixture
def start(colours, tmp_path):
    # A fork server imports torch once, so that the kills fall in the run and not in its imports.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["zoo.api.train", "zoo_plugins.backbones.scratch", "torch._dynamo", "torch.onnx"]
    )

    def run(output, cache, seed):
        settings = {
            "backbone": "small-cnn",
            "size": 16,
            "epochs": 8,
            "seed": seed,
            "force": True,
            "device": "cpu",
        }
        code = f"import os, zoo; os.environ['ZOO_CACHE'] = {str(tmp_path / cache)!r}"
        code += f"; zoo.train({str(colours)!r}, {str(tmp_path / output)!r}, **{settings})"
        process = context.Process(target=exec, args=(code, {}))
        process.start()
        return process

    return run


def test_a_killed_run_leaves_a_whole_model_and_resumes_to_the_same_weights(start, tmp_path, colours):
    def state(name):
        files = sorted(file.name for file in (tmp_path / name).iterdir())
        assert len(zoo.Predictor(tmp_path / name).predict(colours / "red/0-0.png")) == 1
        return (
            files,
            (tmp_path / name / "weights.safetensors").read_bytes(),
            (tmp_path / name / "model.onnx").read_bytes(),
        )

    start("model", "cache", 1).join()
    began = time.monotonic()
    start("unbroken", "other cache", 2).join()
    seconds = time.monotonic() - began
    earlier, unbroken = state("model"), state("unbroken")
    assert earlier != unbroken

    chance, stopped = random.Random(0), 0
    for attempt in range(20):
        process = start("model", "cache", 2)
        process.join(chance.uniform(0, seconds))
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGINT if attempt % 4 == 3 else signal.SIGKILL)
        process.join()
        stopped += process.exitcode != 0
        assert state("model") in (earlier, unbroken)
    assert stopped >= 5

    start("model", "cache", 2).join()
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "weights.safetensors") for name in ("model", "unbroken")),
        rtol=0,
        atol=0,
    )
    assert not list(tmp_path.glob(".model*"))
