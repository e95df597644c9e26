import os
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

from zoo.data.sources.walking import picture_files
from zoo.errors import UsageError

AB = ["a", "b"]
with_links = pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")

LAYOUTS = {
    "plain": ("a/1.jpg b/1.PNG", {"train": AB}),
    "one class": ("a/1.jpg", {"train": ["a"]}),
    "wrapped": ("x/PetImages/a/1.jpg x/PetImages/b/1.jpg README.md", {"train": AB}),
    "wrapped twice in one name": ("x/x/a/1.jpg x/x/b/1.jpg", {"train": AB}),
    "wrapper with a licence": ("x/a/1.jpg x/b/1.jpg x/LICENSE.txt", {"train": AB}),
    "wrapper shown by the test split": (
        "train/x/a/1.jpg train/x/b/1.jpg test/a/1.jpg",
        {"train": AB, "test": ["a"]},
    ),
    "lone class shown by the test split": (
        "train/a/x/1.jpg train/a/y/1.jpg test/a/x/1.jpg test/b/x/1.jpg",
        {"train": ["a", "a"], "test": AB},
    ),
    "images beside a split": ("images/a/1.jpg images/b/1.jpg test/b/1.jpg", {"train": AB, "test": ["b"]}),
    "predator": ("pred/1.jpg prey/1.jpg", {"train": ["pred", "prey"]}),
    "predictions beside splits": ("train/a/1.jpg pred/1.jpg", {"train": ["a"], "unlabelled": [None]}),
    "plainly unlabelled": (
        "a/1.jpg b/1.jpg test_images/1.jpg unlabeled/1.jpg",
        {"train": AB, "unlabelled": [None] * 2},
    ),
    "a train among vehicles": (
        "air/jet/1.jpg land/bus/1.jpg land/train/1.jpg",
        {"train": ["air", "land", "land"]},
    ),
    "a scale": ("-2/1.jpg -1/1.jpg", {"train": ["-1", "-2"]}),
    "subfolders": ("a/x/1.jpg a/y/z/1.jpg b/1.jpg", {"train": ["a", "a", "b"]}),
    "one class with a subfolder": ("a/1.jpg a/x/1.jpg", {"train": ["a", "a"]}),
    "spellings": (
        "Training_Set/a/1.jpg VAL/a/1.jpg seg_test/seg_test/a/1.jpg",
        {"train": ["a"], "valid": ["a"], "test": ["a"]},
    ),
    "evaluation": (
        "training/a/1.jpg validation/a/1.jpg evaluation/a/1.jpg",
        {"train": ["a"], "valid": ["a"], "test": ["a"]},
    ),
    "wrapped splits": (
        "x/train/images/a/1.jpg x/train/images/b/1.jpg x/val/images/b/1.jpg",
        {"train": AB, "valid": ["b"]},
    ),
    "only valid": ("valid/a/1.jpg valid/b/1.jpg", {"valid": AB}),
    "only test": ("test/a/1.jpg test/1.jpg", {"test": ["a", None]}),
    "other classes": (
        "train/a/1.jpg train/b/1.jpg val/b/1.jpg val/d/1.jpg",
        {"train": AB, "valid": ["b", "d"]},
    ),
    "letter case": ("train/a/1.jpg train/b/1.jpg val/B/1.jpg", {"train": AB, "valid": ["b"]}),
    "unlabelled test": ("train/a/1.jpg test/1.jpg", {"train": ["a"], "unlabelled": [None]}),
    "nested unlabelled test": ("train/a/1.jpg test/images/1.jpg", {"train": ["a"], "unlabelled": [None]}),
    "strays": (
        "Train/a/1.jpg Test/-1/1.jpg Test/a/1.jpg Test/1.jpg",
        {"train": ["a"], "test": [None, "a", None]},
    ),
    "loose": ("a/1.jpg b/1.jpg 1.jpg", {"train": AB, "unlabelled": [None]}),
    "test beside classes": ("a/1.jpg b/1.jpg test/b/1.jpg", {"train": AB, "test": ["b"]}),
    "folder beside splits": (
        "train/a/1.jpg val/a/1.jpg x/1.jpg",
        {"train": ["a"], "valid": ["a"], "unlabelled": [None]},
    ),
    "vehicles": ("bus/1.jpg train/1.jpg", {"train": ["bus", "train"]}),
    "vehicles in splits": (
        "train/bus/1.jpg train/train/1.jpg val/train/1.jpg",
        {"train": ["bus", "train"], "valid": ["train"]},
    ),
    "tickets": ("invalid/1.jpg valid/1.jpg", {"train": ["invalid", "valid"]}),
    "trial": ("control/1.jpg test/1.jpg", {"train": ["control", "test"]}),
    "flat": ("a.1.jpg b.1.jpg cover.jpg", {"train": AB, "unlabelled": [None]}),
    "wrapped flat": ("x/a.1.jpg x/b.1.jpg", {"train": AB}),
    "kaggle": (
        "train/a.1.jpg train/b.1.jpg test1/1.jpg sampleSubmission.csv",
        {"train": AB, "unlabelled": [None]},
    ),
    "folders beat names": ("a/b.1.jpg b/a.1.jpg", {"train": AB}),
}


