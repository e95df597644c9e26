"""What `read_dataset` does for every reader: plugins' labels, and a model's stored options."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.errors import UsageError
from zoo.options import Choice, Options
from zoo.preparation.reading import read_dataset
from zoo.registry import Registry

PIXELS = np.zeros((2, 2, 3), np.uint8)


class Ending(Options):
    ending: str = "jpg"


def offering(factory):
    """`read_dataset`, with a registry that has the dataset `own`."""

    class Plugin:
        @zoo.hookimpl
        def zoo_datasets(self):
            return [zoo.DatasetSpec("own", factory, options=Ending)]

    own = Registry()
    own.register(Plugin(), "zoo-tests")

    def read(*arguments, **named):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("zoo.preparation.reading.registry", lambda: own)
            return read_dataset(*arguments, **named)

    return read


def generating(*labels):
    samples = [
        zoo.Sample(f"own:{i}", PIXELS, label, np.int64(i // 2), {"n": i}) for i, label in enumerate(labels)
    ]
    return offering(lambda _options, _path: zoo.Dataset(samples))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([0, 1, None], ["0", "1", None]),
        (np.array([0, 1, 1], np.uint8), ["0", "1", "1"]),
        ([1.0, np.array(1), "1"], ["1", "1", "1"]),
        ([True, np.False_, False], ["True", "False", "False"]),
        ([np.str_("a"), b"a", "a "], ["a", "a", "a"]),
    ],
)
def test_a_plugins_labels_and_groups_become_text(given, expected):
    dataset = generating(*given)("own")
    assert [(s.label, s.group, s.fields["n"]) for s in dataset.train] == list(
        zip(expected, "001", "012", strict=True)
    )
    assert type(dataset.classes[0]) is str
    assert (dataset.reader, dataset.labelled_by) == ({"name": "own"}, "the dataset 'own'")


@pytest.mark.parametrize("label", [[1, 2], np.array([0, 1]), float("nan")])
def test_a_plugins_label_must_be_clear(label):
    with pytest.raises(UsageError, match="own:0 has the label"):
        generating(label)("own")


def test_a_plugin_can_give_tags_and_numbers():
    tags, numbers = generating(["b", "a"], [], {"size": np.float32(1.5), "count": 2})("own").train[::2]
    assert (tags.label, tags.names) == ("a; b", {"a", "b"})
    assert numbers.targets == {"size": 1.5, "count": 2}


def test_a_plugins_spellings_are_checked_too():
    own = generating("a", "A")
    with pytest.raises(UsageError, match="`--dataset own:spellings=keep`"):
        own("own")
    dataset = own("own", Choice(name="own", spellings="keep"))
    assert dataset.classes == own("own", like=dataset.reader).classes == ["A", "a"]


def test_a_models_plugin_reads_what_it_can(tree):
    def read(options, path):
        files = sorted(path.glob(f"*.{options.ending}"))
        return zoo.Dataset([zoo.Sample(file.name, file, file.name[0]) for file in files])

    data, like = tree("x/a1.png", "x/b1.png", "y/c/1.png", "y/d/1.png"), {"name": "own", "ending": "png"}
    assert offering(read)(data / "x", like=like).classes == ["a", "b"]
    assert offering(read)(data / "y", like=like).classes == ["c", "d"]
    assert generating("a", "b")(data / "y", like=like).classes == ["c", "d"]


LIKE = {"name": "list", "label": "diagnosis", "split": "fold", "encoding": "cp949", "strays": True}


def test_a_models_label_column_is_used_unless_another_is_named(tree, write):
    tree("1.jpg", "2.jpg")
    path = write("x.csv", "path,category,diagnosis,fold", "1.jpg,x,é,1", "2.jpg,y,b,2")
    for data in (path, path.parent):
        assert read_dataset(data, like=LIKE).classes == ["b", "é"]
        assert read_dataset(data, like=LIKE, label="category").classes == ["x", "y"]
    assert read_dataset(path, Choice(name="list", label="category"), like=LIKE).classes == ["x", "y"]


@pytest.mark.parametrize(
    "like",
    [
        LIKE,
        {"name": "folder", "pattern": r"(.+)_\d+", "labels": "list", "layout": "classes", "lone": "class"},
        {"name": "folder", "labels": "folders", "label": "path"},
        {"name": "table", "label": "y", "features": ["x"], "decimal": ","},
        {"name": "points", "train": 5},
        {"name": "uninstalled", "label": [1], "masks": 3},
    ],
)
def test_a_models_options_do_not_spoil_other_data(tree, write, like):
    tree("x/a/1.jpg", "x/b/1.jpg", "y/a.1.jpg", "y/b.1.jpg", "z/l.1.jpg", "z/r.1.jpg")
    write("x/sizes.csv", "path,size,colour", "a/1.jpg,big,red")
    write("z/list.csv", "path,label", "l.1.jpg,a", "r.1.jpg,b")
    write("table.csv", "u,label", "0.5,a", "1.5,b")
    for name in ("x", "y", "z", "z/list.csv", "table.csv"):
        assert read_dataset(Path("data", name), like=like).classes == ["a", "b"]


def test_a_test_table_is_read_as_the_training_table_was(write):
    rows = ["1,5;7;train;p;-1", "2,5;8;test;q;1", "3;9;train;p;1"]
    model = read_dataset(write("a.csv", "size;case;set;category;sick", *rows), label="sick")
    path = write("b.csv", "sick,category,Case,size,extra", '-1,p,1,"1,200",4')
    dataset = read_dataset(path, like=model.reader, decimal_marks=model.decimal_marks)
    assert dataset.columns == ["size", "case"]
    assert [(s.label, s.source.tolist()) for s in dataset.train] == [("-1", [1.2, 1])]
