"""The ladder, on backbones that are small enough to need no download."""

import json
import tomllib
from collections import OrderedDict
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import zoo
from zoo.fit.steps.loop import Loop
from zoo.recipe.budget import seconds_in
from zoo.registry import registry
from zoo.search import choice, planner
from zoo.search.clock import Clock
from zoo.search.pace import Pace
from zoo_cli.main import zoo as command


class Rivals:
    """`blind` sees only a picture's mean colour. `learner` does too, until its convolution is trained."""

    @zoo.hookimpl
    def zoo_backbones(self):
        return [
            zoo.BackboneSpec("blind", self.blind, 16, "cc0"),
            zoo.BackboneSpec("learner", self.learner, 16, "cc-by-nc"),
            zoo.BackboneSpec("unreachable", self.unreachable, 16, "cc0"),
        ]

    @staticmethod
    def backbone(layers, request):
        layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten()}
        shape = request.input_shape or (3, 16, 16)
        return zoo.Backbone(
            module=nn.Sequential(OrderedDict(layers)), input_shape=shape, mean=(0.5,) * 3, fine_tune_rate=0.05
        )

    def blind(self, _options, request):
        convolution = nn.Conv2d(3, 3, 1, bias=False)
        convolution.weight.data = torch.eye(3).view(3, 3, 1, 1)
        return self.backbone({"coarse": nn.AdaptiveAvgPool2d(2), "conv": convolution}, request)

    def learner(self, _options, request):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            layers = {
                "shrink": nn.AdaptiveAvgPool2d(16),
                "conv": nn.Conv2d(3, 8, 3),
                "norm": nn.BatchNorm2d(8),
            }
            return self.backbone(layers | {"act": nn.ReLU(), "mix": nn.Conv2d(8, 8, 1)}, request)

    @staticmethod
    def unreachable(_options, _request):
        raise zoo.ZooError("Could not download weights.")


@pytest.fixture(scope="module")
def rivals():
    registry().register(Rivals(), "zoo-rivals")


@pytest.fixture(autouse=True)
def ladder(rivals, monkeypatch):
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", "blind")
    monkeypatch.setattr("zoo.search.ladder._SMALL_NETWORK", "learner")
    monkeypatch.setattr("zoo.search.ladder._SMALLEST_NETWORK", "learner")
    monkeypatch.setattr("zoo.search.ladder._DETAILED_TUNED", (32, 32))  # the pictures have 16 px
    monkeypatch.setattr("zoo.search.ladder._EARLY_LAYERS", "conv")
    monkeypatch.setattr("zoo.search.ladder._STUDENT_SIDES", (20,))
    offer(monkeypatch)


def offer(monkeypatch, **rungs):
    """Only these backbones take part in a search with a budget."""
    entries = registry()._entries["backbones"]
    for name, entry in entries.items():
        if isinstance(entry.spec, zoo.BackboneSpec):
            monkeypatch.setitem(
                entries, name, replace(entry, spec=replace(entry.spec, rungs=rungs.get(name, ())))
            )


def draw(folder, count=60, seed=0, *, arbitrary=False):
    """Stripes across or down, in noise."""
    random = np.random.default_rng(seed)
    for number in range(2 * count):
        wave = 60 * np.sin(np.arange(16) * np.pi / 2 + random.uniform(0, 7))
        pixels = (
            128 + random.normal(0, 30, (16, 16, 3)) + (wave[:, None, None] if number % 2 else wave[:, None])
        )
        label = ("down", "across")[number // count if arbitrary else number % 2]
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / label / f"{seed}-{number}.png")
    return folder


@pytest.fixture
def stripes(tmp_path):
    return draw(tmp_path / "stripes")


def train(data, output, **settings):
    return zoo.train(data, output, find_related=False, **settings)


def tried(model):
    return [
        (each["backbone"], each["method"].split(",")[0], each["chosen"])
        for each in model.metrics["candidates"]
    ]


def weights(model):
    return load_file(model.folder / "weights.safetensors")


