"""Time and peak memory as the data grows, on generated pictures, as whole processes."""

import json
import tempfile
from pathlib import Path

import numpy as np
from harness import ZOO, Result, measure
from PIL import Image

# A small frozen network, so that what grows is the pipeline's own work.
SMALL = ["--backbone", "resnet18", "--size", 32, "--set", "find_related=false"]
FEATURE_BYTES = 512 * 4


def write(folder: Path, count: int, classes: int, size: tuple[int, int]) -> Path:
    """Each class is a pattern of its own, under noise."""
    random = np.random.default_rng(0)
    patterns = random.integers(0, 256, (classes, 6, 6, 3))
    for number in range(count):
        pixels = (patterns[number % classes] + random.normal(0, 25, (6, 6, 3))).clip(0, 255).astype(np.uint8)
        file = folder / str(number % classes) / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize(size).save(file)
    return folder


def show(name: str, result: Result, more: str = "") -> None:
    print(f"{name}: {result.seconds:.1f} s, {result.peak_megabytes:,.0f} MB{more}", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    model = Path(scratch, "model")
    for count, classes in ((10_000, 1000), (10_000, 10), (100_000, 10)):
        data = write(Path(scratch, f"{count}-{classes}"), count, classes, (32, 32))
        result = measure(ZOO, "train", data, "-o", model, "--force", "--json", *SMALL)
        more = f", features {count * FEATURE_BYTES / 1e6:.0f} MB, accuracy {result.last_json['accuracy']:.1%}"
        show(f"train, {count:,} pictures in {classes:,} classes", result, more)
    for folder in (data / "0", data):
        result = measure(ZOO, "predict", model, folder, "--json")
        labelled = sum("label" in json.loads(line) for line in result.output.splitlines())
        show(f"predict, {labelled:,} pictures", result)
    photographs = write(Path(scratch, "large"), 60, 3, (4000, 3000))
    show(
        "train, 60 pictures of 12 megapixels, defaults",
        measure(ZOO, "train", photographs, "-o", model, "--force"),
    )
