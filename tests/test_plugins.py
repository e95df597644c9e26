import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.registry import Registry

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "plugins/example"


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


PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
ZOO = [sys.executable, "-m", "zoo_cli"]
CHECKS = """
from zoo import testing
testing.check_backbone("stripe-net", width=4)
testing.check_head("focal")
testing.check_preprocessor("levels")
testing.check_dataset("stripes", count=10)
testing.check_recipe("stripes")
"""


@pytest.fixture
def run(tmp_path):
    """Runs a command that also sees the packages which pip has put under `--prefix tmp_path`."""
    site = sysconfig.get_path("purelib", vars={"base": tmp_path})

    def run(*command):
        environment = {**os.environ, "PYTHONPATH": site}
        return subprocess.run(
            command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, check=True
        ).stdout

    return run


def test_the_manuals_first_plugin(run, tmp_path, colours):
    page = (ROOT / "docs/plugins.md").read_text("utf-8")
    (tmp_path / "mine").mkdir()
    for language, name in (("toml", "pyproject.toml"), ("python", "zoo_mine.py")):
        text = re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]
        (tmp_path / "mine" / name).write_text(text)
    assert len(text.splitlines()) < 20
    run(*PIP, "install", "--no-build-isolation", "--prefix", tmp_path, "./mine")
    found = run(
        *ZOO, "train", colours, "--backbone", "identity", "--size", "2", "--head", "tanh:width=5", "--json"
    )
    assert json.loads(found)["trainable_parameters"] == 13 * 5 + 6 * 3


def test_the_example_package_trains_and_its_model_outlives_it(run, tmp_path):
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--prefix", tmp_path, EXAMPLE)
    assert json.loads(run(*ZOO, "train", "--recipe", "stripes", "-o", "model", "--json"))["accuracy"] == 1
    run(sys.executable, "-c", CHECKS)
    # pip leaves alone what lies outside its own environment, so it is told that this is the one.
    as_prefix = (
        f"import runpy, sys; sys.prefix = {str(tmp_path)!r}; runpy.run_module('pip', run_name='__main__')"
    )
    run(sys.executable, "-c", as_prefix, "uninstall", "--yes", "zoo-example")
    assert b"zoo-example" not in run(*ZOO, "plugins")

    stripes = np.broadcast_to((128 + 20 * np.sin(np.arange(24)))[:, None, None], (24, 24, 3)).astype(np.uint8)
    answers = zoo.Predictor(tmp_path / "model").predict([stripes, stripes.transpose(1, 0, 2)])
    assert [answer.label for answer in answers] == ["across", "down"]
    with pytest.raises(zoo.ZooError, match="zoo-example"):
        zoo.load(tmp_path / "model")