def test_a_clear_winner_learns_from_everything_and_its_recipe_repeats_it_alone(stripes, tmp_path):
    model = train(stripes, tmp_path / "model")
    assert tried(model) == [("blind", "frozen", False), ("learner", "fine-tuned", True)]
    frozen, tuned = model.metrics["candidates"]
    assert frozen["count"] == tuned["count"] == model.metrics["count"] == 24
    assert frozen["score"]["value"] < 0.8 < tuned["score"]["value"]
    assert min(tuned[key] for key in ("seconds", "megabytes", "milliseconds")) > 0
    assert (model.metrics["training_samples"], model.measured_on) == (120, "holdout")
    assert zoo.evaluate(model, draw(tmp_path / "fresh", 20, 1)).accuracy > 0.95
    assert 'id="candidates"' in model.report.read_text()

    again = zoo.train(output=tmp_path / "again", recipe=model.folder)
    assert tried(again) == [("learner", "fine-tuned", True)]
    torch.testing.assert_close(weights(again), weights(model), rtol=0, atol=0)


def test_the_same_command_and_the_saved_recipe_both_reuse_the_model(
    stripes, tmp_path, monkeypatch, cache_folder
):
    model = train(stripes, tmp_path / "model")
    assert not list(cache_folder.glob("checkpoints/*"))
    monkeypatch.delattr("zoo.search.search.Search.run")
    assert train(stripes, model.folder).metrics == model.metrics
    assert zoo.train(output=model.folder, recipe=model.folder).metrics == model.metrics
    with pytest.raises(zoo.ZooError, match="--force"):
        train(stripes, model.folder, budget="1h")


def test_a_backbone_or_a_licence_undoes_what_the_search_chose(stripes, tmp_path):
    folder = train(stripes, tmp_path / "model").folder
    other = zoo.train(output=tmp_path / "other", recipe=folder, backbone="blind")
    assert (tried(other), other.metrics["size"]) == ([("blind", "frozen", True)], 16)
    free = zoo.train(output=tmp_path / "free", recipe=folder, licences="cc0")
    assert [name for name, *_ in tried(free)] == ["blind", "blind"]


def test_easy_data_stops_at_the_first_rung(paint, tmp_path):
    model = train(paint(tmp_path / "easy", 40), tmp_path / "model")
    assert (tried(model), model.measured_on) == ([("blind", "frozen", True)], "cross-validation")


@pytest.mark.parametrize(
    "named",
    [
        {"backbone": "blind"},
        {"head": "linear"},
        {"epochs": 1},
        {"freeze": "none"},
        {"l2": 1.0},
        {"refit_epochs": 0},
    ],
    ids=str,
)
def test_naming_what_to_train_means_no_search(stripes, tmp_path, named):
    model = train(stripes, tmp_path / "model", budget="1h", **named)
    assert [backbone for backbone, *_ in tried(model)] == ["blind"]
    assert any("`budget` has no effect" in text for text in model.metrics["notices"])
    with pytest.raises(zoo.UsageError, match="rules it out"):
        train(stripes, tmp_path / "other", candidates=["learner"], **named)


def test_arbitrary_labels_stay_at_chance(tmp_path):
    models = [
        train(draw(tmp_path / f"{n}", seed=n, arbitrary=True), tmp_path / f"model{n}") for n in range(3)
    ]
    assert all(len(tried(model)) == 3 for model in models)
    assert np.mean([model.accuracy for model in models]) == pytest.approx(0.5, abs=0.08)


def test_the_test_split_chooses_nothing(tmp_path):
    """Its labels are swapped, so the better a candidate, the worse it scores there."""
    draw(tmp_path / "data/train")
    for split, seed in (("valid", 1), ("test", 2)):
        folder = draw(tmp_path / "data" / split, 10, seed)
        for old, new in (("down", "was"), ("across", "down"), ("was", "across")):
            (folder / old).rename(folder / new)
    model = train(tmp_path / "data", tmp_path / "model")
    assert (tried(model)[1], model.measured_on) == (("learner", "fine-tuned", True), "test")
    assert model.accuracy < 0.1


def test_a_tiny_class_is_not_left_to_a_fifth_of_the_samples(stripes, tmp_path):
    draw(stripes, 60, 1)
    for file in sorted((stripes / "down").iterdir())[3:]:
        file.unlink()
    assert {method for _, method, _ in tried(train(stripes, tmp_path / "model"))} == {"frozen"}


