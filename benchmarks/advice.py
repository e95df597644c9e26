"""Is the learning curve's verdict true? Trains on a quarter, a half and all of each set, and scores each on its test.

Run it as `python benchmarks/advice.py DATA`, where DATA has `field` and `leaf_tags`. Without DATA it tries only tables.
"""

import csv
import random
import sys
import tempfile
import warnings
from itertools import chain, pairwise
from pathlib import Path

from sklearn import datasets

import zoo

SETTINGS = {"backbone": "dinov2-small", "size": 112, "find_related": False}


def listed(folder, split, column):
    """Each picture's path and label."""
    if not (sheet := folder / f"{split}.csv").exists():
        return [(file, file.parent.name) for file in sorted((folder / split).glob("*/*"))]
    with sheet.open() as file:
        return [(folder / row["path"], row[column]) for row in csv.DictReader(file)]


def picture_sets(data):
    """Like `tables`, each one's name, settings, header, training rows and test rows."""
    sets = [(folder, "classification", "label") for folder in sorted((data / "field").iterdir())]
    sets += [(data / "leaf_tags", "multilabel", "labels"), (data / "leaf_tags", "regression", "severity")]
    for folder, task, column in sets:
        rows = (listed(folder, split, column) for split in ("train", "test"))
        yield folder.name, SETTINGS | {"task": task}, ["path", "label"], *rows


def tables():
    """A linear model soon has all that it can get from these, so their curves should be flat."""
    made = {
        "moons": ("classification", datasets.make_moons(6000, noise=0.25, random_state=0)),
        "noisy": ("classification", datasets.make_classification(6000, 8, flip_y=0.3, random_state=0)),
        "friedman": ("regression", datasets.make_friedman1(6000, noise=1, random_state=0)),
    }
    for name, (task, (values, labels)) in made.items():
        rows = [(*row, label) for row, label in zip(values.tolist(), labels.tolist(), strict=True)]
        header = [*(f"x{column}" for column in range(values.shape[1])), "label"]
        yield name, {"task": task}, header, rows[:2000], rows[2000:]


def runs(settings, header, train, test, scratch):
    random.Random(0).shuffle(train)
    for parts in (4, 2, 1):
        rows = [(*row, "train") for row in train[: len(train) // parts]] + [(*row, "test") for row in test]
        with (sheet := scratch / "list.csv").open("w", newline="") as file:
            csv.writer(file).writerows([(*header, "split"), *rows])
        yield zoo.train(sheet, scratch / "model", label="label", force=True, **settings).metrics


def main(data):
    print("set, training samples, verdict, test score, and that with twice the samples")
    for name, *rest in chain(tables(), picture_sets(data) if data else ()):
        with tempfile.TemporaryDirectory() as scratch:
            for fewer, more in pairwise(runs(*rest, Path(scratch))):
                verdict = next((curve["verdict"] for curve in fewer["learning_curves"]), "no curve")
                scores = ", ".join(f"{each['score']['value']:.3f}" for each in (fewer, more))
                print(
                    f"{name} ({fewer['task']}), {fewer['training_samples']}, {verdict}, {scores}", flush=True
                )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else None)
