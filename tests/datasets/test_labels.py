import unicodedata
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from zoo.data.samples import Dataset, Sample
from zoo.data.sources.label_signs import check_classes
from zoo.data.sources.labels import respelt
from zoo.errors import UsageError

RANDOM = np.random.default_rng(0)
FLOWERS = files("zoo_plugins.datasets").joinpath("named/flowers102.txt").read_text("utf-8").splitlines()


def labelled(labels, column="label"):
    samples = [Sample(f"{i}.jpg", Path(f"{i}.jpg"), str(label)) for i, label in enumerate(labels)]
    return Dataset(samples, reader={"label": column})


@pytest.fixture
def listed(tree, write):
    def make(*labels):
        tree(*(f"{i}.jpg" for i in range(len(labels))))
        return write("list.tsv", "path\tlabel", *(f"{i}.jpg\t{label}" for i, label in enumerate(labels)))

    return make


@pytest.mark.parametrize(
    ("labels", "column", "kind"),
    [
        (["rust scab", "scab rust", "healthy"], "label", "several tags"),
        (["rust", "scab", "rust scab"], "label", "several tags"),
        (["rust", "scab", "rust_and_scab"], "label", "several tags"),
        (["a;b", "c"], "label", "several tags"),
        (["a|b", "c"], "label", "several tags"),
        (["cat", "cat, dog"], "label", "several tags"),
        (["a,b", "b,c", "a,c"], "label", "several tags"),
        (["['a', 'b']", "['a']"], "label", "several tags"),
        (["0 5", "7"], "label", "several tags"),
        (["0", "1", "2", "0,2"], "label", "several tags"),
        (["a b", "a c", "b c", "a b c"], "label", "several tags"),
        (RANDOM.integers(18, 80, 40), "label", "measurements"),
        (RANDOM.integers(18, 80, 2000), "label", "measurements"),
        (RANDOM.integers(0, 90, 2000), "age", "measurements"),
        (RANDOM.poisson(10, 400), "cells", "measurements"),
        (RANDOM.normal(size=30), "target", "measurements"),
        ([23, 31, 38, 45, 60, 72], "label", "measurements"),
        ([f"{n / 10} kg" for n in range(30, 60)] * 5, "label", "measurements"),
        ([f"a view of {flower}" for flower in FLOWERS], "story", "ids or free text"),
    ],
)
def test_labels_that_are_not_classes_are_refused(labels, column, kind):
    with pytest.raises(UsageError, match=f"labels of x.csv look like {kind}.*`--task classification`"):
        check_classes(labelled(labels, column), "x.csv")


@pytest.mark.parametrize(
    "labels",
    [
        FLOWERS,
        [*FLOWERS, "baseball", "bat", "baseball bat"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "tiger, Panthera tigris", "tiger cat", "hen"],
        [f"{colour} {fruit}" for colour in ("red", "green", "yellow") for fruit in ("apple", "pear", "plum")],
        ["apple", "pear", "plum", "rotten apple", "rotten pear", "rotten plum"],
        ["turn left", "turn right", "left curve", "right curve"],
        ["Apple, scab", "Apple, healthy", "Grape, healthy", "Grape, scab"],
        ["mask", "no mask"],
        range(43),
        list(range(1, 103)) * 3,
        RANDOM.integers(0, 43, 400),
        RANDOM.geometric(0.15, 3000).clip(max=30),
        list(range(5)) * 9,
        [0, 0.5, 1, 2] * 9,
        [20, 30, 50, 60, 70, 80, 100, 120] * 3,
        list(range(4011, 9000, 301)) * 5,
        ["1", "10", "100", "1,000"] * 3,
    ],
)
def test_real_classes_pass(labels):
    check_classes(labelled(labels), "x.csv")


def test_a_row_for_each_tag_is_refused_and_a_slip_is_not(tree, write, load):
    tree("1.jpg", "2.jpg", "3.jpg")
    rows = ["1.jpg,a", "1.jpg,b", "2.jpg,a", "3.jpg,b"]
    check_classes(load(write("x.csv", *rows)), "x.csv")
    with pytest.raises(UsageError, match="2 pictures have more than one label"):
        check_classes(load(write("x.csv", *rows, "3.jpg,c")), "x.csv")