def test_listed_candidates_and_licences(stripes, tmp_path):
    listed = ["blind", "unreachable", {"backbone": "learner", "freeze": "none", "epochs": 4, "size": 32}]
    model = train(stripes, tmp_path / "listed", candidates=listed)
    assert [(each["size"], each["method"]) for each in model.metrics["candidates"]] == [
        (16, "frozen"),
        (32, "fine-tuned, 4 epochs"),
    ]
    assert "The candidate unreachable was left out. Could not download weights." in model.metrics["notices"]
    assert (
        not {"candidates", "licences", "budget"}
        & tomllib.loads((model.folder / "recipe.toml").read_text()).keys()
    )
    assert {name for name, *_ in tried(train(stripes, tmp_path / "free", licences="CC0"))} == {"blind"}
    with pytest.raises(zoo.UsageError, match=r"No candidate has the licence mit\. Theirs are: cc-by-nc; cc0"):
        train(stripes, tmp_path / "none", licences="mit")
    with pytest.raises(zoo.UsageError, match="no backbone called 'lerner'"):
        train(stripes, tmp_path / "misspelt", candidates=["blind", "lerner"])


def test_a_run_that_is_far_behind_is_stopped(paint, tmp_path, monkeypatch):
    """The second candidate's trained layers are given a rate that teaches them nothing."""
    monkeypatch.setattr("zoo.fit.assembly.defaults._trained_rate", lambda *_: 1e-9)
    listed = [{"backbone": "learner", "depths": 2}, {"backbone": "blind", "freeze": "none", "epochs": 10}]
    _, second = train(draw(tmp_path / "stripes"), tmp_path / "model", candidates=listed).metrics["candidates"]
    assert (second["stopped"], second["score"]) == ("far behind after 4 of 10 epochs", None)


@pytest.fixture
def timed(monkeypatch):
    """A clock that only training moves: a second for each epoch, which is what the pace foresees."""
    epochs, train_epoch = [], Loop._train_epoch

    def counted(self, train, number, *rest):
        epochs.append(number)
        return train_epoch(self, train, number, *rest)

    def pace(candidate, _data, _device):
        return Pace(0, 0.05 if candidate.backbone == "blind" else 0, 1 / 100, 0)

    def start(self, budget):
        epochs.clear()
        self.has_budget, self.seconds, self.total = True, seconds_in(budget), seconds_in(budget)

    epoch = Loop._epoch
    monkeypatch.setattr(Loop, "_epoch", lambda self, number, _seconds, *rest: epoch(self, number, 1, *rest))
    monkeypatch.setattr(Loop, "_train_epoch", counted)
    monkeypatch.setattr(planner, "measure_pace", pace)
    monkeypatch.setattr(Clock, "__init__", start)
    monkeypatch.setattr(Clock, "left", lambda self: self.seconds - len(epochs))
    return epochs


@pytest.mark.parametrize("seconds", [30, 60, 130])
def test_a_budget_is_kept_and_used(stripes, tmp_path, timed, seconds):
    model = train(stripes, tmp_path / "model", budget=f"{seconds}s")
    assert seconds / 3 < len(timed) < seconds
    assert tried(model)[-1] == ("learner", "fine-tuned", True)


@pytest.mark.parametrize(("seconds", "is_augmented"), [(60, True), (16, False)])
def test_short_of_time_frozen_layers_are_computed_once(
    stripes, tmp_path, timed, monkeypatch, seconds, is_augmented
):
    monkeypatch.setattr(planner, "measure_pace", lambda *_: Pace(0, 0, 1 / 100, 0, frozen=0.007))
    listed = [{"backbone": "learner", "freeze": "conv", "epochs": 10}]
    model = train(stripes, tmp_path / "model", candidates=listed, budget=f"{seconds}s")
    training = tomllib.loads((model.folder / "recipe.toml").read_text())["training"]
    assert (training["epochs"], any(training["augment"].values())) == (10, is_augmented)


def test_under_a_limit_the_later_layers_are_tried_before_all(tmp_path):
    data = draw(tmp_path / "data", arbitrary=True)
    methods = [own["method"] for own in train(data, tmp_path / "model", max_mb=1).metrics["candidates"]]
    assert [method.partition(",")[0] for method in methods[:3]] == [
        "frozen",
        "fine-tuned after conv",
        "fine-tuned",
    ]
    assert not any("teacher" in method for method in methods)


