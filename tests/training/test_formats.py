"""Folders of every stored format open. Each was written once, from generated pictures, and is never written again."""

import json
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import zoo
from zoo.fit.assembly import defaults
from zoo.model_folder.contents import FORMAT
from zoo.recipe.files import resolve_recipe

FIXTURES = Path(__file__).parents[1] / "fixtures"
RED = Image.new("RGB", (40, 30), (200, 60, 60))


def saved(model):
    return tomllib.loads((model.folder / "recipe.toml").read_text())


def change_defaults(monkeypatch):
    """What a later version might do."""
    later = {"optimizer": "sgd", "schedule": "cosine", "batch_size": 10, "epochs": 3, "holdout": 0.3}
    monkeypatch.setattr(
        defaults, "_DEFAULTS", replace(defaults._DEFAULTS, scratch_epochs=(2, 2), adamw_decay=1, **later)
    )
    tuning = {
        "epochs": 2,
        "refit_share": 2,
        "smoothing_each": 0.03,
        "frozen_norms_under": 0,
        "validation": 0.4,
    }
    monkeypatch.setattr(defaults, "_FINE_TUNING", replace(defaults._FINE_TUNING, **tuning))
    monkeypatch.setitem(defaults._OPTIMIZERS, "adamw", (0.5, 1e-8))
    monkeypatch.setattr("zoo.tasks.classification.task.Classification.default_head", "cosine")
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", "identity")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_folder_opens_predicts_exports_and_repeats(version, colours, tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "stored")
    expected = json.loads((FIXTURES / f"format-{version}.json").read_text())
    for model in (folder, zoo.export(folder, fixed_size=True)):
        (answer,) = zoo.Predictor(model).predict(RED)
        assert answer.probabilities.tolist() == pytest.approx(expected["probabilities"], abs=1e-4)
    logits = zoo.load(folder)(torch.linspace(-1, 1, 3 * 12 * 12).view(1, 3, 12, 12))
    assert logits[0].tolist() == pytest.approx(expected["logits"], abs=1e-4)
    assert zoo.Model(folder).classes == ["blue", "green", "red"]
    assert zoo.export(folder, int8=True, data=colours, max_loss=0.2).as_dict()["agreement"] == 1

    change_defaults(monkeypatch)
    again = saved(zoo.train(colours, tmp_path / "again", recipe=folder))
    repeated = {
        key: again["training"][key] for key in ("optimizer", "learning_rate", "schedule", "batch_size", "l2")
    }
    assert list(repeated.values()) == ["adamw", 2e-3, "one_cycle", 16, 0.05]
    assert (again["size"], again["head"]["width"], again["holdout"]) == ([12, 12], 6, 0.15)


def test_a_default_format_1_run_means_what_it_meant(tmp_path, monkeypatch):
    """The folder is too large to keep, so these are the texts of one."""
    folder = shutil.copytree(FIXTURES / "format-1-default", tmp_path / "old")
    change_defaults(monkeypatch)
    recipe = resolve_recipe(folder, {})
    assert recipe.backbone == zoo.Choice(name="dinov2-small", pooling="class+mean")
    assert (recipe.head.name, recipe.size, recipe.task, recipe.page) == (
        "linear",
        (168, 168),
        "classification",
        1,
    )
    assert not recipe.training.asks_for_steps


@pytest.mark.parametrize(("backbone", "rate"), [("dinov2-small", 5e-6), ("resnet18", 3e-4), ("keras", 1e-4)])
def test_a_format_1_fine_tuning_keeps_its_settings(tmp_path, backbone, rate):
    folder = shutil.copytree(FIXTURES / "format-1-default", tmp_path / "old")
    (folder / "recipe.toml").write_text('freeze = "none"\n[training]\nbatch_size = 8')
    manifest = json.loads((folder / "zoo.json").read_text())
    manifest["network"]["backbone"] = {"name": backbone}
    (folder / "zoo.json").write_text(json.dumps(manifest))
    training = resolve_recipe(folder, {}).training
    assert training.learning_rate.trained == pytest.approx(rate)
    assert {"keep", "refit_epochs", "label_smoothing", "batch_norm", "zero_head"} <= training.model_fields_set
    assert not (training.augment or training.refit_epochs or training.label_smoothing or training.zero_head)


def test_what_format_1_took_for_granted(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1-default", tmp_path / "old")
    (folder / "recipe.toml").write_text(
        'size = 64\n[backbone]\nname = "resnet34"\n[training]\nbatch_size = 8'
    )
    manifest = json.loads((folder / "zoo.json").read_text())
    manifest["network"]["backbone"] = {"name": "resnet34.a1_in1k"}
    (folder / "zoo.json").write_text(json.dumps(manifest))
    recipe = resolve_recipe(folder, {})
    assert (recipe.training.asks_for_steps, recipe.backbone.name) == (True, "resnet34.a1_in1k")
    geometry = zoo.Predictor(FIXTURES / "format-1").metadata.input.geometry
    assert np.asarray(geometry.read(np.full((4, 4), 2570, np.uint16)))[0, 0, 0] == 10


@pytest.mark.parametrize(
    "settings",
    [{}, {"freeze": "none"}, {"freeze": "act1", "head": "mlp"}, {"epoch_rates": [0.01, 0.001]}],
    ids=str,
)
def test_a_later_change_of_defaults_changes_no_repeated_run(colours, tiny, tmp_path, monkeypatch, settings):
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", tiny)
    first = zoo.train(colours, tmp_path / "first", **settings)
    change_defaults(monkeypatch)
    again = zoo.train(
        output=tmp_path / "again",
        recipe=shutil.copy(first.folder / "recipe.toml", tmp_path / "again.toml"),
        data=colours,
    )
    torch.testing.assert_close(
        *(load_file(m.folder / "weights.safetensors") for m in (first, again)), rtol=0, atol=0
    )
    assert saved(again) == saved(first)


def test_the_saved_recipe_has_the_settings_of_its_method_alone(trained, colours, tiny, tmp_path):
    assert saved(trained)["training"] == {"balanced": True, "precision": "auto"}
    training = saved(zoo.train(colours, tmp_path / "model", backbone=tiny, freeze="act1", head="mlp"))[
        "training"
    ]
    assert (training["optimizer"], training["epochs"], training["batch_size"]) == ("adamw", 20, 16)
    assert (training["learning_rate"], training["augment"]["flip"]) == ({"new": 2e-3, "trained": 3e-6}, False)


def test_an_option_reopens_what_a_run_chose_and_not_what_its_user_did(colours, tiny, tmp_path):
    folder = zoo.train(colours, tmp_path / "model", backbone=tiny, freeze="none", epochs=1).folder
    recipe = folder / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("batch_size = 16", "batch_size = 5"))
    training = saved(zoo.train(output=tmp_path / "other", recipe=folder, optimizer="sgd"))["training"]
    assert [training[key] for key in ("learning_rate", "l2", "epochs", "batch_size")] == pytest.approx(
        [3e-5, 0, 1, 5]
    )
