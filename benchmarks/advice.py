"""Is the learning curve's verdict true? Trains on a quarter, a half and all of each set, and scores each on its test.

Run it as `python benchmarks/advice.py DATA`, where DATA has `field` and `leaf_tags`.
"""

import csv
import random
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import zoo

SETTINGS = {"backbone": "dinov2-small", "size": 112, "find_related": False}


def listed(folder, split, column):
    """Each picture's path and label."""
    if not (sheet := folder / f"{split}.csv").exists():
        return [(file, file.parent.name) for file in sorted((folder / split).glob("*/*"))]
    with sheet.open() as file:
        return [(folder / row["path"], row[column]) for row in csv.DictReader(file)]


def models(folder, task, column, scratch):
    train, test = (listed(folder, split, column) for split in ("train", "test"))
    random.Random(0).shuffle(train)
    for parts in (4, 2, 1):
        rows = [(*row, "train") for row in train[: len(train) // parts]] + [(*row, "test") for row in test]
        with (sheet := scratch / "list.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", column, "split"), *rows])
        yield zoo.train(sheet, scratch / "model", task=task, label=column, force=True, **SETTINGS).metrics


def main(data):
    sets = [(folder, "classification", "label") for folder in sorted((data / "field").iterdir())]
    sets += [(data / "leaf_tags", "multilabel", "labels"), (data / "leaf_tags", "regression", "severity")]
    print("set, pictures, verdict, test score, with twice the pictures")
    for folder, task, column in sets:
        with tempfile.TemporaryDirectory() as scratch:
            for fewer, more in pairwise(models(folder, task, column, Path(scratch))):
                curve = next(iter(fewer["learning_curves"]), {"verdict": "no curve", "text": ""})
                scores = ", ".join(f"{each['score']['value']:.3f}" for each in (fewer, more))
                name = f"{folder.name} ({task}), {fewer['training_samples']}"
                print(f"{name}, {curve['verdict']}, {scores} | {curve['text']}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
