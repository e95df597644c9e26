"""zoograft beside its peers, one thing at a time. Run it once before, to download the weights.

Contestants take turns. Times are of whole processes with an empty feature cache, unless a line says otherwise.
"""

import argparse
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from harness import ZOO, Result, measure, peer, spread

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder of JPEG files with `train` and `valid`")
parser.add_argument("rows", nargs="*", help="by default, all of them")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--large", type=Path, help="class folders for the row `again`. By default DATA's `train`")
arguments = parser.parse_args()
DATA, SCRATCH = arguments.data, Path((_scratch := tempfile.TemporaryDirectory()).name)
PICTURE = min((DATA / "valid").glob("*/*"))
INSIDE = [sys.executable, Path(__file__).with_name("inside.py")]

Contestant = Callable[[], tuple[float, float | None]]
"""Gives seconds, and an accuracy if it has one."""


def compare(title: str, contestants: Mapping[str, Contestant], per: int | None = None) -> None:
    """Ratios are to the first contestant. With `per`, that many pictures' time is also shown as a rate."""
    print(f"\n{title}")
    runs = [[run() for run in contestants.values()] for _ in range(arguments.runs)]
    for position, name in enumerate(contestants):
        seconds, accuracies = zip(*(run[position] for run in runs), strict=True)
        parts = [
            f"{spread([per / time for time in seconds])} pictures/s" if per else f"{spread(seconds, 2)} s"
        ]
        if position:
            parts.append(f"{spread([run[position][0] / run[0][0] for run in runs], 2)} times as long")
        if accuracies[0] is not None:
            parts.append(f"{statistics.mean(accuracies):.2%}")
        print(f"  {name}: {', '.join(parts)}", flush=True)


def process(*command: object, cache: Path | None = None) -> Contestant:
    """Its last line is JSON. If that has `seconds`, they count in place of the whole process's."""

    def run() -> tuple[float, float | None]:
        result = measure(*command, cache=cache)
        return result.last_json.get("seconds", result.seconds), result.last_json.get("accuracy")

    return run


def predicting(model: Path) -> Contestant:
    def run() -> tuple[float, float | None]:
        result = measure(ZOO, "predict", model, DATA / "valid", "--json")
        return result.seconds, statistics.fmean(
            own["label"] == Path(own["path"]).parent.name for own in result.json_lines
        )

    return run


def training(data: Path, *options: object, name: str = "model") -> list[object]:
    return [ZOO, "train", data, "-o", SCRATCH / name, "--force", "--json", *options]


def model(backbone: str) -> Path:
    if not (SCRATCH / backbone).exists():
        measure(*training(DATA, "--backbone", backbone, name=backbone))
    return SCRATCH / backbone


@cache
def few(each: int, classes: int | None = None) -> Path:
    """A copy of DATA with so many pictures of each class."""
    target = SCRATCH / f"{each}-{classes}"
    for split in ("train", "valid"):
        for folder in sorted((DATA / split).iterdir())[:classes]:
            (target / split / folder.name).mkdir(parents=True)
            for file in sorted(folder.iterdir())[: each if split == "train" else 1]:
                shutil.copy(file, target / split / folder.name)
    return target


def count(folder: Path) -> int:
    return len(list(folder.glob("*/*")))


def main_job() -> None:
    times: list[float] = []

    def script() -> tuple[float, float | None]:
        seconds, accuracy = process(*peer("timm_probe"), DATA)()
        times.append(seconds)
        return seconds, accuracy

    contestants = {
        "zoo train": process(*training(DATA, name="dinov2-small")),
        "timm and scikit-learn": script,
        "zoo train, with half that time as its budget": lambda: process(
            *training(DATA, "--budget", f"{times[-1] / 2:.0f}s")
        )(),
    }
    if "bfloat16" in measure(ZOO, "doctor").output:
        contestants["zoo train in float32"] = process(*training(DATA, "--set", "precision=float32"))
    compare("From a folder to an evaluated model", contestants)


def fastai() -> None:
    contestants = {
        "zoo train": process(*training(DATA)),
        "fastai fine_tune(3)": process(*peer("fastai_fine_tune"), DATA),
    }
    compare("From a folder to an evaluated model", contestants)