def test_real_labels(real_data, load):
    for name in ("field/signs", "field/groceries", "field/leaves"):
        check_classes(load(real_data / name), name)
    check_classes(load(real_data / "leaf_tags", label="severity"), "leaves")
    with pytest.raises(UsageError, match="several tags"):
        check_classes(load(real_data / "leaf_tags"), "leaves")
    with pytest.raises(UsageError, match="measurements"):
        check_classes(load(real_data / "cell_counts", label="rbc"), "smears")


@pytest.mark.parametrize("pair", [("good", "Good"), ("no mask", "no_mask"), ("07", "7"), ("0,5", "0.5")])
def test_two_spellings_are_named_and_then_merged_or_kept(listed, load, labels, pair):
    usual, rare = pair
    path = listed(usual, rare, usual, "x")
    with pytest.raises(
        UsageError, match=r"differ only in spelling.*list:spellings=merge.*list:spellings=keep"
    ):
        load(path)
    assert labels(load(path, "list", spellings="merge")) == {"train": [usual, usual, usual, "x"]}
    assert labels(load(path, "list", spellings="keep")) == {"train": [usual, rare, usual, "x"]}


def test_folders_spelt_alike(tree, load):
    data = tree("crazing/1.jpg", "Crazing/1.jpg", "patches/1.jpg", "patches /1.jpg")
    if len(list(data.iterdir())) < 4:
        pytest.skip("this file system does not tell the names apart")
    with pytest.raises(UsageError, match=r"'Crazing' \(as in .*\) and 'crazing'"):
        load(data)
    assert load(data, "folder", spellings="keep").classes == ["Crazing", "crazing", "patches"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["A", "A-", "A+", "1-2", "12"], ["A", "A-", "A+", "1-2", "12"]),
        (["a  b", "a\u00a0b\u200b"], ["a b", "a b"]),
        (["5", "1,000", "2,000"], ["5", "1,000", "2,000"]),
        (["0.000", "1.000", "1"], ["0", "1", "1"]),
        (["1 000", "1'000", "1000"], ["1000"] * 3),
        (["1.0", "1,000"], ["1", "1000"]),
        (["a", "\u20131", "-1.00", "'-1"], ["a", None, None, None]),
        (["(1)", "(2)"], ["(1)", "(2)"]),
        (["1-", "1", "1+"], ["1-", "1", "1+"]),
        (["none", "Na"], ["none", "Na"]),
    ],
)
def test_what_cells_mean(listed, load, labels, cells, expected):
    assert labels(load(listed(*cells))) == {"train": expected}


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "1,000"], {"decimal": "."}, ["1", "1000"]),
        (["1", "1,000"], {"decimal": ","}, ["1", "1"]),
        (["a", "(1)"], {"strays": "true"}, ["a", None]),
        (["a", "1-"], {"strays": "false"}, ["a", "1-"]),
        (["EU", "NA"], {"na": "class"}, ["EU", "NA"]),
        (["OK", "NA"], {"na": "missing"}, ["OK"]),
    ],
)
def test_doubtful_cells_show_the_option_that_settles_them(listed, load, labels, cells, options, expected):
    path = listed(*cells)
    with pytest.raises(UsageError, match="`--dataset list:{}={}`".format(*options, *options.values())):
        load(path)
    assert labels(load(path, "list", **options))["train"] == expected


def test_na_is_no_label_in_lists_and_tables_alike(listed, write, load, labels, notices):
    for path in (listed("cat", "NA"), write("table.csv", "x,label", ".5,cat", ".7,NA")):
        assert labels(load(path)) == {"train": ["cat"], "unlabelled": [None]}
    assert sum("na=class" in notice for notice in notices) == 2


def test_labels_are_spelt_as_a_models_classes():
    dataset = labelled(["BLUE", "sea  lake", unicodedata.normalize("NFD", "été"), "ete", "A", "b"])
    found = respelt(dataset, ["blue", "SeaLake", "été", "a", "A", "B", "B "])
    assert [sample.label for sample in found.train] == ["blue", "SeaLake", "été", "ete", "A", "b"]
    kept = Dataset(dataset.train, reader={"spellings": "keep"})
    assert respelt(kept, ["blue"]).train[0].label == "BLUE"
