import re
import shutil

import pytest

from zoo.errors import UsageError

AB = ["a", "b"]
CLASSES = "train/a/1.jpg train/b/2.jpg "
BOTH = {"train": AB, "valid": ["b", "a"]}


@pytest.fixture
def folder(tree, write):
    def make(files, lists):
        for name, text in lists.items():
            write(name, *text.split())
        return tree(*files.split())

    return make


CASES = {
    "over names": ("left.0.png right.6.png", {"labels.csv": "left.0.png,a right.6.png,b"}, {"train": AB}),
    "over names, from elsewhere": (
        "x/left.0.png x/right.6.png x/left.1.png",
        {"meta/labels.csv": "file,label left.0.png,a right.6.png,b"},
        {"train": AB, "unlabelled": [None]},
    ),
    "over names in splits": (
        "train/l.0.png train/r.0.png test/l.1.png test/r.1.png",
        {"train/metadata.csv": "l.0.png,a r.0.png,b"},
        {"train": AB, "unlabelled": [None, None]},
    ),
    "inside val": (CLASSES + "val/1.jpg val/2.jpg", {"val/labels.csv": "1.jpg,b 2.jpg,a"}, BOTH),
    "beside val": (CLASSES + "val/1.jpg val/2.jpg", {"val_labels.csv": "1.jpg,B 2.jpg,A"}, BOTH),
    "unnamed, beside val": (CLASSES + "val/1.jpg val/2.jpg", {"x.csv": "val/1.jpg,b val/2.jpg,a"}, BOTH),
    "inside val, from the top": (
        CLASSES + "val/1.jpg val/2.jpg",
        {"val/x.csv": "val/1.jpg,b val/2.jpg,a"},
        BOTH,
    ),
    "val beside classes": ("a/1.jpg b/2.jpg val/3.jpg val/4.jpg", {"val/x.csv": "3.jpg,b 4.jpg,a"}, BOTH),
    "with boxes": (
        CLASSES + "val/images/1.jpg val/images/2.jpg",
        {"val/val_annotations.txt": "1.jpg,b,0,3,9,9 2.jpg,a,4,4,8,7"},
        BOTH,
    ),
    "a list in each": (
        "train/1.jpg train/2.jpg val/1.jpg val/2.jpg",
        {"train/labels.csv": "file,animal 1.jpg,a 2.jpg,b", "val/labels.csv": "1.jpg,b 2.jpg,a"},
        BOTH,
    ),
    "one list for both": (
        "train/1.jpg train/2.jpg val/3.jpg val/4.jpg",
        {"labels.csv": "1.jpg,a 2.jpg,b 3.jpg,b 4.jpg,a"},
        BOTH,
    ),
    "one folder for both": (
        "images/1.jpg images/2.jpg images/3.jpg images/4.jpg",
        {
            "train.csv": "1.jpg,a 2.jpg,b",
            "val.csv": "3.jpg,b 4.jpg,a",
            "all.csv": "1.jpg,a 2.jpg,b 3.jpg,b 4.jpg,a",
        },
        BOTH,
    ),
    "listed train, sorted val": (
        "train/1.jpg train/2.jpg val/a/1.jpg",
        {"train.csv": "1.jpg,a 2.jpg,b"},
        {"train": AB, "valid": ["a"]},
    ),
    "numbered classes": (
        CLASSES + "val/3.jpg val/4.jpg",
        {"train.txt": "a/1.jpg,0 b/2.jpg,1", "val.txt": "3.jpg,1 4.jpg,0"},
        BOTH,
    ),
    "a competition": (
        "train/1.jpg train/2.jpg test/3.jpg",
        {"train.csv": "image,view,target 1.jpg,x,a 2.jpg,x,b", "test.csv": "image,view 3.jpg,x"},
        {"train": AB, "unlabelled": [None]},
    ),
    "a lone list named for a split": ("1.jpg 2.jpg", {"dev.csv": "1.jpg,a 2.jpg,b"}, {"train": AB}),
    "agreeing": ("a/1.jpg b/2.jpg b/3.jpg", {"labels.csv": "1.jpg,A 2.jpg,B"}, {"train": [*AB, "b"]}),
    "one column agrees": (
        "a/1.jpg b/2.jpg",
        {"x.csv": "path,category,diagnosis a/1.jpg,x,a b/2.jpg,y,b"},
        {"train": AB},
    ),
    "no labels": ("a/1.jpg b/2.jpg", {"x.csv": "path,patient a/1.jpg,p b/2.jpg,p"}, {"train": AB}),
    "a model's answers": (
        CLASSES + "test/3.jpg",
        {"answers.csv": "path,label,confidence,unknown,error test/3.jpg,a,0.9,false,"},
        {"train": AB, "unlabelled": [None]},
    ),
}


