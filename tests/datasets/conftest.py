from pathlib import Path

import pytest

from zoo.options import Choice
from zoo.progress import collected_notices
from zoo.registry import registry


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
def load():
    """Reads data as `zoo train` does."""

    def read(data, name=None, **options):
        return registry().dataset(data, name and Choice(name=name, **options))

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
