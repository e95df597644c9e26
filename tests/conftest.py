import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test has an empty cache of its own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ZOO_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    """The folder of real test data. Tests that use it are skipped where it is not given."""
    if not os.environ.get("ZOO_TEST_DATA"):
        pytest.skip("ZOO_TEST_DATA is not set")
    return Path(os.environ["ZOO_TEST_DATA"]).resolve()
