"""A model's unchecked answers, learnt beside the labels that they came from."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from zoo.data.feedback.provenance import can_measure, may_be_echoed


def write_noise(folder, count, random):
    Path(folder).mkdir(parents=True)
    for number in range(count):
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).save(
            f"{folder}/{Path(folder).name}{number}.png"
        )


@pytest.mark.parametrize(
    "settings", [{}, {"holdout": 0.5}, {"epochs": 30, "learning_rate": 0.02, "validation": 0.5}]
)
def test_an_echo_of_labels_that_mean_nothing_is_no_accuracy(tmp_path, monkeypatch, settings):
    """The first model knows its 40 labels by heart, and its answers teach them to the second."""
    monkeypatch.chdir(tmp_path)
    random, common = np.random.default_rng(0), {"backbone": "identity", "size": 4, "find_related": False}
    for folder, count in (("photos/a", 20), ("photos/b", 20), ("new", 300)):
        write_noise(folder, count, random)
    first = zoo.train("photos", "first", unknown_share=0, l2=1e-3, **common)
    first.predict("new", sort_into="sorted", min_confidence=0)
    shutil.copytree("sorted", "photos", dirs_exist_ok=True)
    second = zoo.train("photos", "second", **common, **settings)
    assert second.metrics["count"] == (20 if "epochs" in settings else 40) and second.accuracy < 0.7
    assert np.mean([answer.confidence for answer in second.predict("new")]) < 0.7
    for curve in second.metrics["learning_curves"]:
        assert curve["points"][-1]["samples"] <= 40 and curve["points"][-1]["value"] < 0.7


def test_a_reviewed_label_may_be_echoed_and_a_checked_row_may_not(home, corrections, read):
    zoo.predict("model", "new", csv="answers.csv")
    Path("answers.csv").write_bytes(Path("answers.csv").read_bytes().replace(b",model,", b",me,", 1))
    file = corrections("c.json", {"new/red-1-0.png": {"label": "red"}})
    checked = filter(can_measure, read("answers.csv", corrections=file).train)
    assert list(map(may_be_echoed, checked)) == [False, True]


@pytest.mark.parametrize("task", ["multilabel", "regression", "multitask", "anomaly"])
def test_each_task_is_measured_on_its_labels_alone(home, models, task):
    model = models(task)
    model.predict("new", csv="answers.csv")
    again = zoo.train([model.data, "answers.csv"], "again", recipe=model.folder)
    assert again.metrics["count"] == model.metrics["count"]
    assert again.metrics["training_samples"] > model.metrics["training_samples"]


@pytest.mark.parametrize("kind", ["answers", "picks"])
def test_a_test_that_is_small_for_want_of_fair_labels_is_sent_to_a_random_review(
    home, tiny, corrections, run, kind
):
    if kind == "answers":
        zoo.predict("model", "new", csv="answers.csv")
        metrics = zoo.train("answers.csv", "again", backbone=tiny).metrics
    else:
        file = corrections("c.json", {"new/red-1-0.png": {"label": "red", "picked": True}})
        metrics = zoo.train("photos", "again", backbone=tiny, corrections=file).metrics
    uncounted = "the 18 that a model labelled" if kind == "answers" else "the 1 picked for being hard"
    assert metrics["outlook"]["unseen"].endswith(f"No figure is measured on {uncounted}.")
    review, _ = metrics["next_steps"][0]["commands"]
    assert review.endswith("--random")
    assert f"has {18 if kind == 'answers' else 17} unlabelled" in run(*review.split()[1:]).stdout
