"""How many labels `zoo review`'s order saves. The true labels stand in for the person.

Each run starts from 3 labels a class of `train`, and labels the rest of it in rounds. After each round the product's
solver fits a head on frozen features, which is scored on `test`.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans

import zoo
from zoo.data.samples import Sample
from zoo.data.splits import folds
from zoo.fit.methods.working_copy import FOLDS
from zoo.reviewing.ordering import labelling_order, margin_doubt
from zoo.tasks.classification.calibration import neutral_calibration
from zoo.tasks.classification.solver import solve
from zoo.tasks.evidence import Scores

Array = NDArray[Any]
START = 3


class Features(NamedTuple):
    train: Array
    train_labels: Array
    test: Array
    test_labels: Array


@dataclass
class Round:
    """What a method may know: the unlabelled pictures' probabilities and embeddings, and the others' embeddings."""

    probabilities: Array
    pool: Array
    labelled: Array
    count: int
    random: np.random.Generator


def review(now: Round) -> Any:
    return labelling_order(margin_doubt(now.probabilities), now.pool, now.labelled, now.count)


def random(now: Round) -> Any:
    return now.random.permutation(len(now.pool))[: now.count]


def margin(now: Round) -> Any:
    return np.argsort(-margin_doubt(now.probabilities))[: now.count]


def entropy(now: Round) -> Any:
    return np.argsort((now.probabilities * np.log(now.probabilities + 1e-12)).sum(1))[: now.count]


def k_center(now: Round, weights: Any = 1) -> Any:
    """Sener and Savarese's greedy core-set."""
    pool, labelled = (own / np.linalg.norm(own, axis=1, keepdims=True) for own in (now.pool, now.labelled))
    distances, picks = 1 - (pool @ labelled.T).max(1), []
    for _ in range(now.count):
        picks.append(best := int((weights * distances).argmax()))
        distances = np.minimum(distances, 1 - pool @ pool[best])
        distances[best] = -1
    return picks


def weighted_k_center(now: Round) -> Any:
    return k_center(now, margin_doubt(now.probabilities) + 1e-9)


def weighted_k_means(now: Round) -> Any:
    """Zhdanov's diverse mini-batches: the picture nearest to each centre."""
    means = KMeans(now.count, n_init=1, random_state=now.random.integers(2**31))
    distances, picks = means.fit_transform(now.pool, sample_weight=margin_doubt(now.probabilities) + 1e-9), []
    for column in distances.T:
        column[picks] = np.inf
        picks.append(int(column.argmin()))
    return picks


def badge(now: Round) -> Any:
    """Ash and others: k-means++ on the gradients that the model's own answers would give."""
    errors = now.probabilities - np.eye(now.probabilities.shape[1])[now.probabilities.argmax(1)]
    products = (errors @ errors.T) * (now.pool @ now.pool.T)
    squares = products.diagonal()
    picks, distances = [int(squares.argmax())], np.inf
    while len(picks) < now.count:
        distances = np.minimum(distances, squares + squares[picks[-1]] - 2 * products[picks[-1]]).clip(1e-12)
        distances[picks] = 0
        picks.append(int(now.random.choice(len(distances), p=distances / distances.sum())))
    return picks


METHODS = {
    method.__name__: method
    for method in (random, review, margin, entropy, k_center, weighted_k_center, weighted_k_means, badge)
}


def features_of(folder: Path, keep: Path) -> Features:
    """The default backbone's embeddings, which no label has shaped."""
    if not (file := keep / f"{folder.name}.npz").exists():
        settings = {"backbone": "dinov2-small", "depths": None, "limit": 100, "force": True}
        model, arrays = zoo.train(folder / "train", keep / "model", **settings), []
        classes = sorted(path.name for path in (folder / "train").iterdir())
        for split in ("train", "test"):
            answers = model.predict(folder / split)
            arrays.append(np.stack([answer.embedding for answer in answers]))
            arrays.append(np.array([classes.index(Path(answer.path).parent.name) for answer in answers]))
        np.savez(file, *arrays)
    return Features(*np.load(file).values())


