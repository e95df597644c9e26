import pytest

import zoo
from zoo.api.preview import preview
from zoo.recipe.files import resolve_recipe
from zoo.registry import registry

BUILT_IN = [entry.spec.name for entry in registry().entries("recipes") if entry.package == "zoograft"]


def test_settings_win_over_the_file_which_wins_over_defaults(tmp_path):
    (tmp_path / "r.toml").write_text('seed = 4\nhead = "mlp"\n[training]\nepochs = 7\nl2 = 0.5\n')
    recipe = resolve_recipe(tmp_path / "r.toml", {"epochs": 2, "head.width": 9, "layer_rates.a.b": 0.1})
    assert (recipe.seed, recipe.training.epochs, recipe.training.l2, recipe.training.momentum) == (
        4,
        2,
        0.5,
        0.9,
    )
    assert (recipe.head.name, recipe.head.options, recipe.training.layer_rates) == (
        "mlp",
        {"width": 9},
        {"a.b": 0.1},
    )


def test_a_file_from_notepad_reads_the_same(tmp_path):
    (tmp_path / "r.toml").write_bytes(b'\xef\xbb\xbfsize = "320 x 240"\r\n')
    assert resolve_recipe(tmp_path / "r.toml", {}).size == (320, 240)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bakbone = 'x'", "'bakbone'. Did you mean 'backbone'"),
        ("[training]\nlearning_rat = 1", "training: unknown key 'learning_rat'"),
        ("[training]\ndropout = 1.5", "training.dropout"),
        ("[training]\nlearning_rate = nan", "training.learning_rate"),
        ("[[edits]]\nop = 'n_out_replace'\nname = 'a'\nn = 0", r"edits.0.n_out_replace.n"),
        ("size = 0", "size"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(zoo.UsageError, match=message):
        resolve_recipe(tmp_path / "r.toml", {})


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("flowers102-resnet18", 52_326),
        ("two-animals", 1_026),
        ("flower-photos-new-head", 20_485),
        ("flower-photos-new-layers", 107_223_557),
        ("cats-dogs-vgg16", 8_194),
    ],
)
def test_the_tutorials_trainable_parameters(name, parameters):
    assert preview(None, name).summary().trainable_parameters == parameters


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_recipe_runs(name, tmp_path, paint, narrow_vgg16):
    recipe = resolve_recipe(name, {})
    settings = {"epochs": 1} if recipe.training.asks_for_steps else {}
    if name == "logistic-regression":
        settings["limit"] = 200
    else:
        settings |= {"data": paint(tmp_path / "data", 3), "dataset": "folder"}
        if recipe.backbone.name in ("resnet18", "vgg16"):
            # Random weights would not be frozen by default.
            frozen = () if recipe.edits else {"resnet18": "layer4", "vgg16": "fc2"}[recipe.backbone.name]
            settings |= {"backbone.weights": "none", "freeze": frozen}
        if "zca" in name:
            settings["size"] = 20
    model = zoo.train(output=tmp_path / "model", recipe=name, **settings)
    assert model.metrics["count"] > 0
    assert model.metrics["parity"] < 1e-3