@pytest.mark.parametrize(("files", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tree, load, labels, notices, files, expected):
    dataset = load(tree(*files.split()))
    assert labels(dataset) == expected
    assert bool(notices) == ("unlabelled" in expected)
    assert not dataset.skipped


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("a/", r"no pictures. It holds 1 folder \(a/\)"),
        (
            "IMG_1.jpg DSC_1.jpg",
            "no labelled pictures. It holds 2 loose pictures.*Expected a folder for each",
        ),
        ("train/1.jpg test/1.jpg", "train has no labelled pictures"),
        ("train/a/1.jpg val/a/1.jpg valid/a/1.jpg", "both look like the valid split"),
        ("train/a/1.jpg bus/1.jpg", "train/, which has classes inside, beside bus/"),
        ("images/1.jpg", "images has no labelled pictures"),
        ("zoo.json a/1.jpg", "is a model folder"),
    ],
)
def test_unclear_layouts_say_what_was_found(tree, load, files, message):
    with pytest.raises(UsageError, match=message):
        load(tree(*files.split()))


PRODUCTS = "a/train/good/1.jpg a/test/good/1.jpg b/train/good/1.jpg b/test/bad/1.jpg"
DOUBTS = {
    "products": (PRODUCTS, "layout=class-splits", {"train": AB, "test": AB}),
    "products, whole": (PRODUCTS, "layout=classes", {"train": ["a", "a", "b", "b"]}),
    "classes first": (
        "a/train/1.jpg a/val/1.jpg b/train/1.jpg",
        "layout=class-splits",
        {"train": AB, "valid": ["a"]},
    ),
    "splits deep down": (
        "a/x/train/1.jpg a/x/test/1.jpg b/1.jpg",
        "layout=class-splits",
        {"train": AB, "test": ["a"]},
    ),
    "pred": ("a/1.jpg b/1.jpg pred/1.jpg", "layout=classes", {"train": [*AB, "pred"]}),
    "test": ("a/1.jpg b/1.jpg test/1.jpg", "layout=splits", {"train": AB, "unlabelled": [None]}),
    "val": ("a/1.jpg b/1.jpg val/c/1.jpg val/d/1.jpg", "layout=splits", {"train": AB, "valid": ["c", "d"]}),
    "images": (
        "images/a/1.jpg images/b/1.jpg thumbs/1.jpg",
        "layout=classes",
        {"train": ["images", "images", "thumbs"]},
    ),
    "lone class": ("cat/a/1.jpg cat/b/1.jpg", "lone=class", {"train": ["cat", "cat"]}),
    "lone wrapper": ("x/y/a/1.jpg x/y/b/1.jpg", "lone=wrapper", {"train": AB}),
    "lone class in splits": (
        "train/x/a/1.jpg train/x/b/1.jpg test/x/a/1.jpg",
        "lone=class",
        {"train": ["x", "x"], "test": ["x"]},
    ),
    "lone wrapper in splits": (
        "train/x/a/1.jpg train/x/b/1.jpg test/x/a/1.jpg",
        "lone=wrapper",
        {"train": AB, "test": ["a"]},
    ),
}


@pytest.mark.parametrize(("files", "answer", "expected"), DOUBTS.values(), ids=DOUBTS)
def test_a_doubtful_layout_shows_the_option_that_settles_it(tree, load, labels, files, answer, expected):
    data = tree(*files.split())
    with pytest.raises(UsageError, match=f"`--dataset folder:{answer}`"):
        load(data)
    assert labels(load(data, "folder", **dict([answer.split("=")]))) == expected


