"""Sets unlike ImageNet: trains on each `train` folder alone, and scores the file on `test`."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from harness import ZOO, measure, peer

parser = argparse.ArgumentParser(
    description=__doc__, epilog="Other options go to `zoo train`.", allow_abbrev=False
)
parser.add_argument("data", type=Path, help="holds a folder for each set, with `train` and `test` in it")
parser.add_argument("--sets", nargs="+", help="by default, all")
parser.add_argument("--seeds", nargs="+", default=["0", "1"])
parser.add_argument("--unrelated", type=Path, help="pictures of none of the classes, which should be unknown")
parser.add_argument("--fastai", action="store_true", help="also train fastai, for twice zoograft's time")
parser.add_argument("--keep", type=Path, help="where to leave the models")
arguments, options = parser.parse_known_args()


def run(folder: Path, seed: str, model: Path) -> float:
    training = measure(
        ZOO, "train", folder / "train", "-o", model, "--force", "--seed", seed, "--json", *options
    )
    own, test = training.last_json, measure(ZOO, "evaluate", model, folder / "test", "--json").last_json
    low, high = own["interval"]
    line = (
        f"{folder.name}, seed {seed}: {test['accuracy']:.1%} in {training.seconds:.0f} s, "
        f"where it reported {own['accuracy']:.1%} ({low:.1%} to {high:.1%}); "
        f"calibration error {test['calibration_error']:.1%}; called unknown {test['flagged']:.1%}"
    )
    if arguments.unrelated:
        answers = measure(ZOO, "predict", model, arguments.unrelated, "--json").json_lines
        line += f", and {statistics.fmean(answer['unknown'] for answer in answers):.1%} of the unrelated"
    if arguments.fastai:
        rival = measure(*peer("fastai_in_time"), folder, 2 * training.seconds, seed).last_json
        line += f"; fastai {rival['accuracy']:.1%} in {rival['seconds']:.0f} s ({rival['epochs']} epochs)"
    print(line)
    for each in own["candidates"]:
        score = f"{each['score']['value']:.1%}" if each["score"] else each["stopped"]
        mark = "*" if each["chosen"] else " "
        print(
            f"  {mark} {each['backbone']}, {each['size']} px, {each['method']}: {score}, {each['seconds']:.0f} s"
        )
    sys.stdout.flush()
    return test["accuracy"]


with tempfile.TemporaryDirectory() as scratch:
    names = arguments.sets or sorted(path.parent.name for path in arguments.data.glob("*/train"))
    means = {
        name: statistics.fmean(
            run(arguments.data / name, seed, Path(arguments.keep or scratch, f"{name}-{seed}"))
            for seed in arguments.seeds
        )
        for name in names
    }
print(", ".join(f"{name} {mean:.1%}" for name, mean in means.items()), end="; ")
print(f"mean {statistics.fmean(means.values()):.1%}")
