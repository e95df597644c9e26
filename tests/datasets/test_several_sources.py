import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import zoo
from zoo.options import Choice
from zoo.preparation.reading import read_dataset
from zoo.recipe.files import resolve_recipe
from zoo_cli.training import train


def test_sources_of_different_layouts_keep_their_splits(tree, write, labels):
    tree("x/train/cat/1.jpg", "x/train/dog/1.jpg", "x/test/cat/1.jpg", "y/1.jpg", "y/2.jpg")
    listed = write("y/list.csv", "path,kind,owner", "1.jpg,dog,p", "2.jpg,fox,q")
    dataset = read_dataset(["data/x", listed], label="kind")
    assert labels(dataset) == {"train": ["cat", "dog", "dog", "fox"], "test": ["cat"]}
    assert dataset.reader["name"] == "folder + list"
    with pytest.raises(zoo.UsageError, match="no column to name"):
        read_dataset(["data/x/train", "data/x/test"], label="kind")


def test_a_source_that_is_named_as_a_split_is_that_split(tree, write, labels):
    tree("train/a/1.jpg", "train/b/1.jpg", "test/a/1.jpg", "test/b/1.jpg", "1.jpg", "2.jpg")
    listed = write("val.csv", "path,label", "1.jpg,a", "2.jpg,b")
    both = ["a", "b"]
    assert labels(read_dataset(["data/test", "data/train", listed])) == {
        "train": both,
        "valid": both,
        "test": both,
    }
    assert labels(read_dataset(["data/test", listed])) == {"train": both * 2}


def test_a_file_that_two_sources_name_counts_once(tree, write, labels):
    tree("x/a/1.jpg", "x/b/1.jpg", "x/loose.jpg")
    listed = write("list.csv", "path,label", "x/a/1.jpg,a", "x/loose.jpg,b")
    assert labels(read_dataset(["data/x", listed.absolute()])) == {"train": ["a", "b", "b"]}


def test_spellings_are_settled_across_sources(tree):
    tree("x/cat/1.jpg", "x/cat/2.jpg", "x/dog/1.jpg", "y/Cat/1.jpg", "y/dog/1.jpg")
    with pytest.raises(zoo.UsageError, match="--dataset folder:spellings=merge"):
        read_dataset(["data/x", "data/y"])
    assert read_dataset(["data/x", "data/y"], Choice(name="folder", spellings="merge")).classes == [
        "cat",
        "dog",
    ]


def test_a_named_reader_applies_to_the_sources_that_it_suits(tree, write):
    tree("x/a_1.jpg", "x/b_1.jpg", "1.jpg")
    listed = write("list.csv", "path,label", "1.jpg,c")
    assert read_dataset(["data/x", listed], Choice(name="folder", pattern=r"(.+)_\d+")).classes == [
        "a",
        "b",
        "c",
    ]


def test_classes_join_tags_only_when_the_task_says_so(tree, write):
    tree("x/a/1.jpg", "x/b/1.jpg", "1.jpg", "2.jpg")
    sources = ["data/x", write("list.csv", "path,tags", "1.jpg,a;b", "2.jpg,a")]
    with pytest.raises(zoo.UsageError, match="`--task multilabel`"):
        read_dataset(sources)
    dataset = read_dataset(sources, task="multilabel")
    assert [sample.targets for sample in dataset.train] == [
        {"tags": set(own)} for own in ("a", "b", "ab", "a")
    ]


def test_tables_are_matched_by_column_and_never_mixed_with_pictures(tree, write):
    tree("x/a/1.jpg", "x/b/1.jpg")
    one = write("one.csv", "u,v,label", "0.5,1.5,a", "0.6,1.6,b")
    other = write("other.csv", "v,u,label", "1.7,0.7,a", "1.8,0.8,b")
    assert read_dataset([one, other]).train[2].source.tolist() == [0.7, 1.7]
    with pytest.raises(zoo.UsageError, match="has the columns u, v, and data/x has pictures"):
        read_dataset([one, "data/x"])


def test_corrections_are_a_path_or_a_list_of_paths():
    for given in ("a.csv", Path("a.csv"), [Path("a.csv")]):
        assert resolve_recipe(None, {"corrections": given}).corrections == ("a.csv",)
    assert resolve_recipe(None, {"data": [Path("x")]}).data == "x"


def test_a_shared_picture_is_no_leak_and_the_recipe_repeats_the_run(tmp_path, monkeypatch, paint, tiny):
    monkeypatch.chdir(tmp_path)
    paint(Path("x/train"), 6), paint(Path("x/test"), 3, seed=1), paint(Path("y"), 4, seed=2)
    shutil.copy("x/test/red/1-0.png", "y/red/copy.png")
    result = CliRunner().invoke(train, ["x", "y", "--backbone", tiny, "-o", "model"])
    assert "right on 8 of 8 test pictures" in result.output

    Path("deep").mkdir()
    shutil.move("model", "deep/model")
    recipe = resolve_recipe("deep/model", {})
    assert [Path(source).name for source in recipe.sources if Path(source).is_dir()] == ["x", "y"]
    assert len(zoo.evaluate("deep/model", "x/test").answers) == 8
