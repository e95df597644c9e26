"""Pictures a second while all of ResNet-18 trains at 224 px, beside fastai's defaults.

fastai decodes in every epoch and zoograft only once, so ours is given with and without that decoding.
"""

import argparse
import tempfile
import time
from pathlib import Path

from harness import ZOO, measure, peer

import zoo
from zoo.parallel import ordered_map

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with `train` and `valid`")
data = parser.parse_args().data

with tempfile.TemporaryDirectory() as scratch:
    options = ["--backbone", "resnet18", "--freeze", "none", "--epochs", 1, "--set", "solve_head=false"]
    ours = measure(ZOO, "train", data, "-o", Path(scratch, "model"), *options, "--json").last_json
theirs = measure(*peer("fastai_fine_tune"), data, "all").last_json["rate"]

geometry, files = zoo.Geometry(224, 224), sorted((data / "train").glob("*/*"))
start = time.perf_counter()
decoded = sum(1 for _ in ordered_map(lambda file: geometry.apply(geometry.read(file)), files))
decoding = (time.perf_counter() - start) / decoded
training = ours["epochs"][1]["seconds"] / ours["training_samples"]
print(f"fastai: {theirs:.1f} pictures/s")
for name, seconds in (("first epoch", training + decoding), ("later epochs", training)):
    print(
        f"zoograft, {name} ({ours['device']}): {1 / seconds:.1f} pictures/s, {1 / seconds / theirs:.2f} times fastai"
    )
