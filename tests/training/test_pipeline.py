"""The steps are functions of values, and the seams hold."""

import copy
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import zoo
from zoo.fit.assembly.candidate import assemble
from zoo.fit.device import choose_device
from zoo.fit.extractors import Body, TorchExtractor, extractor_for
from zoo.fit.fitting import fit
from zoo.preparation.prepare import prepare
from zoo.recipe.files import resolve_recipe

PACKAGE = Path(zoo.__file__).parent


@pytest.mark.parametrize(
    "settings", [{}, {"freeze": "none", "epochs": 2, "keep": "last"}], ids=["solve", "steps"]
)
def test_fitting_changes_neither_the_candidate_nor_an_earlier_result(colours, tiny, settings):
    recipe = resolve_recipe(
        None, {"data": colours, "backbone": tiny, "preprocess": "standardise", **settings}
    )
    data, device = prepare(recipe), choose_device("cpu")
    candidate = assemble(recipe, data)
    parts = nn.ModuleList([candidate.preprocessing, candidate.network])
    before = copy.deepcopy(parts.state_dict())
    first, second = (fit(candidate, data, device) for _ in range(2))
    torch.testing.assert_close(parts.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(first.evidence.held_out.outputs, second.evidence.held_out.outputs)
    assert not torch.equal(first.network.fc.weight, candidate.network.fc.weight)
    assert first.network.fc.weight is not second.network.fc.weight


def test_two_candidates_are_scored_on_the_same_samples(colours, tiny):
    recipes = [
        resolve_recipe(None, {"data": colours, "backbone": name, "size": 8}) for name in (tiny, "identity")
    ]
    data = prepare(recipes[0])
    one, other = (
        fit(assemble(recipe, data), data, choose_device("cpu")).evidence.held_out for recipe in recipes
    )
    assert one.samples == other.samples
    assert len(one.samples) == 36


def test_extractors_share_no_features(colours, tiny):
    recipe = resolve_recipe(None, {"data": colours, "backbone": tiny})
    candidate = assemble(recipe, prepare(recipe))
    body = Body(candidate.preprocessing, candidate.network.split(), candidate.splits.train)
    extractors = [
        extractor_for(body, choose_device("cpu", precision)) for precision in ("float32", "bfloat16")
    ]
    extractors.append(TorchExtractor(body, 2, choose_device("cpu", "float32")))
    assert len({extractor.key for extractor in extractors}) == 3
    for extractor in extractors:
        torch.testing.assert_close(
            next(extractor.extract([body.example])), body(body.example)[0], atol=0.02, rtol=0
        )


def test_the_common_settings_are_named_arguments():
    assert inspect.signature(zoo.train).parameters.keys() >= {"backbone", "size", "freeze", "epochs", "seed"}


def test_only_the_tasks_own_packages_compute_with_classes():
    words = re.compile(r"softmax|cross_entropy|logits|confusion|probabilities")
    core = (file for file in PACKAGE.rglob("*") if file.suffix in (".py", ".html"))
    using = {file.relative_to(PACKAGE).parts[:2] for file in core if words.search(file.read_text("utf-8"))}
    # The graph finds a network's own softmax, and heads, which `testing` checks, are documented to give logits.
    using.remove(("exporting", "convert.py"))  # the softmax of attention
    # Reviewing reads the public `probabilities` of an answer, and no more.
    for file in (PACKAGE / "reviewing").glob("*.py"):
        if set(words.findall(file.read_text("utf-8"))) == {"probabilities"}:
            using.remove(("reviewing", file.name))
    assert {
        parts for parts in using if parts[0] not in ("graph", "testing.py", "protocols.py", "hookspecs.py")
    } == {("tasks", "classification"), ("tasks", "multilabel"), ("tasks", "unknown")}


def test_running_a_file_and_reading_data_need_no_torch():
    packages = ("data", "inputs", "preparation", "runtime", "recipe", "report", "model_folder", "figures")
    files = [file for package in packages for file in (PACKAGE / package).rglob("*.py")]
    files += [PACKAGE / f"api/{verb}.py" for verb in ("predict", "evaluate", "explain", "export", "model")]
    names = ", ".join(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts) for file in files)
    subprocess.run(
        [sys.executable, "-c", f"import sys, {names}; assert 'torch' not in sys.modules"], check=True
    )
