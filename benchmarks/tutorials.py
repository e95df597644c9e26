"""The runs of docs/tutorials.md, on the full data, each with an empty feature cache."""

import argparse
import shlex
from pathlib import Path

from harness import ZOO, measure

RUNS = {
    "flowers-sgd": "flowers102 --recipe flowers102-resnet18",
    "flowers-solver": "flowers102 --backbone resnet18",
    "flowers-defaults": "flowers102",
    "flowers-best": "flowers102 --size 224 --set join_valid=true",
    "two-animals": "cats_dogs --recipe two-animals",
    "cifar-1": "cifar10 --recipe cifar10-model-1",
    "cifar-1-zca": "cifar10 --recipe cifar10-model-1-zca",
    "cifar-2": "cifar10 --recipe cifar10-model-2",
    "cifar-2-zca": "cifar10 --recipe cifar10-model-2-zca",
    "cifar-constant": "cifar10 --recipe cifar10-model-2-zca --epochs 20 --set schedule=constant --set epsilon=1e-8",
    "cifar-fast-1": "cifar10 --recipe cifar10-fast --epochs 1 --batch-size 128 --set augment.shift=0",
    "cifar-fast": "cifar10 --recipe cifar10-fast",
    "cifar-transfer": "cifar10 --backbone dinov2-small --size 126",
    "new-head": "flower_photos --recipe flower-photos-new-head",
    "new-layers": "flower_photos --recipe flower-photos-new-layers",
    "pets-vgg16": "cats_dogs --recipe cats-dogs-vgg16",
    "pets-defaults": "cats_dogs --limit 4000 --holdout 0.25",
    "pets-net": "cats_dogs --recipe cats-dogs-net",
    "pets-resnet": "cats_dogs --recipe cats-dogs-resnet",
    "points-sgd": "--recipe logistic-regression",
    "points-solver": "points",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", type=Path, help="a folder for the models")
parser.add_argument("runs", nargs="*", default=list(RUNS), help=", ".join(RUNS))
parser.add_argument("--data", type=Path, help="holds copies of the sets, by name. Others are downloaded")
arguments = parser.parse_args()

for name in arguments.runs:
    data, *options = shlex.split(RUNS[name])
    if arguments.data and (arguments.data / data).exists():
        data = arguments.data / data
    options += ["--set", "find_related=false"]  # the tutorials' figures are on whole test sets
    result = measure(ZOO, "train", data, *options, "-o", arguments.output / name, "--force", "--json")
    found = result.last_json
    print(
        f"{name}: {found['accuracy']:.2%} of {found['count']:,}, {found['trainable_parameters']:,} parameters, "
        f"{result.seconds:.0f} s, {result.processor_seconds:.0f} s of processor time",
        flush=True,
    )
