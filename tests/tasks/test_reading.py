"""Tags and numbers as people write them, and how the task is recognised."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from zoo.preparation.ports import Ports
from zoo.preparation.prepare import read_for_training
from zoo.progress import collected_notices
from zoo.tasks.anomaly.interpreter import AnomalyInterpreter

TAGGED = [{"rust"}, {"rust", "scab"}, set(), {"scab"}, {"mite", "scab"}, {"mite"}, {"mite", "rust"}] * 3


def quoted(cell):
    return '"{}"'.format(cell.replace('"', '""'))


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
        lambda tags: f'"{set(tags)}"',
        lambda tags: quoted(json.dumps({"choices": tags})) if tags[1:] else "".join(tags),
        lambda tags: quoted(json.dumps({tag: tag in tags for tag in ("rust", "scab", "mite")})),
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


@pytest.mark.parametrize("join", [" and ", "_and_", "\n", "\r\n"])
def test_tags_between_words_and_line_breaks(read, join):
    rows = [quoted(join.join(sorted(tags))) for tags in TAGGED]
    assert read("path,labels", rows, task="multilabel")[1] == TAGGED


def test_and_parts_only_what_are_tags_elsewhere(read):
    rows = ['"a, b and c"', '"a, b, and c"', "b", "c", '"black and white, a"']
    assert read("path,labels", rows, task="multilabel")[1] == [
        *map(set, ["abc", "abc", "b", "c"]),
        {"black and white", "a"},
    ]


@pytest.mark.parametrize(
    "bins", [["(0, 2)", "(4, 6)", "(8, 12)"], ["(-0.001, 10.0]", "(10.0, 20.0]", "(20.0, inf]"]]
)
def test_ranges_are_classes(read, bins):
    assert read("path,age", list(map(quoted, bins * 3)))[:2] == ("classification", bins * 3)


@pytest.mark.parametrize(
    ("cells", "task", "message"),
    [
        (["[0, 1, 0]", "[1, 1, 0]"], "multilabel", "do not name the tags"),
        (["0 1", "1 0", "1 1"], "multilabel", "do not name the tags"),
        (["[0, 1, 0]", "[1, 1, 0]"], None, "`--task classification`"),
        (["(255, 0, 0)", "(0, 255, 0)"], None, "`--task classification`"),
        (['{"choices": ["a", "b"], "by": "ann"}'], None, "holds more than tags"),
    ],
)
def test_other_brackets_are_not_taken_for_tags(read, cells, task, message):
    with pytest.raises(zoo.UsageError, match=message):
        read("path,labels", list(map(quoted, cells * 3)), task=task)


FLAGS = ["1,1,0,0", "0,0,1,1", "0,1,0,0", "1,0,0,1"] * 3


@pytest.mark.parametrize("names", ["person,mask,camera,rust", "cat,dog,target,bird"])
def test_no_tag_is_dropped_for_its_name(read, names):
    with pytest.raises(zoo.UsageError, match="`--task multilabel`"):
        read(f"path,{names}", FLAGS)
    assert set().union(*read(f"path,{names}", FLAGS, task="multilabel")[1]) == set(names.split(","))


def test_notes_beside_a_label_and_folds_are_no_tags(read):
    assert read("path,label,blurred,occluded,verified", FLAGS)[:2] == ("classification", list("1001") * 3)
    assert read("path,a,b,c,fold", FLAGS)[1][1] == {"c"}


@pytest.mark.parametrize("task", [None, "multilabel"])
@pytest.mark.parametrize("label", [None, list("abcd")])
def test_a_slip_among_yes_and_no_is_named_and_a_blank_column_is_no(read, task, label):
    with pytest.raises(zoo.UsageError, match="line 14, column 'b': '11' is neither yes nor no"):
        read("path,a,b,c,d", [*FLAGS, "0,11,0,0"], task=task, label=label)
    assert read("path,a,b,c,d", ["x,x,,", ",,x,"], task=task, label=label)[1] == [{"a", "b"}, {"c"}]


@pytest.mark.parametrize("label", [None, ["label", "label2"]])
def test_columns_of_tags_names(read, label):
    rows = [",".join(sorted(tags)) for tags in TAGGED]
    assert read("path,label,label2", rows, task="multilabel", label=label)[1] == TAGGED
    with pytest.raises(zoo.UsageError, match="'ja' is neither yes nor no"):
        read("path,label,label2", ["ja,ja", "ja,nein", "nein,nein"], task="multilabel", label=label)


def test_no_number_is_dropped_for_its_name(read):
    rows = ["40,30,1.5", "40,30,2.5"]
    assert read("path,height,depth,weight", rows, task="regression")[1][0] == [40, 30, 1.5]
    for header in ("path,width,height,weight", "path,class_id,depth,weight"):
        with pytest.raises(zoo.UsageError, match=r"may not be meant for predicting.*--label weight"):
            read(header, rows, task="regression")
    for number in range(2):
        Image.new("RGB", (40, 30)).save(f"{number}.jpg")
    assert read("path,width,height,weight", rows, task="regression")[1] == [1.5, 2.5]


def test_numbers_that_are_measured_twice_are_no_tags(read):
    rows = [f"{n}.jpg,{1000 + 7 * n + more}" for n in range(20) for more in (0, 3)]
    task, targets, _ = read("path,weight", rows)
    assert (task, targets[:2]) == ("regression", [1000, 1003])
    with pytest.raises(zoo.UsageError, match="`--task regression`"):
        read("path,score", [f"{n}.jpg,{n % 4 + more}" for n in range(20) for more in (1, 2)])


def test_units_and_minus_signs(read):
    rows = ["5.5 °C,2 m2,1 m²", "\u22121.5 °C,3 m2,4 m²"]
    for settings in ({"task": "regression"}, {"label": list("abc")}):
        assert read("path,a,b,c", rows, **settings)[1] == [[5.5, 2, 1], [-1.5, 3, 4]]
    with pytest.raises(zoo.UsageError, match="line 4, column 'a': '2 kg'"):
        read("path,a", ["5 g", "6 g", "2 kg"], task="regression")


def test_each_of_several_columns_is_read_as_it_would_be_alone(read):
    header, label = "path,labels,size", ["labels", "size"]
    expected = [[tags, n] for n, tags in enumerate(TAGGED)]
    spaced = [f"{' '.join(sorted(tags))},{n}" for tags, n in expected]
    with pytest.raises(zoo.UsageError, match=r"`--set task.labels=multilabel`"):
        read(header, spaced, label=label)
    assert read(header, spaced, label=label, task={"labels": "multilabel"})[1] == expected
    rows = [f"{n}.jpg,{tag},{n}" for tags, n in expected for tag in sorted(tags) or [""]]
    for task in (None, {"labels": "multilabel"}):
        assert read(header, rows, label=label, task=task)[1] == expected
    with pytest.raises(zoo.UsageError, match=r"names 'sise'.*Did you mean 'size'"):
        read(header, rows, label=label, task={"sise": "classification"})


def test_a_list_with_no_tag_at_all_is_labelled(read):
    assert read("path,labels", [""] * 12, task="multilabel")[1] == [set()] * 12


def goodness(data, **settings):
    recipe = zoo.Recipe(data=data, task="anomaly", **settings)
    dataset, _ = read_for_training(recipe, Ports())
    return list(map(AnomalyInterpreter.for_training(dataset, recipe).is_good, dataset.train))


def verdicts(column, good, bad):
    rows = (f"{n}.jpg,{cell}" for n, cell in enumerate([good] * 4 + [bad] * 2))
    Path("list.csv").write_text("\n".join([f"path,{column}", *rows]), "utf-8")
    return "list.csv"


@pytest.mark.usefixtures("read")
@pytest.mark.parametrize(
    "case",
    "ok,1,0 is_good,TRUE,FALSE pass,x, ok,1,-1 not_ok,0,1 no_defect,yes,no defect,,scratch defect,none,dent "
    "isAnomaly,-1,1 defect_no,0,2 label,0,1 label,0,-1".split(),
)
def test_a_columns_name_says_which_pictures_are_good(case):
    assert goodness(verdicts(*case.split(","))) == [True] * 4 + [False] * 2


@pytest.mark.usefixtures("read")
@pytest.mark.parametrize("case", ["label,1,-1", "label,1,0", "quality,1,0", "quality,0,1"])
def test_numbers_that_may_mean_either_need_normal(case):
    column, good, bad = case.split(",")
    with pytest.raises(zoo.UsageError, match="`--set normal="):
        goodness(verdicts(column, good, bad))
    assert goodness("list.csv", normal=good) == [True] * 4 + [False] * 2


@pytest.mark.usefixtures("read")
def test_a_list_of_paths_alone_is_all_good():
    Path("list.csv").write_text("0.jpg\n1.jpg\n2.jpg", "utf-8")
    assert goodness("list.csv") == [True] * 3


@pytest.mark.parametrize("odd", ["defects/0.jpg", "scratch/0.jpg", "bad_0.jpg"])
def test_defects_beside_loose_pictures_are_not_learnt(tmp_path, odd):
    for name in ("a.jpg", "b.jpg", "9f3bad07c1.jpg"):
        (tmp_path / name).touch()
    assert goodness(str(tmp_path)) == [True] * 3
    (tmp_path / odd).parent.mkdir(exist_ok=True)
    (tmp_path / odd).touch()
    with pytest.raises(zoo.UsageError, match="`good`"), collected_notices():
        goodness(str(tmp_path))


@pytest.mark.parametrize("nothing", ["none", "None", "-"])
def test_a_word_for_no_tag_is_no_tag(read, nothing):
    assert read("path,labels", [";".join(tags) or nothing for tags in TAGGED])[:2] == ("multilabel", TAGGED)
