"""`zoo predict --sort-into`."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, strategies

import zoo
from zoo.data.feedback.provenance import can_measure, is_picked, is_unchecked
from zoo.data.sources.names import split_of
from zoo.data.sources.walking import is_junk
from zoo.reviewing.sorting import folder_name


def pictures(folder):
    return sorted(file.relative_to(folder).as_posix() for file in Path(folder).glob("*/*.png"))


@pytest.mark.parametrize("link", [False, True])
def test_pictures_go_to_their_classes_and_the_originals_stay(home, run, contents, link):
    before = contents("new")
    run("predict", "model", "new", "--sort-into", "sorted", *["--link"] * link)
    assert pictures("sorted") == sorted(f"{file.name.split('-')[0]}/{file.name}" for file in before)
    for file in Path("sorted").glob("*/*.png"):
        assert (file.is_symlink(), file.read_bytes()) == (link, before[Path("new", file.name)])
    assert contents("new") == before


def test_unsure_and_unknown_pictures_lie_apart_and_are_no_classes(home, trained, paint, read):
    paint(home / "odd", 1, {"white": (255, 255, 255)}, spread=0)
    answers = zoo.predict(trained, ["new", "odd"])
    middle = sorted(answer.confidence for answer in answers if not answer.unknown)[5]
    trained.predict(["new", "odd"], sort_into="sorted", min_confidence=middle)
    folders = Counter(path.split("/")[0] for path in pictures("sorted"))
    assert folders["_unsure"] == 5 and "_unknown/0-0.png" in pictures("sorted")
    dataset = read("sorted")
    assert set(dataset.classes) <= {"red", "green", "blue"} and not dataset.skipped
    assert len(dataset.unlabelled) == 5 + folders["_unknown"]


def test_equal_names_are_numbered_and_nothing_is_replaced(home, run):
    for folder, name in (("a", "red-1-0.png"), ("b", "red-1-1.png")):
        Path(folder).mkdir()
        shutil.copy(f"new/{name}", f"{folder}/x.png")
    Path("sorted/red").mkdir(parents=True)
    Path("sorted/red/x.png").write_text("mine")
    Path("sorted/red/x-2.png").symlink_to("gone")
    run("predict", "model", "a", "b", "--sort-into", "sorted", "--force")
    assert Path("sorted/red/x.png").read_text() == "mine" and not Path("sorted/red/gone").exists()
    copies = [Path(f"sorted/red/x-{number}.png").read_bytes() for number in (3, 4)]
    assert copies == [Path(f"{folder}/x.png").read_bytes() for folder in "ab"]


def test_a_second_run_adds_nothing_and_leaves_a_moved_picture(home, run, contents):
    run("predict", "model", "new", "--sort-into", "new/sorted")
    Path("new/sorted/red/red-1-0.png").rename("new/sorted/blue/red-1-0.png")
    before = contents("new")
    assert "18 were there already" in run("predict", "model", "new", "--sort-into", "new/sorted").stderr
    assert contents("new") == before


def test_sorted_pictures_measure_nothing_until_they_are_checked(home, run, read):
    run("predict", "model", "new", "--sort-into", "sorted")
    assert "model's own answers" in run("evaluate", "model", "sorted", status=2).stderr
    shutil.make_archive("packed", "zip", "sorted")
    assert all(map(is_unchecked, read("packed.zip").train))

    Path("sorted/red/red-1-0.png").rename("sorted/red/renamed.png")
    Path("sorted/red/red-1-1.png").rename("sorted/blue/moved.png")
    next(Path("sorted/green").glob("unchecked-*")).unlink()
    shutil.copytree("sorted", "photos", dirs_exist_ok=True)
    train = read("photos").train
    assert [Path(sample.id).name for sample in train if is_picked(sample)] == ["moved.png"]
    assert (sum(map(is_unchecked, train)), sum(map(can_measure, train))) == (11, 36 + 6)
    assert zoo.evaluate("model", "sorted").count == 6


def test_names_that_no_folder_may_have_come_back_as_they_were(home, tiny, read):
    names = {"red": "../up/there", "green": "CON", "blue": "test"}
    rows = [f"{file},{names[file.parent.name]}" for file in Path("photos").glob("*/*")]
    Path("list.csv").write_text("\n".join(["path,label", *rows]))
    model = zoo.train("list.csv", "odd", backbone=tiny, unknown_share=0)
    before = set(home.iterdir())
    model.predict("new", sort_into="sorted")
    assert set(home.iterdir()) - before == {home / "sorted"} and len(pictures("sorted")) == 18
    assert {(Path(s.id).name.split("-")[0], s.label) for s in read("sorted").train} == set(names.items())


@given(
    strategies.text(min_size=1) | strategies.sampled_from(["..", "nul.txt", "a.", "-1", "_unsure", "é" * 300])
)
def test_any_label_gives_a_safe_folder_name(label):
    name = folder_name(label)
    assert 0 < len(name.encode()) < 255 and not set(name) & set('/\\:*?"<>|\0') and name[-1] not in ". "
    assert not (is_junk(name) or split_of(name) or name in ("-1", "_unsure", "nul.txt"))


def test_tags_are_sorted_by_their_combination(home, models, read):
    models("multilabel").predict("new", sort_into="sorted", min_confidence=0)
    assert {path.name for path in Path("sorted").glob("[!.]*")} == {"bright;warm", "bright", "none"}
    train = read("sorted", task="multilabel").train
    assert Counter(s.label for s in train if is_unchecked(s)) == {"bright; warm": 6, "bright": 6, "(none)": 6}


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--sort-into", "new"], "into itself"),
        (["--sort-into", "model"], "is a model"),
        (["--sort-into", "new/red-1-0.png"], "is a file"),
        (["--link"], "go with --sort-into"),
    ],
)
def test_misuse_writes_nothing(home, run, contents, more, message):
    before = contents(".")
    assert message in run("predict", "model", "new", *more, status=2).stderr
    assert contents(".") == before


def test_numbers_name_no_folder(home, models):
    with pytest.raises(zoo.UsageError, match="name no folder"):
        models("regression").predict("new", sort_into="sorted")


def test_checked_pictures_measure_nothing_until_the_unsure_ones_have_labels(home, tiny, corrections, paint):
    paint(home / "new", 3, {"between": (130, 130, 60)}, seed=3)
    zoo.predict("model", "new", sort_into="sorted")
    for note in Path("sorted").glob("[!_]*/unchecked-predictions-*"):
        note.unlink()
    unsure = sorted(Path("sorted/_unsure").glob("*.png"))
    with pytest.raises(zoo.UsageError, match="would flatter it"):
        zoo.evaluate("model", "sorted")
    shutil.copytree("sorted", "photos", dirs_exist_ok=True)
    metrics = zoo.train("photos", "again", backbone=tiny).metrics
    assert (metrics["training_samples"], metrics["count"]) == (57 - len(unsure), 36)
    assert metrics["next_steps"][0]["title"] == "Label the unsure pictures"

    file = corrections("c.json", {path: {"label": "red"} for path in unsure})
    assert zoo.train("photos", "third", backbone=tiny, corrections=file).metrics["count"] == 57
    for path in unsure:
        path.rename(f"sorted/red/{path.name}")
    assert zoo.evaluate("model", "sorted").count == 21
