import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.registry import Registry

EXAMPLE = Path(__file__).parents[1] / "plugins/example"


class Misspelt:
    @zoo.hookimpl
    def zoo_hedas(self):
        return []


class Raises:
    @zoo.hookimpl
    def zoo_heads(self):
        raise RuntimeError("no heads today")


class Taken:
    @zoo.hookimpl
    def zoo_heads(self):
        return [zoo.HeadSpec("linear", print)]


class WrongKind:
    @zoo.hookimpl
    def zoo_heads(self):
        return ["mine"]


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Misspelt, "zoo_hedas"),
        (Raises, "no heads today"),
        (Taken, "already has the name"),
        (WrongKind, "not a HeadSpec"),
    ],
)
def test_a_faulty_plugin_is_named_and_the_rest_work(plugin, message):
    registry = Registry()
    registry.register(plugin(), "zoo-faulty")
    (problem,) = registry.packages["zoo-faulty"].problems
    assert message in problem
    assert registry.find("heads", "linear").package == "zoograft"
    assert not registry.packages["zoograft"].problems


def test_a_plugin_that_fails_to_import_is_named(tmp_path, monkeypatch):
    (tmp_path / "zoo_broken-1.0.dist-info").mkdir()
    (tmp_path / "zoo_broken-1.0.dist-info/METADATA").write_text("Name: zoo-broken\nVersion: 1.0\n")
    (tmp_path / "zoo_broken-1.0.dist-info/entry_points.txt").write_text("[zoo]\nbroken = no_such_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry = Registry()
    assert "no_such_module" in registry.packages["zoo-broken"].problems[0]
    assert registry.entries("backbones")


def test_the_example_package_trains_and_its_model_outlives_it(tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, EXAMPLE], check=True)
    command = [sys.executable, "-c", "from zoo_cli.main import main; main()", "train", "--recipe", "stripes"]
    environment = {**os.environ, "PYTHONPATH": str(site)}
    output = subprocess.run(
        [*command, "-o", tmp_path / "model", "--json"], env=environment, stdout=subprocess.PIPE, check=True
    )
    assert json.loads(output.stdout)["accuracy"] == 1

    # This process never had the package.
    stripes = np.broadcast_to((128 + 20 * np.sin(np.arange(24)))[:, None, None], (24, 24, 3)).astype(np.uint8)
    answers = zoo.Predictor(tmp_path / "model").predict([stripes, stripes.transpose(1, 0, 2)])
    assert [answer.label for answer in answers] == ["across", "down"]
    with pytest.raises(zoo.ZooError, match="zoo-example"):
        zoo.load(tmp_path / "model")
