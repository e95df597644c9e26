"""Parts in MVTec AD's layout, from folder to measured file, with default settings."""

import argparse
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import ZOO, measure, peer

parser = argparse.ArgumentParser(
    description=__doc__, epilog="Other options go to `zoo train`.", allow_abbrev=False
)
parser.add_argument("parts", type=Path, nargs="+", help="each holds `train/good` and `test`")
parser.add_argument("--good", type=int, help="learn from only so many good pictures, drawn at random")
parser.add_argument(
    "--plant", type=int, default=0, help="move so many of the test defects among the good pictures"
)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument(
    "--patchcore", metavar="PYTHON", help="one that has anomalib. It is stopped at 2.5 times our time"
)
parser.add_argument("--keep", type=Path, help="where to leave the data and the models")
arguments, options = parser.parse_known_args()


def arranged(part: Path, data: Path) -> set[str]:
    """Copy a part as the options ask. Gives the names of the planted defects."""
    shutil.rmtree(data, ignore_errors=True)
    shutil.copytree(part, data)
    chance, good = random.Random(arguments.seed), sorted(data.glob("train/good/*"))
    for path in chance.sample(good, len(good) - (arguments.good or len(good))):
        path.unlink()
    defects = sorted(path for path in data.glob("test/*/*") if path.parent.name != "good")
    planted = chance.sample(defects, arguments.plant)
    return {path.rename(data / f"train/good/{path.parent.name}-{path.name}").name for path in planted}


with tempfile.TemporaryDirectory() as scratch:
    for part in arguments.parts:
        data, model = (Path(arguments.keep or scratch, f"{part.name}-{kind}") for kind in ("data", "model"))
        planted = arranged(part, data)
        run = measure(ZOO, "train", data, "-o", model, "--force", "--json", *options)
        own = run.last_json
        alarms, caught = own["false_alarms"], own["caught"]
        suspects = {Path(suspect["path"]).name for suspect in own["audit"]["suspect_labels"]}
        print(
            f"{part.name}: AUROC {own['score']['value']:.1%}; located {own['located']};",
            f"{alarms['flagged']} false alarms of {alarms['pictures']};",
            f"caught {caught['flagged']} of {caught['pictures']};",
            f"{len(suspects)} suspects, with {len(suspects & planted)} of the {len(planted)} planted;",
            f"{run.seconds:.0f} s, {run.peak_megabytes:,.0f} MB of memory,",
            f"a file of {(model / 'model.onnx').stat().st_size / 1e6:.0f} MB",
            flush=True,
        )
        if arguments.patchcore:
            try:
                subprocess.run(
                    [arguments.patchcore, peer("anomalib_patchcore")[1], data],
                    timeout=2.5 * run.seconds,
                    check=True,
                )
            except subprocess.TimeoutExpired as stopped:
                print(f"PatchCore had not finished after {stopped.timeout:.0f} s")
