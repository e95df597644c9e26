"""Tags and numbers as people write them, and how the task is recognised."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.preparation.ports import Ports
from zoo.preparation.prepare import read_for_training
from zoo.progress import collected_notices

TAGGED = [{"rust"}, {"rust", "scab"}, set(), {"scab"}, {"mite", "scab"}, {"mite"}, {"mite", "rust"}] * 3


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads a list of the pictures 0.jpg, 1.jpg and so on. Gives the task, each target, and the notices."""
    monkeypatch.chdir(tmp_path)
    for number in range(200):
        Path(f"{number}.jpg").touch()

    def listed(header, rows, delimiter=",", **settings):
        lines = [
            header,
            *(row if ".jpg" in row else f"{n}.jpg{delimiter}{row}" for n, row in enumerate(rows)),
        ]
        Path("list.csv").write_text("\n".join(lines), "utf-8")
        with collected_notices() as notices:
            dataset, task = read_for_training(zoo.Recipe(data="list.csv", **settings), Ports())
        targets = [[*s.targets.values()] if s.targets else [s.label] for s in dataset.train]
        return task, [own if own[1:] else own[0] for own in targets], " ".join(notices)

    return listed


@pytest.mark.parametrize(
    "cell",
    [
        ";".join,
        "|".join,
        "; ".join,
        lambda tags: f'"{", ".join(tags)}"',
        lambda tags: f'"{tags}"',
        lambda tags: ";".join(reversed(tags)) + ";" * bool(tags),
    ],
)
def test_tags_in_one_cell_are_recognised(read, cell):
    assert read("path,labels", [cell(sorted(tags)) for tags in TAGGED])[:2] == ("multilabel", TAGGED)


def test_tags_between_spaces_need_the_task_named(read):
    rows = [" ".join(sorted(tags)) for tags in TAGGED]
    with pytest.raises(zoo.UsageError, match="`--task multilabel`"):
        read("path,labels", rows)
    assert read("path,labels", rows, task="multilabel")[1] == TAGGED
    assert read("path,labels", ["leaf rust", "sooty mould"] * 3, task="multilabel")[1][0] == {"leaf rust"}


def test_a_row_for_each_tag(read):
    rows = [f"{n}.jpg,{tag}" for n, tags in enumerate(TAGGED) for tag in sorted(tags) or [""]]
    assert read("path,label", rows)[:2] == ("multilabel", TAGGED)


def test_several_peoples_votes_are_not_taken_for_tags(read):
    rows = [f"{n}.jpg,{vote}" for n in range(20) for vote in ("cat", "cat", "dog" if n % 2 else "cat")]
    with pytest.raises(zoo.UsageError, match="`--task multilabel`"):
        read("path,label", rows)


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), (" 1", " 0"), ("TRUE", "FALSE"), ("x", ""), ("1", "-1"), ("1.0", "0.0")]
)
def test_a_column_for_each_tag(read, yes, no):
    rows = [",".join(yes if tag in tags else no for tag in ("rust", "scab", "mite")) for tags in TAGGED]
    assert read("filename, rust, scab, mite", rows)[:2] == ("multilabel", TAGGED)


def test_exactly_one_in_every_row_is_classification(read):
    assert read("filename,a,b", ["1,0", "0,1"] * 2)[:2] == ("classification", ["a", "b"] * 2)
    with pytest.raises(zoo.UsageError, match=r"list.csv:3 has several classes: a, b.*`--task multilabel`"):
        read("filename,a,b", ["1,0", "1,1", "0,1"], task="classification")


def test_roboflows_own_export(real_data):
    dataset, task = read_for_training(zoo.Recipe(data=str(real_data / "exports/roboflow_classes")), Ports())
    assert (task, dataset.classes) == (
        "classification",
        ["Pertengahan", "Tahap Akhir", "Tahap Awal", "Telur Mati"],
    )
    assert dataset.valid and dataset.test and not dataset.unlabelled


