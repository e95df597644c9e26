"""From a folder with `train` and `valid` to an evaluated model, beside the peers.

Each contestant is a whole process. The feature cache starts empty; run it once before, to download the weights.
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from harness import ZOO, measure, peer, spread

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    model = Path(scratch, "model")
    contestants = {
        "zoo train": [ZOO, "train", arguments.data, "-o", model, "--force", "--json"],
        "timm and scikit-learn": [*peer("timm_probe"), arguments.data],
        "fastai fine_tune(3)": [*peer("fastai_fine_tune"), arguments.data],
    }
    results = defaultdict(list)
    for _ in range(arguments.runs):
        for name, command in contestants.items():
            results[name].append(measure(*command))
    for name, runs in results.items():
        ratios = [run.seconds / ours.seconds for run, ours in zip(runs, results["zoo train"], strict=True)]
        accuracy = statistics.mean(run.last_json["accuracy"] for run in runs)
        print(
            f"{name}: {spread([run.seconds for run in runs])} s, {spread(ratios, 2)} times ours, {accuracy:.2%}"
        )

    picture = next((arguments.data / "valid").glob("*/*"))
    for command in (["--help"], ["list", "backbones"], ["plugins"], ["predict", model, picture]):
        print(f"zoo {command[0]}: {spread([measure(ZOO, *command).seconds for _ in range(9)], 2)} s")
