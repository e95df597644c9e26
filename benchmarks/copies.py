"""How many planted copies the audit finds, what else it flags, and what it costs.

python benchmarks/copies.py FOLDER [--count 300] [--scale 0.5] [--quality 70]
python benchmarks/copies.py --arrays 100000
"""

import argparse
import os
import random
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from PIL import Image

from zoo.data.audit.survey import survey_pictures
from zoo.data.samples import Dataset, Sample


def planted(folder: Path, scratch: Path, count: int, scale: float, quality: int) -> None:
    originals = sorted(folder.rglob("*.jpg"))
    origin = {}
    for number, path in enumerate(random.Random(0).sample(originals, min(count, len(originals)))):
        copy = scratch / f"{number}.jpg"
        with Image.open(path) as image:
            size = round(image.width * scale), round(image.height * scale)
            image.convert("RGB").resize(size).save(copy, quality=quality)
        origin[copy] = path
    dataset = Dataset([Sample(str(path), path, "any") for path in [*originals, *origin]])
    for cache in ("empty", "filled"):
        started = time.process_time()
        sets = [{Path(sample.id) for sample in same} for same in survey_pictures(dataset).duplicates]
        cost = 1000 * (time.process_time() - started) / len(dataset.train)
        print(f"{cost:.2f} ms of CPU a picture, cache {cache}")
    found = sum(any({copy, path} <= same for same in sets) for copy, path in origin.items())
    print(f"{found} of {len(origin)} planted copies found among {len(originals)} pictures")
    for same in sets:
        if len(sources := {origin.get(path, path) for path in same}) > 1:
            print("Also flagged:", *sorted(str(path.relative_to(folder)) for path in sources))


def arrays(count: int) -> None:
    pictures = np.random.default_rng(0).integers(0, 256, (count, 4, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    samples = [Sample(str(index), picture, str(index % 1000)) for index, picture in enumerate(pictures)]
    started = time.process_time()
    survey_pictures(Dataset(samples))
    seconds = time.process_time() - started
    # One fewer, so that the cache can't answer. Tracing is slow, so it has a run of its own.
    tracemalloc.start()
    survey_pictures(Dataset(samples[1:]))
    _, peak = tracemalloc.get_traced_memory()
    print(f"{count:,} pictures: {seconds:.1f} s of CPU, {peak / 1e6:.0f} MB at peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", type=Path, nargs="?")
    source.add_argument("--arrays", type=int, help="survey so many generated pictures")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--scale", type=float, default=0.5)
    parser.add_argument("--quality", type=int, default=70)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ZOO_CACHE"] = scratch
        if arguments.arrays:
            arrays(arguments.arrays)
        else:
            planted(arguments.folder, Path(scratch), arguments.count, arguments.scale, arguments.quality)


if __name__ == "__main__":
    main()
