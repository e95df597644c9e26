"""How many labels `zoo review` saves, through the product's own calls. The true labels stand in for the person.

Each seed starts from 3 labels a class of `train`, and the rest of it is one unlabelled folder. One run goes round
`review` and `train --corrections`. Another labels 200 pictures at random. Both are scored on `test`.
"""

import argparse
import json
import shutil
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import zoo
from zoo.data.feedback.contents import sha256_of, size_of

START, AT_RANDOM = 3, 200


class Loop:
    """One seed's folders, and the person who labels them."""

    def __init__(self, data: Path, home: Path, seed: int) -> None:
        self.home, self.seed, self.test = home, seed, data / "test"
        self.generator, self.truth = np.random.default_rng(seed), dict[str, str]()
        (home / "new").mkdir()
        for folder in sorted((data / "train").iterdir()):
            files = sorted(folder.iterdir())
            first = self.generator.choice(len(files), START, replace=False)
            (home / "photos" / folder.name).mkdir(parents=True)
            for index, file in enumerate(files):
                if index in first:
                    shutil.copyfile(file, home / "photos" / folder.name / file.name)
                else:  # under a name that gives no label away
                    copy = home / "new" / f"{sha256_of(file)[:16]}{file.suffix}"
                    self.truth[str(shutil.copyfile(file, copy))] = folder.name
        self.first = START * len(set(self.truth.values()))

    def trained(self, labelled: Iterable[str], *, picked: bool) -> zoo.Model:
        entries = [
            {"path": path, "sha256": sha256_of(Path(path)), "bytes": size_of(Path(path))}
            | {"label": self.truth[path], "picked": picked}
            for path in labelled
        ]
        file = self.home / "corrections.json"
        file.write_text(json.dumps({"zoo_corrections": 1, "corrections": entries}))
        settings = {"backbone": "dinov2-small", "corrections": file, "seed": self.seed, "force": True}
        return zoo.train(self.home / "photos", self.home / "model", **settings)

    def accuracy(self, model: zoo.Model) -> float:
        return 100 * np.mean([own.label == Path(own.path).parent.name for own in model.predict(self.test)])

    def at_random(self) -> float:
        drawn = self.generator.choice(sorted(self.truth), AT_RANDOM - self.first, replace=False)
        return self.accuracy(self.trained(drawn.tolist(), picked=False))

    def by_review(self, totals: list[int]) -> float:
        labelled: list[str] = []
        model = self.trained(labelled, picked=True)
        for total in totals:
            wanted = total - self.first - len(labelled)
            # Suspects take up to half of a page. These labels are all true, so the person passes over them.
            page = zoo.review(model, self.home / "new", self.home / "review.html", count=2 * wanted)
            labelled += page.unlabelled[:wanted]
            model = self.trained(labelled, picked=True)
        assert model.metrics["training_samples"] == totals[-1]
        return self.accuracy(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set, with `train` and `test` in it")
    parser.add_argument("--sets", nargs="+", default=["land", "leaves"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--totals", nargs="+", type=int, default=[55, 80, 105, 130])
    arguments = parser.parse_args()
    print(f"% right with {arguments.totals[-1]} labels in review's order, and with {AT_RANDOM} random ones")
    for name in arguments.sets:
        runs = []
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as home:
                loop = Loop(arguments.data / name, Path(home), seed)
                runs.append((loop.by_review(arguments.totals), loop.at_random()))
            print(f"  {name}, seed {seed}:", *(f"{own:.1f}" for own in runs[-1]), flush=True)
        means, errors = np.mean(runs, 0), np.std(runs, 0, ddof=1) / len(runs) ** 0.5
        print(f"{name}:", *(f"{mean:.1f} ±{error:.1f}" for mean, error in zip(means, errors, strict=True)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
