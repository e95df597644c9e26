"""Which pictures `zoo review` shows."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from zoo.reviewing.ordering import labelling_order


def names(paths):
    return sorted(Path(path).name for path in paths)


def test_the_order_takes_one_of_each_unsure_kind_before_any_twin():
    kinds = np.repeat(np.arange(5), 10)
    points = np.eye(5)[kinds] + np.random.default_rng(0).normal(0, 0.01, (50, 5))
    doubts = np.array([0.9, 0.7, 0.5, 0.9, 0])[kinds]
    order = labelling_order(doubts, points, np.eye(5)[[3]], 50)
    assert kinds[order[:3]].tolist() == [0, 1, 2]  # the fourth kind has a label, and the fifth is sure
    assert sorted(order) == list(range(50))
    assert sorted(labelling_order(np.zeros(3), np.zeros((3, 2)), np.array([]), 9)) == [0, 1, 2]


def test_unsure_pictures_come_first_and_suspects_follow(home, paint, tiny, run):
    Path("photos/red/0-0.png").rename("photos/blue/wrong.png")
    shutil.copy("photos/green/0-0.png", "photos/red/twin.png")
    zoo.train("photos", "again", backbone=tiny)
    paint(home / "new", 1, {"2024": (130, 130, 60)}, spread=0)
    result = json.loads(run("review", "again", "photos", "new", "--count", "9", "--json").stdout)
    assert Path(result["unlabelled"][0]) == Path("new/2024/0-0.png")
    assert list(map(Path, result["suspects"])) == [
        Path("photos/green/0-0.png"),
        Path("photos/blue/wrong.png"),
    ]
    assert (len(result["unlabelled"]), result["left"]) == (7, 12)


def test_what_has_a_label_is_not_asked_again(home, corrections):
    shutil.copy("photos/red/0-0.png", "new/labelled.png")
    shutil.copy("new/red-1-1.png", "new/twice.png")
    Path("new/broken.png").write_text("no picture")
    file = corrections("c.json", {"new/red-1-0.png": {"leave_out": True}})
    result = zoo.review("model", "new", corrections=file)
    assert len(result.unlabelled) == 17 and names(each.path for each in result.skipped) == ["broken.png"]
    assert not {"labelled.png", "twice.png", "red-1-0.png"} & set(names(result.unlabelled))
    shutil.rmtree("photos")
    assert zoo.review("model", "new", corrections=file).unlabelled.count(str(Path("new/labelled.png"))) == 0


def test_a_slip_in_a_review_is_asked_about_once(home, corrections, tiny):
    for name, decision, count in (("slip", {}, 1), ("kept", {"was": ["blue"]}, 0)):
        file = corrections("c.json", {"new/red-1-0.png": {"label": "blue", **decision}})
        model = zoo.train("photos", name, backbone=tiny, corrections=file)
        assert names(zoo.review(model, "photos").suspects) == ["red-1-0.png"] * count
        assert len(model.metrics["audit"]["suspect_labels"]) == count


def test_a_models_answers_are_unlabelled(home):
    zoo.predict("model", "new", sort_into="sorted", min_confidence=0.97)
    assert names(zoo.review("model", "sorted").unlabelled) == names(Path("new").iterdir())


@pytest.mark.parametrize("task", ["multilabel", "regression", "anomaly"])
def test_each_task_has_its_unlabelled_and_its_suspects(home, models, task):
    model, rows = models(task), models(task).data.read_text().splitlines()
    assert len(zoo.review(model, "new").unlabelled) == 18
    wrong = "new/blue-1-0.png,warm;bright,900,red"
    Path("list.csv").write_text("\n".join([*rows, wrong]))
    assert "blue-1-0.png" in names(zoo.review(model, "list.csv").suspects)


def test_misuse_gets_a_message(home, models, run):
    Path("empty").mkdir()
    Path("mine.html").write_text("mine")
    for arguments, message in [
        ((models("multitask").folder, "new"), "one kind of label"),
        (("model", "nowhere"), "does not exist"),
        (("model", "empty"), "holds no pictures"),
        (("model", "new", "-o", "mine.html"), "--force"),
        (("model", "new", "-o", "new/red-1-0.png", "--force"), "never replaced"),
    ]:
        assert message in run("review", *arguments, status=2).stderr
    assert "nothing to review" in run("review", "model", "photos").stdout


def test_500_pictures_stay_under_20_mb(home):
    """Noise is the worst that can be packed. Ten pictures show what each adds."""
    random, sizes = np.random.default_rng(0), []
    Path("noise").mkdir()
    for number in range(11):
        Image.fromarray(random.integers(0, 256, (640, 640, 3), np.uint8)).save(f"noise/{number}.bmp")
    for count in (1, 11):
        sizes.append(zoo.review("model", "noise", count=count).path.stat().st_size)
    assert sizes[0] + 499 * (sizes[1] - sizes[0]) / 10 < 19e6


def test_review_and_predict_need_no_torch(home):
    code = (
        "import sys, zoo; zoo.predict('model', 'new', csv='a.csv', sort_into='sorted');"
        "zoo.review('model', ['photos', 'new']); assert 'torch' not in sys.modules and callable(zoo.review)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
