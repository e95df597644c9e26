import json
from pathlib import Path

import pytest

from zoo.options import Choice
from zoo.preparation.reading import read_dataset
from zoo.progress import collected_notices


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Makes empty files, and folders for names that end in a slash, under `data` in the working folder."""
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for name in names:
            path = Path("data", name)
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            path.touch()
        return Path("data")

    return make


@pytest.fixture
def write(tree):
    """Writes a text file under `data`, with a line for each argument."""

    def make(name, *lines):
        path = tree(name) / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    return make


@pytest.fixture
def load():
    """Reads data as `zoo train` does. What was settled must read it alike, as options and as a model's."""

    def contents(dataset):
        splits = [*dataset.splits.values(), dataset.unlabelled]
        return dataset.columns, [[(sample.id, sample.label) for sample in split] for split in splits]

    def read(data, name=None, *, label=None, **options):
        dataset = read_dataset(data, name and Choice(name=name, **options), label=label)
        if Path(data).exists():
            stored = json.loads(json.dumps(dataset.reader))
            with collected_notices():
                assert contents(read_dataset(data, Choice(**stored))) == contents(dataset)
                assert contents(read_dataset(data, like=stored)) == contents(dataset)
        return dataset

    return read


@pytest.fixture
def labels():
    """A dataset's labels, for each split that has samples."""

    def by_split(dataset):
        splits = {**dataset.splits, "unlabelled": dataset.unlabelled}
        return {name: [sample.label for sample in samples] for name, samples in splits.items() if samples}

    return by_split


@pytest.fixture
def notices():
    with collected_notices() as given:
        yield given