def test_the_source_of_the_labels_is_named(tree, load):
    data = tree("x/a/1.jpg", "x/b/1.jpg", "y/a.1.jpg", "y/b.1.jpg")
    assert [load(data / name).labelled_by for name in "xy"] == ["folder names", "file names"]


def test_a_test_split_given_directly(tree, load, labels):
    data = tree("Test/a/x/1.jpg", "Test/a/y/1.jpg", "Test/bird.jpg")
    assert labels(load(data / "Test")) == {"train": ["a", "a", None]}


def test_junk_and_earlier_output_are_not_data(tree, load, labels, notices):
    junk = [
        "a/.DS_Store",
        "a/._1.jpg",
        "a/Thumbs.db",
        "__MACOSX/a/1.jpg",
        ".ipynb_checkpoints/1.jpg",
        "LICENSE",
    ]
    output = ["model/zoo.json", "model/curves.png", "runs/x/zoo.json", "runs/heat.png"]
    data = tree("a/1.jpg", "b/1.jpg", *junk, *output)
    dataset = load(data)
    assert (labels(dataset), dataset.skipped, notices) == ({"train": AB}, [], [])
    assert list(picture_files(data)) == [data / "a/1.jpg", data / "b/1.jpg"]


def test_other_files_and_empty_classes_are_reported(tree, load, notices):
    dataset = load(tree("a/1.jpg", "a/notes.txt", "b/"))
    assert [(Path(s.path), s.reason) for s in dataset.skipped] == [
        (Path("data/a/notes.txt"), "not a picture")
    ]
    assert notices == ["data has 1 folder with no pictures: b/."]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "JPEG2000", "WEBP", "TIFF", "BMP", "GIF", "AVIF"])
def test_a_picture_needs_no_extension(tree, load, form):
    data = tree("a/")
    for name in ("bare", "wrong.txt"):
        Image.new("RGB", (4, 4)).save(data / "a" / name, form)
    assert [sample.source.name for sample in load(data).train] == ["bare", "wrong.txt"]


def test_ids_order_and_fields(tree, load, monkeypatch):
    data = tree("a/10.jpg", "a/2.jpg", "a/day/x/1.jpg", "b/1.jpg")
    assert [(Path(s.id).as_posix(), s.fields) for s in load(data).train] == [
        ("data/a/2.jpg", None),
        ("data/a/10.jpg", None),
        ("data/a/day/x/1.jpg", {"subfolder": "day"}),
        ("data/b/1.jpg", None),
    ]
    monkeypatch.chdir(data)
    assert load(".").train[0].id == str(Path("a/2.jpg"))


def test_decomposed_accents_match(tree, load, labels):
    data = tree(unicodedata.normalize("NFD", "train/été/1.jpg"), "valid/été/1.jpg")
    assert labels(load(data)) == {"train": ["été"], "valid": ["été"]}


def test_a_pattern_finds_the_class(tree, load):
    data = tree("great_dane_1.jpg", "pug_1.jpg")
    assert load(data, "folder", pattern=r"(.+)_\d+").classes == ["great_dane", "pug"]
    with pytest.raises(UsageError, match="pattern: needs one group"):
        load(data, "folder", pattern="pug")


@with_links
def test_links_are_followed_once(tree, load):
    data = tree("a/1.jpg", "b/2.jpg", "../far/3.jpg", "../more/4.jpg")
    links = {"a/up": "..", "a/top": "../..", "a/b": "../b", "b/a": "../a", "self": ".", "c": "../far"}
    links |= {"b/x": "../../more", "b/y": "../../more", "a/gone.jpg": "nowhere", "a/knot": "knot"}
    for link, target in links.items():
        (data / link).symlink_to(target)
    os.mkfifo(data / "a/pipe.jpg")
    dataset = load(data)
    assert [s.id for s in dataset.train] == ["data/a/1.jpg", "data/b/2.jpg", "data/b/x/4.jpg", "data/c/3.jpg"]
    assert {s.path for s in dataset.skipped} == {"data/a/gone.jpg", "data/a/knot", "data/a/pipe.jpg"}
    assert [p.name for p in picture_files(data)] == ["1.jpg", "gone.jpg", "knot", "2.jpg", "4.jpg", "3.jpg"]


def test_picture_files_is_lazy(tree):
    data = tree("a/1.jpg", "b/")
    files = picture_files(data)
    next(files)
    tree("b/late.jpg")
    assert list(files) == [data / "b/late.jpg"]
