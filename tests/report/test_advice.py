"""The first screen, the next steps and the lists, from real runs of a small backbone."""

import csv
import getpass
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import zoo
from zoo.advice.shell import path_word
from zoo.report.paths import Paths
from zoo_cli.main import zoo as cli

needs_bash = pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="needs bash")
NEAR = {"red": (200, 60, 60), "green": (60, 200, 60), "=lime": (75, 200, 75)}


def words(command):
    """What a shell makes of a command."""
    script = f'zoo() {{ printf "%s\\0" "$@"; }}; {command}'
    output = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    return [os.fsdecode(word) for word in output.split(b"\0")[:-1]]


def run(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def steps(metrics):
    return {step["kind"]: step for step in metrics["next_steps"]}


def table(path, count, label, columns=2):
    values = np.random.default_rng(0).normal(size=(count, columns))
    lines = [",".join([*map(str, row), label(row)]) for row in values]
    path.write_text("\n".join([",".join([*(f"x{n}" for n in range(columns)), "label"]), *lines]))
    return path


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test works in a folder of a user called alice."""
    (tmp_path / "home/alice/work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "home/alice/work")
    monkeypatch.setenv("HOME", str(tmp_path / "home/alice"))
    monkeypatch.setenv("USER", "alice")
    monkeypatch.setattr(getpass, "getuser", lambda: "alice")
    return tmp_path / "home/alice"


@needs_bash
@pytest.mark.parametrize(
    "name",
    [
        "photos",
        "-o",
        "~x",
        "it's $HOME; `ls` *",
        "two\nlines\u202e",
        "../up",
        "../../alice/in",
        "../../../alice/a b",
    ],
)
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_path_reaches_the_command_whole_and_names_no_home(tmp_path, name, is_absolute):
    path = Path.cwd() / name
    path.mkdir(parents=True)
    word = path_word(path if is_absolute else f"./{name}")
    (given,) = words(f"zoo {word}")
    assert Path(given).samefile(path) and not given.startswith(("-", "~"))
    assert "alice" not in word and str(tmp_path) not in word and word.isprintable()


def test_paths_begin_at_the_folders_that_were_given(home):
    for folder in ("may/photos", "june/photos"):
        (home / folder).mkdir(parents=True)
    crop, outside = f"{home}/may/photos/valid/a/b/c/d.jpg#2", f"{home}/other/e.jpg"
    ids = [crop, f"{home}/june/photos/f.jpg", outside]
    assert Paths(ids[:1], [str(home / "may/photos")]).whole(crop) == "valid/a/b/c/d.jpg#2"
    both = Paths(ids, ["~/may/photos", "../june/photos"])
    assert list(map(both.whole, ids[:2])) == ["may/photos/valid/a/b/c/d.jpg#2", "june/photos/f.jpg"]
    assert "alice" not in both.whole(outside) and both.whole(outside).endswith("other/e.jpg")


@needs_bash
def test_a_run_lists_every_finding_and_its_commands_work(home, paint, tiny):
    data = home / "Ann's photos"
    paint(data / "train", 25, NEAR)
    paint(data / "valid", 40, NEAR, seed=1)
    (data / "train/red/0-0.png").rename(data / "train/green/wrong.png")
    console = run("train", data, "-o", "my model", "--backbone", tiny)
    model = zoo.Model("my model")
    metrics, page, listed = model.metrics, model.report.read_text("utf-8"), rows("my model/findings.csv")

    assert metrics["outlook"]["is_unseen"]
    assert "learnt from 75 pictures. It was measured on 120 others" in metrics["outlook"]["unseen"]
    assert metrics["outlook"]["unseen"] in console
    assert re.search(r"\ngreen +[\d.]+% +\d+ of 40 +=lime\n", console)
    mistakes = [row for row in listed if row["finding"] == "mistake"]
    assert len(mistakes) == round(120 * (1 - model.accuracy)) > 18
    assert all(row["path"].startswith("valid/") and (data / row["path"]).is_file() for row in mistakes)
    assert {row["label"] for row in mistakes} == {"green", "'=lime"}
    assert ("train/green/wrong.png", "suspect") in [(row["path"], row["finding"]) for row in listed]
    assert all(row["path"] in re.sub("<[^>]*>", "", page) for row in listed) and "findings.csv" in page

    first = metrics["next_steps"][0]
    assert first["text"] in console and first["commands"][0] in console
    for step in metrics["next_steps"]:
        assert step["commands"] and all(
            own in html.unescape(re.sub("</?span>", "", page)) for own in step["commands"]
        )
    search = words(steps(metrics)["search"]["commands"][0])
    assert search == ["train", str(data), "--budget", "10m"]
    review, again = map(words, steps(metrics)["check_labels"]["commands"])
    assert review == ["review", "my model", str(data)] and again[-2:] == ["--corrections", "corrections.json"]


@needs_bash
def test_a_limited_run_is_told_to_use_all_and_keeps_its_other_settings(paint, tiny):
    paint(Path("photos"), 14, NEAR)
    settings = {"backbone": tiny, "size": "20x24", "min_recall": {"=lime": 0.5}, "seed": 3}
    model = zoo.train("photos", "model", limit=12, **settings)
    assert model.metrics["outlook"]["too_small"] and model.metrics["learning_curves"] == []
    first = model.metrics["next_steps"][0]
    again = json.loads(run(*words(first["commands"][0]), "--json"))
    assert (first["kind"], again["count"], again["size"]) == ("lift_limit", 42, 24)
    assert again["operating_point"][0]["label"] == "=lime"


def test_the_curve_rises_only_where_more_rows_help():
    many = table(Path("many.csv"), 150, lambda row: "ab"[int(row.sum() > 0)], columns=60)
    rising = zoo.train(many, "many").metrics
    (curve,) = rising["learning_curves"]
    assert [point["samples"] for point in curve["points"]] == [15, 30, 60, 120]
    assert curve["verdict"] == "rising" and "add_samples" in steps(rising)
    assert "hidden_layer" not in steps(rising)
    assert (
        zoo.train(table(many, 300, lambda row: "ab"[int(row.sum() > 0)], 60), "more").score
        > rising["accuracy"]
    )


@needs_bash
def test_a_table_that_no_line_parts_is_sent_to_a_hidden_layer():
    rings = table(Path("rings.csv"), 600, lambda row: "ab"[int(row @ row > 1.4)])
    flat = zoo.train(rings, "rings").metrics
    assert flat["learning_curves"][0]["verdict"] == "flat" and "add_samples" not in steps(flat)
    followed = json.loads(run(*words(steps(flat)["hidden_layer"]["commands"][0]), "--json"))
    assert followed["accuracy"] > flat["accuracy"] + 0.2


def test_a_fine_tuned_network_is_not_given_its_frozen_curve_as_its_own(paint, tiny):
    paint(Path("photos"), 25, NEAR)
    model = zoo.train("photos", "model", backbone=tiny, freeze="none", epochs=1)
    (curve,) = model.metrics["learning_curves"]
    assert curve["stands_in"] and "a simpler model" in curve["text"] and curve["verdict"] != "flat"
    assert "set aside" in model.metrics["outlook"]["unseen"]


@needs_bash
def test_an_evaluation_says_whether_it_was_seen_and_writes_every_answer(trained, paint):
    seen = zoo.evaluate(trained, trained.data, split="train").as_dict()
    assert (seen["outlook"]["is_unseen"], list(steps(seen))) == (False, ["measure"])
    assert words(seen["next_steps"][0]["commands"][0])[3:] == ["--split", "train"]
    lone = shutil.copy(trained.path, "lone.onnx")
    paint(Path("new"), 3, {"red": (200, 60, 60), "blue": (60, 200, 60), "=1+1": (9, 9, 9)}, seed=5)
    Path("new/red/empty.png").touch()
    assert zoo.evaluate(lone, "new").advice["outlook"]["is_unseen"] is None

    for _ in range(2):  # an earlier file of answers is replaced
        run("evaluate", trained.folder, "new", "--csv", "answers.csv")
    answers = rows("answers.csv")
    assert sorted(row["path"] for row in answers) == sorted(map(str, Path("new").rglob("*.png")))
    found = {(row["label"], row["answer"], row["right"]) for row in answers}
    assert {("red", "red", "true"), ("blue", "green", "false"), ("", "", "")} <= found
    assert "'=1+1" in {row["label"] for row in answers} and answers[-1]["error"]
    Path("mine.csv").write_text("path,label\n")
    with pytest.raises(zoo.UsageError, match="--force"):
        zoo.evaluate(trained, "new", csv="mine.csv")


def test_an_evaluations_long_list_goes_in_a_file_that_the_page_names():
    zoo.train(table(Path("rows.csv"), 40, lambda row: "ab"[int(row[0] > 0)]), "model")
    evaluation = zoo.evaluate(
        "model", table(Path("new.csv"), 900, lambda row: "ab"[int(row[1] > 0)]), report="out page.html"
    )
    listed = [row["path"] for row in rows("out page-findings.csv") if row["finding"] == "mistake"]
    assert listed == [answer.sample.id for answer in evaluation.mistakes] and len(listed) > 300
    assert 'href="out%20page-findings.csv"' in Path("out page.html").read_text("utf-8")


def test_every_task_lists_its_answers_and_gets_steps(paint, tiny):
    files = sorted(paint(Path("photos"), 30, NEAR).rglob("*.png"))
    lines = [
        f"{file},{file.parent.name.strip('=')};{'odd' * (n % 2)},{n % 7 - 3},{'test' if n % 3 else 'train'}"
        for n, file in enumerate(files)
    ]
    Path("list.csv").write_text("\n".join(["path,tags,tilt,split", *lines]))
    tasks = {"tags": "multilabel", "tilt": "regression"}
    model = zoo.train("list.csv", "model", backbone=tiny, label=list(tasks), task=tasks)
    assert [curve["output"] for curve in model.metrics["learning_curves"]] == list(tasks)
    assert "--set task.tilt=regression" in steps(model.metrics)["add_samples"]["commands"][0]

    evaluation = zoo.evaluate(model, "list.csv", csv="answers.csv")
    answers, listed = rows("answers.csv"), rows("model/findings.csv")
    assert {float(row["tilt.true_tilt"]) for row in answers} == set(
        range(-3, 4)
    )  # numbers, with no apostrophe
    for name, own in evaluation.by_output.items():
        wrong = {row["path"] for row in answers if row[f"{name}.right"] == "false"}
        assert wrong == {answer.sample.id for answer in own.mistakes}
        assert wrong == {row["path"] for row in listed if (row["finding"], row["about"]) == ("mistake", name)}
    for row in answers:
        truth, said, missed, added = (
            set(row[f"tags.{name}"].split(";")) - {""} for name in ("labels", "answer", "missed", "added")
        )
        assert (missed, added) == (truth - said, said - truth)


def test_a_class_with_few_rows_is_named_first_and_more_of_it_help():
    def rows_of(path, rare, split):
        random = np.random.default_rng(rare)
        counts = {"a": 150, "b": 150, "rare": rare}
        lines = [
            ",".join(map(str, [*random.normal(size=30) + 3 * np.eye(30)[column], label, split]))
            for column, (label, count) in enumerate(counts.items())
            for _ in range(count)
        ]
        with path.open("a") as file:
            file.write("".join(f"{line}\n" for line in lines))

    (sheet := Path("rows.csv")).write_text(",".join([*(f"x{n}" for n in range(30)), "label", "split"]) + "\n")
    rows_of(sheet, 3, "train")
    rows_of(sheet, 100, "test")
    before = zoo.train(sheet, "before").metrics
    assert before["next_steps"][0]["title"] == "Add rows of rare"
    assert "Expect fewer for rare." in before["outlook"]["expect"]
    rows_of(sheet, 150, "train")
    after = zoo.train(sheet, "after").metrics
    assert after["per_class"]["rare"]["recall"] > before["per_class"]["rare"]["recall"] + 0.2


def test_an_anomaly_model_without_defects_is_sent_to_find_some(paint, tiny):
    paint(Path("parts"), 12, {"good": (60, 200, 60)})
    metrics = zoo.train("parts", "model", task="anomaly", backbone=tiny, size=16).metrics
    assert metrics["outlook"]["too_small"] and "catches is not known" in metrics["outlook"]["expect"]
    assert list(steps(metrics))[:2] == ["add_defects", "add_samples"]
    paint(Path("parts"), 4, {"defect": (200, 60, 60)}, seed=1)
    followed = json.loads(run(*metrics["next_steps"][0]["commands"][0].split()[1:], "--json"))
    assert followed["caught"]["pictures"] == 4 and "add_defects" not in steps(followed)


def test_a_model_that_is_often_wrong_does_not_blame_the_labels_first(paint, tiny):
    alike = {name: (60 + 12 * number, 200, 60) for number, name in enumerate("abcd")}
    paint(Path("photos"), 30, alike | {"red": (200, 60, 60)})
    for file in sorted(Path("photos/red").iterdir())[:8]:
        file.rename(f"photos/a/red-{file.name}")
    metrics = zoo.train("photos", "model", backbone=tiny).metrics
    assert metrics["accuracy"] < 0.75 and metrics["next_steps"][0]["kind"] == "search"
    assert "many may be right" in steps(metrics)["check_labels"]["text"]


def test_numbers_that_barely_beat_their_mean_are_called_so():
    noise = np.random.default_rng(1)
    sheet = table(Path("rows.csv"), 200, lambda row: str(0.25 * row[0] + noise.normal()))
    metrics = zoo.train(sheet, "model", task="regression").metrics
    assert metrics["score"]["value"] < metrics["baseline"]
    assert "guessing the mean could do as well" in metrics["outlook"]["expect"] and "use" not in steps(
        metrics
    )


def test_a_few_large_groups_give_no_curve(paint, tiny):
    paint(Path("photos"), 20, NEAR)
    assert zoo.train("photos", "loose", backbone=tiny).metrics["learning_curves"]
    assert not zoo.train("photos", "grouped", backbone=tiny, group=r"(\d)\.png").metrics["learning_curves"]