def test_missing_tags_are_not_taken_for_none(read):
    _, targets, notices = read("path,labels", ["a;b", "NA", "a", "b", ""])
    assert targets == [{"a", "b"}, {"a"}, {"b"}, set()]
    assert "unlabelled: 1 row (1.jpg)" in notices


def test_a_split_without_any_tag_is_unlabelled(read):
    _, targets, notices = read(
        "path,labels,split", ["a;b,train", "a,train", "b,train", ",train", *[",test"] * 12]
    )
    assert len(targets) == 4
    assert "None of 12 rows" in notices


def test_tags_that_are_spelt_alike_stop_the_run(read):
    with pytest.raises(zoo.UsageError, match="differ only in spelling"):
        read("path,labels", ["rust;scab", "Rust", "scab", "rust"])


NUMBERS = np.random.default_rng(0).normal(0, 900, 30).round(2).tolist()


@pytest.mark.parametrize(
    ("delimiter", "cell"),
    [
        (",", str),
        (";", lambda value: str(value).replace(".", ",")),
        (",", lambda value: f'"{value:,.2f}"'),
        (",", "{} kg".format),
        ("\t", "{}%".format),
    ],
)
def test_numbers_are_recognised(read, delimiter, cell):
    assert read(f"path{delimiter}reading", list(map(cell, NUMBERS)), delimiter)[:2] == ("regression", NUMBERS)


def test_whole_numbers_need_a_telling_name_or_the_task(read):
    ages = list(map(str, np.random.default_rng(0).integers(18, 80, 100)))
    assert read("path,age", ages)[0] == "regression"
    with pytest.raises(zoo.UsageError, match=r"`--task regression`.*`--task classification`"):
        read("path,label", ages)
    assert read("path,grade", list("012012"))[0] == "classification"
    assert read("path,grade", ["-1", "0", "1"], task="regression")[1] == [-1, 0, 1]


def test_several_numbers(read):
    rows = ["3,10,p1", "4,12,p2", "0,9,p3"]
    with pytest.raises(zoo.UsageError, match="`--task regression`"):
        read("path,cells,dots,patient", rows)
    assert read("path,cells,dots,patient", rows, task="regression")[1] == [[3, 10], [4, 12], [0, 9]]
    assert read("path,cells,dots,patient", rows, label=["dots", "cells"])[:2] == (
        "regression",
        [[10, 3], [12, 4], [9, 0]],
    )


def test_a_missing_number_gets_a_notice_and_text_an_error(read):
    _, targets, notices = read("path,size", ["1.5", "", "n/a", "2"], task="regression")
    assert targets == [1.5, 2]
    assert "unlabelled: 2 rows (1.jpg, 2.jpg)" in notices
    with pytest.raises(zoo.UsageError, match="line 3, column 'size': 'many' is not a plain number"):
        read("path,size", ["1.5", "many", "2"], task="regression")


def test_each_named_column_has_its_own_task(read):
    rows = ["a;b,1.5,cat", "a,2,dog", "b,3,cat"]
    task, targets, _ = read("path,tags,size,kind", rows, label=["tags", "size", "kind"])
    assert task == {"tags": "multilabel", "size": "regression", "kind": "classification"}
    assert targets[0] == [{"a", "b"}, 1.5, "cat"]
    task, *_ = read("path,tags,size,kind", rows, label=["tags", "size"], task={"size": "classification"})
    assert task == {"tags": "multilabel", "size": "classification"}


def test_folders_can_name_numbers_and_tags(tmp_path):
    for name in ("data/21/a.jpg", "data/34.5/b.jpg", "tags/a+b/c.jpg", "tags/a/d.jpg", "tags/b/e.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    for folder, task, labels in (
        ("data", "regression", {"21", "34.5"}),
        ("tags", "multilabel", {"a", "a; b", "b"}),
    ):
        dataset, _ = read_for_training(zoo.Recipe(data=str(tmp_path / folder), task=task), Ports())
        assert {sample.label for sample in dataset.train if sample.targets} == labels
    with pytest.raises(zoo.UsageError, match="Regression needs numbers"):
        read_for_training(zoo.Recipe(data=str(tmp_path / "tags"), task="regression"), Ports())
