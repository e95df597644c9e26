"""`zoo train --corrections`."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import zoo


def labels(dataset):
    return {Path(sample.id).absolute(): sample.label for sample in dataset.train}


def test_labels_are_added_changed_and_left_out_and_no_file_changes(
    home, run, tiny, corrections, contents, read
):
    decisions = {
        "new/red-1-0.png": {"label": "Red"},
        "new/blue-1-0.png": {"label": "navy"},
        "photos/red/0-0.png": {"label": "green", "was": ["red"]},
        "photos/red/0-1.png": {"label": "red", "was": ["red"]},
        "photos/red/0-2.png": {"leave_out": True},
    }
    before, file = contents("photos", "new"), corrections("c.json", decisions)
    said = run("train", "photos", "-o", "again", "--backbone", tiny, "--corrections", file).stderr
    assert "Corrections: 2 added, 1 changed, 1 confirmed, 1 left out." in said and "'navy'" in said
    found = labels(read("photos", corrections=file))
    assert [found.get(home / path) for path in decisions] == ["red", "navy", "green", "red", None]
    assert zoo.Model("again").metrics["training_samples"] == len(found) == 37
    assert contents("photos", "new") == before
    assert "2 added" in run("train", "--recipe", "again", "-o", "third").stderr


@pytest.mark.parametrize("place", ["new", "renamed", "inbox/new"])
def test_corrections_survive_moved_folders(home, corrections, read, monkeypatch, place):
    corrections(
        "c.json",
        {"new/red-1-0.png": {"label": "red"}, "photos/red/0-0.png": {"label": "blue", "was": ["red"]}},
    )
    Path("photos/red/0-0.png").rename("photos/red/other name.png")
    Path("inbox").mkdir()
    Path("new").rename(place)
    monkeypatch.chdir(home.parent)
    moved = home.rename(home.with_name("moved"))
    found = labels(read("moved/photos", corrections="moved/c.json"))
    assert (found[moved / place / "red-1-0.png"], found[moved / "photos/red/other name.png"]) == (
        "red",
        "blue",
    )


def test_what_can_not_be_applied_is_named(home, corrections, read):
    decisions = {f"new/red-1-{number}.png": {"label": "red"} for number in range(3)}
    corrections("c.json", decisions | {"photos/red/0-0.png": {"label": "blue", "was": ["red"]}})
    Path("new/red-1-0.png").unlink()
    shutil.copy("new/blue-1-0.png", "new/red-1-1.png")
    Path("photos/red/0-0.png").rename("photos/green/since.png")
    with pytest.warns(zoo.ZooWarning) as notices:
        found = labels(read("photos", corrections="c.json"))
    gone, outdated = (str(each.message) for each in notices if "Not applied" in str(each.message))
    assert "2 corrections" in gone and "red-1-1.png" in gone and "since.png" in outdated
    assert (len(found), found[home / "photos/green/since.png"]) == (37, "green")


def test_a_later_file_wins(home, corrections, read):
    first = corrections("1.json", {"photos/red/0-0.png": {"label": "blue", "was": ["red"]}})
    second = corrections("2.json", {"photos/red/0-0.png": {"label": "green", "was": ["blue"]}})
    assert labels(read("photos", corrections=[first, second]))[home / "photos/red/0-0.png"] == "green"


def test_picked_pictures_are_learnt_and_not_measured(home, corrections, tiny):
    files = sorted(Path("new").iterdir())
    file = corrections(
        "c.json", {f: {"label": f.name.split("-")[0], "picked": f in files[:10]} for f in files}
    )
    metrics = zoo.train("photos", "again", backbone=tiny, corrections=file).metrics
    assert (metrics["training_samples"], metrics["count"]) == (54, 44)
    metrics = zoo.train("photos", "held", backbone=tiny, corrections=file, holdout=0.5).metrics
    assert (metrics["training_samples"], metrics["count"]) == (32, 22)


def test_a_correction_checks_a_models_answer(home, corrections, tiny):
    zoo.predict("model", "new", sort_into="sorted")
    file = corrections(
        "c.json", {f: {"label": f.name.split("-")[0]} for f in Path("new").glob("*-[012].png")}
    )
    assert zoo.train("sorted", "again", backbone=tiny, corrections=file).metrics["count"] == 9


def test_evaluate_uses_the_corrected_labels_and_knows_added_pictures(home, corrections, tiny, paint):
    import numpy as np
    from pictures import photograph

    paint(home / "test", 4, seed=2)
    Path("test/red/2-0.png").rename("test/blue/wrong.png")
    photograph(np.random.default_rng(0)).save("new/added.png")
    Image.open("new/added.png").resize((200, 150)).save("test/red/version.jpg", quality=90)
    decisions = {"test/blue/wrong.png": {"label": "red", "was": ["blue"]}, "new/added.png": {"label": "red"}}
    Path("photos").rename("train")
    Path("data").mkdir()
    file = corrections("c.json", decisions)
    shutil.move("train", "data")
    shutil.copytree("test", "data/test", ignore=shutil.ignore_patterns("version.jpg"))
    model = zoo.train("data", "again", backbone=tiny, corrections=file)
    evaluation = zoo.evaluate(model, "test")
    assert (model.accuracy, evaluation.accuracy, evaluation.count) == (1, 1, 12)


@pytest.mark.parametrize(
    ("task", "decision", "expected"),
    [
        ("multilabel", {"tags": ["warm", "new"]}, "new; warm"),
        ("regression", {"values": {"level": -2.5}}, "-2.5"),
    ],
)
def test_tags_and_numbers(home, models, corrections, read, task, decision, expected):
    model = models(task)
    file = corrections("c.json", {"new/red-1-0.png": decision})
    added = read(
        model.data, label="tags" if "tags" in decision else "level", task=task, corrections=file
    ).train[-1]
    assert added.label == expected
    with pytest.raises(zoo.UsageError, match=f"are for {task}"):
        read("photos", corrections=file)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-9], "damaged"),
        (lambda text: "path,label\n", "damaged"),
        (lambda text: text.replace('"red"', '" "'), "corrections 1 label"),
        (lambda text: text.replace('"label"', '"lable"'), "lable"),
        (lambda text: text.replace('"bytes": ', '"bytes": 1'), "None of the pictures"),
    ],
)
def test_a_bad_file_stops_the_run(home, run, corrections, change, message):
    file = Path(corrections("c.json", {"new/red-1-0.png": {"label": "red"}}))
    file.write_text(change(file.read_text()))
    assert message in run("train", "photos", "--corrections", file, status=2).stderr
    assert "is not a file" in run("train", "photos", "--corrections", "nowhere.json", status=2).stderr
