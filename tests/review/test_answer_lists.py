"""`zoo predict --csv`, read back."""

import csv
import shutil
from pathlib import Path

import pytest

import zoo
from zoo.data.feedback.answer_lists import answer_columns
from zoo.data.feedback.provenance import is_unchecked
from zoo.tasks.regression.interpreter import ValueInterpreter


def edit(path, change, **dialect):
    """Saves a list again, with `change` made to its rows."""
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    change(rows)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def labels(dataset):
    return {Path(sample.id).name: sample.label for sample in dataset.train}


def test_the_list_reads_from_anywhere_and_keeps_its_first_columns(home, run, read, monkeypatch):
    run("predict", "model", "new", "--csv", "far/away/answers.csv")
    header, first = Path("far/away/answers.csv").read_text("utf-8-sig").splitlines()[:2]
    assert header.startswith("path,label,confidence,unknown,error,label_2,")
    assert first.startswith(f"{Path('new/blue-1-0.png')},blue,")
    expected = {file.name: file.name.split("-")[0] for file in Path("new").iterdir()}
    assert labels(read(shutil.copy("far/away/answers.csv", "photos"))) == expected
    monkeypatch.chdir(home.parent)
    home.rename("moved")
    assert labels(read("moved/far/away/answers.csv")) == expected


@pytest.mark.parametrize("task", ["multilabel", "regression", "multitask", "anomaly"])
def test_each_task_trains_on_its_answers_and_claims_no_figure(home, models, task, read):
    model = models(task)
    answers = model.predict(["new", "photos"], csv="out/answers.csv")
    again = zoo.train("out/answers.csv", "again", backbone="tiny", size=16)
    assert (again.task, again.score, again.metrics["count"]) == (task, None, 0)
    assert again.classes == (["good"] if task == "anomaly" else model.classes)
    for sample, answer in zip(read("out/answers.csv").train, answers, strict=True):
        if task == "multilabel":
            assert sample.names == set(answer.labels)
        elif task == "regression":
            assert sample.targets == {"level": pytest.approx(answer.values["level"].value)}
        elif task == "anomaly":
            assert sample.label == ("defect" if answer.anomalous else "good")
        else:
            assert sample.targets["colour"] == answer.outputs["colour"].label


def test_only_checked_rows_count_in_train_evaluate_and_compare(home, run, tiny, trained):
    run("predict", "model", "new", "--csv", "answers.csv")
    assert "model's own answers" in run("evaluate", "model", "answers.csv", status=2).stderr

    def check_half(rows):
        for row in rows[::2]:
            row |= {"labelled_by": "me", "unknown": "FALSE"}

    edit("answers.csv", check_half, delimiter=";")
    assert zoo.evaluate("model", "answers.csv").count == 9
    assert zoo.compare(["model", "model/model.onnx"], "answers.csv").count == 9
    metrics = zoo.train("answers.csv", "again", backbone=tiny).metrics
    assert (metrics["training_samples"], metrics["count"]) == (18, 9)
    metrics = zoo.train("answers.csv", "steps", backbone=tiny, epochs=1).metrics
    assert metrics["count"] == 3


def test_answers_stay_the_models_without_their_mark(home, read):
    zoo.predict("model", "new", csv="answers.csv")
    edit("answers.csv", lambda rows: [row.pop(name) for row in rows for name in list(row)[-3:]])
    assert [is_unchecked(sample) for sample in read("answers.csv").train] == [True] * 18


def test_an_unknown_picture_is_learnt_only_once_it_has_a_persons_label(home, run, read):
    Path("new/broken.png").write_text("no picture")
    run("predict", "model", "new", "--csv", "answers.csv", status=1)

    def change(rows):
        for row, more in zip(rows, [{}, {"label": "navy"}, {"labelled_by": ""}], strict=False):
            row |= {"unknown": "true", **more}

    edit("answers.csv", change)
    found = labels(dataset := read("answers.csv"))
    assert [found.get(f"blue-1-{number}.png") for number in range(3)] == [None, "navy", "blue"]
    assert [Path(sample.id).name for sample in dataset.unlabelled] == ["blue-1-0.png", "broken.png"]


@pytest.mark.parametrize("change", [{"label": "navy"}, {"labelled_by": "me"}])
def test_a_list_with_a_persons_work_in_it_is_not_replaced(home, run, change):
    run("predict", "model", "new", "--csv", "answers.csv")
    edit("answers.csv", lambda rows: rows[3].update(change))
    before = Path("answers.csv").read_bytes()
    run("predict", "model", "new", "--csv", "answers.csv", status=2)
    assert Path("answers.csv").read_bytes() == before


def test_awkward_names_come_back_as_they_were(home, tiny, read):
    for old, new in {"red": "=1+1", "green": "NA", "blue": "-ve, 고양이"}.items():
        Path("photos", old).rename(Path("photos", new))
    Path("new/red-1-0.png").rename("-x.png")
    model = zoo.train("photos", "odd", backbone=tiny, unknown_share=0)
    for _ in range(2):
        answers = model.predict(["new", "-x.png"], csv="answers.csv")
    assert labels(read("answers.csv")) == {Path(answer.path).name: answer.label for answer in answers}


@pytest.mark.parametrize("names", [["error"], ["x", "x_low"], ["x", "x_value"], ["a.b", "label"]])
def test_numbers_are_told_from_their_intervals(names):
    assert [own.name for own in answer_columns(ValueInterpreter(names).csv_columns(1))] == names
