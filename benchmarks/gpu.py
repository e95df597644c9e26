"""For a GPU machine: the CUDA tests, then the speeds. It downloads nothing, and ends within eight minutes.

Pictures are generated and weights are random, which changes no speed. Each step's result or failure goes into one file.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from harness import ZOO, peer
from PIL import Image

from zoo.parallel import ordered_map

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", type=Path, default=Path("gpu-results.json"))
parser.add_argument("--pictures", type=int, default=6000, help="how many JPEG files to time with")
parser.add_argument("--cifar", type=Path, help="CIFAR-10's binary batches, to time `cifar10-fast` on")
arguments = parser.parse_args()
HERE, DEADLINE = Path(__file__).parent, time.monotonic() + 465
INSIDE = [sys.executable, HERE / "inside.py"]
results: dict[str, dict] = {}


def draw(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(int(path.stem)).integers(0, 256, (45, 60, 3), np.uint8)
    Image.fromarray(coarse).resize((500, 375), Image.Resampling.BICUBIC).save(path, quality=90)


def step(name: str, most_seconds: float, *command: object, pictures: int = 0) -> None:
    """A command whose last line is JSON gives its figures. Of any other, the end of the output is kept."""
    start, own = time.monotonic(), {"HF_HUB_OFFLINE": "1", "BENCHMARK_WEIGHTS": "none"}
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        environment = os.environ | own | {"ZOO_CACHE": cache}
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, env=environment
        )
        try:
            status = int(process.wait(max(1, min(most_seconds, DEADLINE - start))))
        except psutil.TimeoutExpired:
            status = "out of time"
            for member in (*process.children(recursive=True), process):
                member.kill()
        output.seek(0)
        text = output.read().strip()
    result = {"status": status, "whole_seconds": round(time.monotonic() - start, 1)}
    if status == 0 and (last := text.rpartition("\n")[2]).startswith("{"):
        result |= (figures := json.loads(last))
        result |= {"pictures_per_second": round(pictures / figures["seconds"], 1)} if pictures else {}
    else:
        result["output"] = text[-6000:]
    results[name] = result
    arguments.output.write_text(json.dumps(results, indent=2))
    print(f"{name}: { {key: value for key, value in result.items() if key != 'output'} }", flush=True)


step("doctor", 30, ZOO, "doctor")
step(
    "tests",
    210,
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "--tb=short",
    "-m",
    "gpu",
    "-n",
    "4",
    HERE.parent / "tests",
)
with tempfile.TemporaryDirectory() as scratch:
    data, count = Path(scratch, "data"), arguments.pictures
    splits = ["train"] * count + ["valid"] * 20
    list(
        ordered_map(
            draw, (data / f"{split}/{number % 10}/{number}.jpg" for number, split in enumerate(splits))
        )
    )
    model, train = Path(scratch, "model"), data / "train"
    step("fine-tuning ResNet-18", 70, *INSIDE, "fine_tuning", data, model, pictures=count)
    step("the same with fastai", 70, *peer("fastai_fine_tune"), data, "tuned", pictures=count)
    step("that file's answers", 40, *INSIDE, "answers", model, train, pictures=count)
    step("DINOv2-S features", 50, *INSIDE, "features", train, pictures=count)
    step("the bare DINOv2-S", 30, *INSIDE, "bare_torch", train, pictures=count)
    if arguments.cifar:
        step("CIFAR-10", 90, *INSIDE, "cifar", arguments.cifar, Path(scratch, "cifar"))
sys.exit(any(result["status"] for result in results.values()))