@pytest.mark.parametrize(("files", "lists", "expected"), CASES.values(), ids=CASES)
def test_lists_label_what_folders_do_not(folder, load, labels, files, lists, expected):
    assert labels(load(folder(files, lists))) == expected


@pytest.mark.parametrize(
    "lists",
    [
        {"labels.csv": "path,label left/1.jpg,a right/2.jpg,b"},
        {"labels.csv": "1.jpg,a 2.jpg,b"},
        {"left/labels.csv": "1.jpg,a", "right/labels.csv": "2.jpg,b"},
    ],
)
def test_folders_and_a_list_that_disagree(folder, load, labels, lists):
    data = folder("left/1.jpg right/2.jpg", lists)
    with pytest.raises(UsageError, match=r"'left' by its folder and 'a' in .*labels=folders.*labels=list"):
        load(data)
    assert labels(load(data, "folder", labels="folders")) == {"train": ["left", "right"]}
    assert labels(load(data, "folder", labels="list")) == {"train": AB}


def test_class_folders_do_without_a_faulty_list_and_say_so(folder, load, notices):
    assert load(folder("a/1.jpg b/2.jpg", {"x.csv": "path,label,split a/1.jpg,a,3"})).classes == AB
    assert re.fullmatch(r"x\.csv is not used\..*'3' is not a split.*", *notices)


def test_one_picture_is_enough_to_disagree(folder, load):
    with pytest.raises(UsageError, match="disagree on 1 picture"):
        load(folder("a/1.jpg a/2.jpg b/3.jpg", {"labels.csv": "1.jpg,a 2.jpg,b 3.jpg,b"}))


def test_the_label_option_reaches_into_folders_and_archives(folder, load, labels):
    data = folder("x/1.jpg y/2.jpg", {"labels.csv": "path,category,diagnosis x/1.jpg,p,a y/2.jpg,q,b"})
    for source in (data, shutil.make_archive("scans", "zip", ".", "data")):
        with pytest.raises(UsageError, match="`--label diagnosis`"):
            load(source)
        dataset = load(source, label="diagnosis")
        assert (labels(dataset), dataset.labelled_by) == (
            {"train": AB},
            "the column 'diagnosis' of " + ("labels.csv" if source is data else str(data / "labels.csv")),
        )
        with pytest.raises(UsageError, match="Did you mean 'diagnosis'"):
            load(source, label="diagnose")


def test_an_agreeing_list_gives_fields_and_offers_its_splits(folder, load, labels, notices):
    data = folder("a/1.jpg b/2.jpg", {"x.csv": "path,label,split,patient a/1.jpg,a,train,p b/2.jpg,b,test,q"})
    assert [sample.fields for sample in load(data).train] == [{"patient": "p"}, {"patient": "q"}]
    assert notices == ["The splits of x.csv are not used. To use them, give `--dataset folder:labels=list`."]
    assert labels(load(data, "folder", labels="list")) == {"train": ["a"], "test": ["b"]}


@pytest.mark.parametrize(
    ("files", "lists", "message"),
    [
        (CLASSES + "val/3.jpg", {"val.csv": "3.jpg,65"}, r"\(65\) is one of the class folders"),
        (CLASSES + "val/3.jpg", {"val.csv": "path,size,colour 3.jpg,big,red"}, "Which column"),
        ("l.1.jpg r.1.jpg", {"x.csv": "path,size,colour l.1.jpg,big,red"}, "Which column"),
        ("l.1.jpg r.1.jpg", {"labels.xlsx": "PK"}, "Save its sheet"),
        ("1.jpg 2.jpg", {"x.csv": "1.jpg,a 2.jpg,b", "y.csv": "1.jpg,b 2.jpg,b"}, "several lists"),
        ("1.jpg 2.jpg", {"x.csv": "path,patient 1.jpg,p 2.jpg,q"}, "`--label patient`"),
        ("train/1.jpg val/2.jpg", {"val.csv": "2.jpg,a"}, "train has no labelled pictures"),
    ],
)
def test_a_list_that_cannot_be_used_is_not_passed_over(folder, load, files, lists, message):
    with pytest.raises(UsageError, match=message):
        load(folder(files, lists))