def reruns() -> None:
    data = Path(shutil.copytree(DATA, SCRATCH / "reruns"))
    added = {
        file: file.read_bytes()
        for file in sorted(data.glob("train/*/*"))[:: count(data / "train") // 20][:20]
    }
    runs = []
    for run in range(arguments.runs):
        for file in added:
            file.unlink()
        times = [
            measure(*training(data, "--seed", seed), cache=SCRATCH / f"seeds-{run}").seconds
            for seed in (0, 1)
        ]
        for file, content in added.items():
            file.write_bytes(content)
        runs.append([*times, measure(*training(data), cache=SCRATCH / f"seeds-{run}").seconds])
    first, *later = zip(*runs, strict=True)
    print(f"\nThe first run: {spread(first)} s")
    for name, times in zip(("With another seed", "After adding 20 pictures"), later, strict=True):
        ratios = [one / other for one, other in zip(first, times, strict=True)]
        print(f"  {name}: {spread(times)} s, {spread(ratios)} times faster", flush=True)


def features() -> None:
    names = {
        "ours, decoding included": "features",
        "bare PyTorch": "bare_torch",
        "bare onnxruntime": "bare_onnx",
    }
    contestants = {name: process(*INSIDE, job, few(2) / "train") for name, job in names.items()}
    compare("Computing DINOv2-S features, that step alone", contestants, count(few(2) / "train"))


def again() -> None:
    data = Path(shutil.copytree(arguments.large or DATA / "train", SCRATCH / "growing"))
    added = {file: file.read_bytes() for file in sorted(data.glob("*/*"))[:: count(data) // 50][:50]}
    first, second, first_rung = [], [], ("--backbone", "dinov2-small", "--set", "find_related=false")
    for run in range(arguments.runs):
        for file in added:
            file.unlink()
        first.append(measure(*training(data, *first_rung), cache=SCRATCH / f"cache-{run}").seconds)
        for file, content in added.items():
            file.write_bytes(content)
        second.append(measure(*training(data, *first_rung), cache=SCRATCH / f"cache-{run}").seconds)
    ratios = [one / other for one, other in zip(first, second, strict=True)]
    print(
        f"\nAfter adding 50 pictures: {spread(second)} s, against {spread(first)} s: {spread(ratios)} times faster"
    )


def fine_tuning() -> None:
    data = few(4)
    contestants = {"ours": process(*INSIDE, "fine_tuning", data, SCRATCH / "tuned")}
    for name, script in (("fastai", "fastai_fine_tune"), ("Lightning", "lightning_loop")):
        for mode in ("defaults", "tuned"):
            contestants[f"{name}, {mode}"] = process(*peer(script), data, mode)
    compare("One epoch of all of ResNet-18 at 224 px, decoding included", contestants, count(data / "train"))


def frozen_epochs() -> None:
    ours = training(DATA, "--recipe", "flowers102-resnet18", "--dataset", "folder")
    contestants = {
        "ours, features included": process(*INSIDE, "fitting", *ours[2:]),
        "a plain loop, one epoch times 20": process(*peer("plain_loops"), "frozen", DATA),
    }
    compare("20 epochs on a frozen ResNet-18, training alone", contestants)


def cifar_epoch() -> None:
    contestants = {
        "the fast network": process(*INSIDE, "fast_epoch", SCRATCH / "fast"),
        "model 2 in a plain loop": process(*peer("plain_loops"), "cifar"),
    }
    compare("An epoch of CIFAR-10, scaled up from 5,000 pictures", contestants)


def int8() -> None:
    for backbone in ("dinov2-small", "resnet18"):
        exported = measure(ZOO, "export", model(backbone), "--int8", "--json")
        file = exported.last_json["model"]
        contestants = {
            "zoo evaluate, int8": process(ZOO, "evaluate", file, DATA / "valid", "--json"),
            "float32 ONNX fed by Pillow": process(*peer("onnx_pillow"), model(backbone), DATA / "valid"),
        }
        print(f"\nThe export took {exported.seconds:.0f} s: {exported.output}", end="")
        compare(f"JPEG files to labels, {backbone}", contestants, count(DATA / "valid"))


def small() -> None:
    """The models are trained once. Only their use is repeated."""
    runs = {
        "student": ("--max-mb", 5, "--budget", "5m"),
        "resnet": ("--backbone", "resnet18", "--freeze", "none"),
    }
    for name, options in runs.items():
        run = measure(*training(DATA, *options, name=name))
        print(
            f"\n{name}: {run.last_json['accuracy']:.1%} in {run.seconds:.0f} s: {run.last_json['candidates']}"
        )
    text = (SCRATCH / "student/recipe.toml").read_text()
    (SCRATCH / "alone.toml").write_text(re.sub(r"(?m)^teacher = .*$", "", text))
    alone = measure(*training(DATA, "--recipe", SCRATCH / "alone.toml", name="alone")).last_json
    print(f"The student's recipe without its teacher: {alone['accuracy']:.1%}")
    contestants = {
        "zoo predict": predicting(SCRATCH / "student"),
        "a fine-tuned ResNet-18 fed by Pillow": process(
            *peer("onnx_pillow"), SCRATCH / "resnet", DATA / "valid"
        ),
    }
    compare("JPEG files to labels", contestants, count(DATA / "valid"))


def resizing() -> None:
    print(f"\nA 1080p frame\n{measure(*INSIDE, 'resizing').output}", end="")


def commands() -> None:
    easy = few(10, 3)
    measure(*training(few(2, 3), name="small"), cache=SCRATCH / "earlier")
    trained = SCRATCH / "small"
    print(
        "\nOne picture through a loaded Predictor:",
        measure(*INSIDE, "latency", trained, PICTURE).output.strip(),
    )
    print("GraphBuilder, a new head:", measure(*INSIDE, "surgery").output.strip())
    timed: dict[str, list[object]] = {
        "--help": ["--help"],
        "list backbones": ["list", "backbones"],
        "plugins": ["plugins"],
        "predict, one picture": ["predict", trained, PICTURE],
        "explain": ["explain", trained, PICTURE, "-o", SCRATCH],
        "summary": ["summary", "dinov2-small"],
        "check, 33 pictures": ["check", easy],
        "train, 33 pictures": training(easy)[1:],
        "export --fixed-size": ["export", trained, "--fixed-size"],
    }
    for name, command in timed.items():
        # Each has the cache of an earlier run on a few of the pictures.
        caches = (
            shutil.copytree(SCRATCH / "earlier", SCRATCH / f"{name}-{run}")
            for run in range(max(3, arguments.runs))
        )
        results: list[Result] = [measure(ZOO, *command, cache=own) for own in caches]
        print(f"zoo {name}: {spread([result.seconds for result in results], 2)} s", flush=True)


ROWS = {
    row.__name__: row
    for row in (
        main_job,
        fastai,
        reruns,
        features,
        again,
        fine_tuning,
        frozen_epochs,
        cifar_epoch,
        int8,
        small,
        resizing,
        commands,
    )
}
if unknown := set(arguments.rows) - set(ROWS):
    parser.error(f"there is no row {unknown.pop()}. Choose among {', '.join(ROWS)}")
for name in arguments.rows or ROWS:
    ROWS[name]()
