"""Tags and numbers: trains on each `train.csv` alone, with default settings, and scores the file on `test.csv`."""

import argparse
import tempfile
from pathlib import Path

from harness import ZOO, measure

JOBS = {
    "tags": ("leaf_tags",),
    "severity": ("leaf_tags", "--task", "regression", "--label", "severity"),
    "platelets": ("cell_counts", "--task", "regression", "--label", "platelets"),
    "tags-and-severity": ("leaf_tags", "--label", "labels", "--label", "severity"),
    "counts": ("cell_counts", "--task", "regression"),
}
parser = argparse.ArgumentParser(
    description=__doc__, epilog="Other options go to `zoo train`.", allow_abbrev=False
)
parser.add_argument("data", type=Path, help="holds `leaf_tags` and `cell_counts`")
parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
parser.add_argument("--seeds", nargs="+", default=["0", "1"])
parser.add_argument("--keep", type=Path, help="where to leave the models")
arguments, options = parser.parse_known_args()


def summary(figures: dict) -> str:
    if "outputs" in figures:
        return "; ".join(map(summary, figures["outputs"].values()))
    if "per_column" in figures:
        return "; ".join(
            f"{name} off by {own['mean_absolute_error']:.3f}, {own['coverage']:.1%} inside"
            for name, own in figures["per_column"].items()
        )
    score, calibration = figures["score"]["value"], figures["calibration_error"]
    return f"mean average precision {score:.3f}, calibration error {calibration:.1%}"


with tempfile.TemporaryDirectory() as scratch:
    for job in arguments.jobs:
        folder, *own = JOBS[job]
        for seed in arguments.seeds:
            data, model = arguments.data / folder, Path(arguments.keep or scratch, f"{job}-{seed}")
            run = measure(
                ZOO,
                "train",
                data / "train.csv",
                "-o",
                model,
                "--force",
                "--seed",
                seed,
                "--json",
                *own,
                *options,
            )
            test = measure(ZOO, "evaluate", model, data / "test.csv", "--json").last_json
            print(
                f"{job}, seed {seed}, {run.seconds:.0f} s: {summary(test)}; called unknown {test['flagged']:.1%}"
            )
            print(f"  It reported: {summary(run.last_json)}")
            for each in run.last_json["candidates"]:
                score = f"{each['score']['value']:.3f}" if each["score"] else each["stopped"]
                mark = "*" if each["chosen"] else " "
                print(
                    f"  {mark} {each['backbone']}, {each['method']}: {score}, {each['seconds']:.0f} s",
                    flush=True,
                )