def fitted(values: Array, labels: Array, seed: int) -> tuple[Callable[[Array], Array], Array]:
    """From features to calibrated probabilities, and whether cross-validation gets each label right."""
    samples = [Sample(str(index), Path(), str(label)) for index, label in enumerate(labels)]
    targets, fold_of = torch.from_numpy(labels), torch.from_numpy(folds(samples, FOLDS, seed))
    head = solve(torch.from_numpy(values), targets, int(labels.max()) + 1, fold_of, balanced=True)
    temperature, lift = neutral_calibration(Scores((), targets[head.held_out], head.outputs), targets, True)
    right = np.zeros(len(labels), np.bool_)
    right[head.held_out] = ((head.outputs / temperature + lift).argmax(1) == targets[head.held_out]).numpy()

    def probabilities(rows: Array) -> Array:
        return ((torch.from_numpy(rows) @ head.weight.T + head.bias) / temperature + lift).softmax(1).numpy()

    return probabilities, right


def first_labels(data: Features, generator: np.random.Generator, each: int) -> list[int]:
    classes = (np.flatnonzero(data.train_labels == label) for label in np.unique(data.train_labels))
    return [index for own in classes for index in generator.choice(own, each, replace=False)]


def run(data: Features, method: Callable[[Round], Any], totals: list[int], seed: int) -> Array:
    """After each total: the test accuracy, and the cross-validated accuracy on all labels and on the first."""
    generator = np.random.default_rng(seed)
    known = first_labels(data, generator, START)
    first, figures = len(known), []
    model, _ = fitted(data.train[known], data.train_labels[known], seed)
    for total in totals:
        pool = np.setdiff1d(np.arange(len(data.train)), known)
        now = Round(
            model(data.train[pool]), data.train[pool], data.train[known], total - len(known), generator
        )
        known += pool[method(now)].tolist()
        model, right = fitted(data.train[known], data.train_labels[known], seed)
        accuracy = (model(data.test).argmax(1) == data.test_labels).mean()
        figures.append((accuracy, right.mean(), right[:first].mean()))
    return 100 * np.array(figures)


def echo(data: Features, seed: int) -> Array:
    """Adds a model's own answers for the rest of `train` to its 10 labels a class, and fits again."""
    known = first_labels(data, np.random.default_rng(seed), 10)
    first, right_without = fitted(data.train[known], data.train_labels[known], seed)
    labels = first(data.train).argmax(1)
    labels[known] = data.train_labels[known]
    second, right_with = fitted(data.train, labels, seed)
    accuracies = ((own(data.test).argmax(1) == data.test_labels).mean() for own in (first, second))
    return 100 * np.array([*accuracies, right_with[known].mean(), right_without.mean()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set, with `train` and `test` in it")
    parser.add_argument("--sets", nargs="+", default=["land", "leaves"])
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--totals", nargs="+", type=int, default=[55, 80, 105, 130, 165, 200])
    parser.add_argument("--keep", type=Path, help="where to keep the features")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.sets:
            data = features_of(arguments.data / name, arguments.keep or Path(scratch))
            print(f"{name}: mean % right ± its standard error, with {arguments.totals} labels")
            for method in arguments.methods:
                runs = np.array([run(data, METHODS[method], arguments.totals, s) for s in arguments.seeds])
                means, errors = runs.mean(0), runs.std(0, ddof=1) / len(runs) ** 0.5
                cells = (f"{m:.1f} ±{e:.1f}" for m, e in zip(means[:, 0], errors[:, 0], strict=True))
                _, on_all, on_first = means[-1]
                ends = f"cross-validation says {on_all:.1f} on all labels, {on_first:.1f} on the first"
                print(f"  {method:18}", *cells, ends, sep="  ", flush=True)
            print(
                "  Unchecked answers take the test accuracy from {:.1f} to {:.1f}. Cross-validation of the true labels "
                "says {:.1f} with them, and {:.1f} without.".format(
                    *np.mean([echo(data, s) for s in arguments.seeds], 0)
                )
            )


if __name__ == "__main__":
    main()