def test_a_short_budget_starts_lower(stripes, tmp_path, timed):
    assert tried(train(stripes, tmp_path / "model", budget="6s"))[0][0] == "learner"
    assert "too short" in train(stripes, tmp_path / "other", budget="1s").metrics["notices"][0]


def test_a_plugins_rungs_take_part_only_with_a_budget(tmp_path, monkeypatch, timed):
    offer(monkeypatch, learner=[zoo.Rung(size=24, depths=2)])
    data = draw(tmp_path / "data", arbitrary=True)
    assert 24 in [each["size"] for each in train(data, tmp_path / "a", budget="1m").metrics["candidates"]]
    monkeypatch.setattr(
        Clock, "__init__", lambda self, _: vars(self).update(has_budget=False, seconds=np.inf)
    )
    assert 24 not in [each["size"] for each in train(data, tmp_path / "b").metrics["candidates"]]


def test_the_same_command_resumes_and_loses_no_finished_candidate(stripes, tmp_path, timed, monkeypatch):
    # Otherwise the time that resuming saves would go to a longer last training.
    monkeypatch.setattr(planner, "_TUNING", replace(planner._TUNING, most_refit=1))
    whole, counted = train(stripes, tmp_path / "whole", budget="100s"), Loop._train_epoch
    first = timed.index(1, 1)

    def interrupted(*given):
        if len(timed) == first:
            raise KeyboardInterrupt
        return counted(*given)

    epochs = list(timed)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_train_epoch", interrupted)
        train(stripes, tmp_path / "model", budget="100s")
    resumed = train(stripes, tmp_path / "model", budget="100s")
    assert timed == epochs[first:]
    torch.testing.assert_close(weights(resumed), weights(whole), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("15m", 900), ("1.5 hours", 5400), ("1h 30MIN", 5400)]
)
def test_budgets_as_people_type_them(text, seconds):
    assert seconds_in(zoo.Recipe(budget=text).budget) == seconds


@pytest.mark.parametrize("text", ["10", "0s", "-5m", "soon", "5ms"])
def test_a_budget_needs_a_length_and_a_unit(stripes, text):
    result = CliRunner().invoke(command, ["train", str(stripes), "--budget", text])
    assert (result.exit_code, "as in 90s, 15m or 2h" in result.output) == (2, True)


def test_the_console_shows_each_candidate_and_the_licence(stripes, tmp_path):
    arguments = ["train", str(stripes), "-o", str(tmp_path / "model"), "--set", "find_related=false"]
    lines = CliRunner().invoke(command, arguments).stdout.splitlines()
    assert lines[0].split() == ["candidate", "method", "size", "accuracy", "seconds", "MB", "ms"]
    assert [line.split()[:2] for line in lines[1:3]] == [["blind", "frozen"], ["*", "learner"]]
    keys = json.loads(CliRunner().invoke(command, [*arguments, "--json"]).stdout)["candidates"][0].keys()
    assert keys >= {"backbone", "size", "method", "score", "seconds", "megabytes", "milliseconds", "chosen"}


def test_a_limit_takes_a_smaller_stand_in_for_the_network_to_fine_tune(stripes, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.search.ladder._SMALL_NETWORK", "vgg16")
    model = train(stripes, tmp_path / "model", max_mb=1)
    assert tried(model) == [("blind", "frozen", False), ("learner", "fine-tuned", True)]


def test_a_fine_tuned_model_of_numbers_that_is_not_clearly_ahead_is_tried_on_another_fifth(
    stripes, tmp_path, monkeypatch
):
    rows = [f"{file.relative_to(stripes)},{int(file.parent.name == 'down')}" for file in stripes.glob("*/*")]
    (stripes / "list.csv").write_text("\n".join(["path,angle", *sorted(rows)]))

    def wins_clearly(one, other, *_, errors=1):
        return (len(one) > 30 or not errors) and choice.loss_ratio(one, other) < 0.8

    monkeypatch.setattr(choice, "wins_clearly", wins_clearly)
    model = train(stripes / "list.csv", tmp_path / "model", task="regression")
    assert tried(model)[:2] == [("blind", "frozen", False), ("learner", "fine-tuned", True)]
    assert (model.metrics["candidates"][0]["count"], model.metrics["training_samples"]) == (48, 120)
