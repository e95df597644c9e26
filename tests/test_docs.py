"""The manual's examples run, in order, in a folder that has `photos/` and `new.jpg`."""

import hashlib
import json
import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from reference import reference

import zoo
from zoo.api.preview import preview
from zoo.recipe.methods import Training
from zoo.recipe.settings import Recipe
from zoo_cli.main import zoo as command
from zoo_plugins.backbones.loading import weights

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("training", "search", "recipes", "answers", "deployment", "plugins")),
    *(f"docs/{name}.md" for name in ("multilabel", "regression", "anomaly", "outputs")),
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, workplace, tmp_path, monkeypatch, paint, tiny):
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", tiny)
    paint(tmp_path / "photos", 4)
    Image.new("RGB", (40, 30), (200, 60, 60)).save("new.jpg")
    zoo.train("photos/", "model")
    paint(tmp_path, 6, {"good": (90, 90, 90)})
    pictures = list(enumerate(sorted(Path("photos").glob("*/*"))))
    lists = {
        "tags.csv": [
            "path,labels",
            *(f"{path},{path.parent.name};{('blue', 'green')[n % 2]}" for n, path in pictures),
        ],
        "counts.csv": ["path,cells", *(f"{path},{n // 3}" for n, path in pictures)],
    }
    lists["parts.csv"] = [
        "path,tags,size,age",
        *(f"{row},{n / 4},{n % 5}" for n, row in enumerate(lists["tags.csv"][1:])),
    ]
    for name, lines in lists.items():
        Path(name).write_text("\n".join(lines))
    blocks = re.findall(r"```(sh|python|toml)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    names = {}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
            for name in re.findall(r"def (test_\w+)", text):
                names[name]()
        elif language == "toml" and "[project" not in text:
            Path("example.toml").write_text(text.replace("dinov2-small", tiny))
            zoo.train(recipe="example.toml", size=32)
        for line in text.splitlines() if language == "sh" else ():
            words, _, target = line.partition(" > ")
            program, *arguments = shlex.split(words, comments=True)
            if program == "zoo":
                is_large = arguments[0] == "train" and {"resnet18", "anomaly"} & {*arguments}
                smaller = ["--size", "32"] if is_large else []
                smaller += ["--epochs", "2"] if "--freeze" in line and "--epochs" not in line else []
                result = CliRunner().invoke(command, arguments + smaller, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                if target:
                    Path(target).write_text(result.stdout)


def test_the_guide_runs(workplace, monkeypatch, paint, tiny, capsys):
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", tiny)
    paint(Path("photos"), 6)
    paint(Path("test"), 4, seed=1)
    paint(Path(), 5, {"new": (60, 60, 200)}, seed=2)
    Image.new("RGB", (40, 30), (200, 60, 60)).save("new.jpg")
    content = Path("new/2-0.png").read_bytes()
    entry = {"path": "new/2-0.png", "sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
    Path("corrections.json").write_text(
        json.dumps({"zoo_corrections": 1, "corrections": [entry | {"label": "blue"}]})
    )
    for line in "".join(blocks_of("guide.md", "sh")).splitlines():
        result = CliRunner().invoke(command, shlex.split(line)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert zoo.Model("second").metrics["training_samples"] == 19
    (text,) = blocks_of("guide.md", "python")
    capsys.readouterr()
    exec(text, {})
    (expected,) = zoo.predict("second", "new.jpg")
    assert capsys.readouterr().out == f"{'unknown' if expected.unknown else 'red'}\n"


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty current folder, in which published weights are left random and so need no download."""
    monkeypatch.chdir(tmp_path)
    requested = weights.requested
    monkeypatch.setattr(
        weights, "requested", lambda options, *rest: options.weights and requested(options, *rest)
    )


def test_the_surgery_examples_run(workplace, paint, narrow_vgg16):
    import transformers

    paint(Path("flower_photos"), 1, {str(number): (50 * number,) * 3 for number in range(5)})
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.ViTForImageClassification(transformers.ViTConfig(**small)).save_pretrained(
        "google/vit-base-patch16-224"
    )
    names, trainable = {}, []
    for text in blocks_of("surgery.md", "python"):
        exec(text, names)
        trainable.append(names["network"].summary().trainable_parameters)
    assert trainable == [20_485, 45]
    assert zoo.Model("runs/flower_photos").metrics["trainable_parameters"] == 20_485
    (recipe,) = blocks_of("surgery.md", "toml")
    Path("surgery.toml").write_text(recipe)
    assert preview(None, "surgery.toml", classes=5).get_submodule("fc2").layer.out_features == 1024


def test_the_keras_example_runs(workplace, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    import keras

    keras.Sequential([keras.Input((2, 2, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]).save(
        "model.keras"
    )
    layers = [
        {"class_name": "Flatten", "config": {"name": "flatten", "batch_input_shape": [None, 2, 2, 3]}},
        *(
            {"class_name": "Dense", "config": {"name": name, "output_dim": 12}}
            for name in ("fc2", "predictions")
        ),
    ]
    Path("vgg16.json").write_text(json.dumps({"class_name": "Sequential", "config": layers}))
    with h5py.File("vgg16.h5", "w") as file:
        file.attrs["nb_layers"] = 3
        for index, arrays in enumerate([[], *[[np.eye(12), np.zeros(12)]] * 2]):
            file.create_group(f"layer_{index}").update(
                {f"param_{n}": array for n, array in enumerate(arrays)}
            )
            file[f"layer_{index}"].attrs["nb_params"] = len(arrays)
    (text,) = blocks_of("keras.md", "python")
    exec(text, names := {"zoo": zoo})
    assert names["network"].summary().trainable_parameters == 12 * 5 + 5


def test_the_backbone_examples_run(workplace):
    Path("checkpoints").mkdir()
    torch.save(state := zoo.backbone("resnet18").module.state_dict(), "checkpoints/best.pth")
    (text,) = blocks_of("backbones.md", "python")
    sized, local = (eval(line) for line in text.splitlines())
    assert sized.input_shape == (3, 240, 320)
    assert torch.equal(local.module.conv1.weight, state["conv1.weight"])


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text("utf-8") == reference(), "run `make docs/commands.md`"


def test_every_recipe_key_is_documented():
    text = (ROOT / "docs/recipes.md").read_text("utf-8")
    keys = {*Recipe.model_fields, *Training.model_fields} - {"training"}
    assert {key for key in keys if f"`{key}`" not in text} == set()


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)
            if anchor:
                assert f"#-{anchor}\n" in (page.parent / target).read_text("utf-8").lower().replace(" ", "-")
