"""The manual's examples run, in order, in a folder that has `photos/` and `new.jpg`."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

import zoo
from zoo.training.recipe import Recipe, Training
from zoo_cli.main import zoo as command
from zoo_cli.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("training", "recipes", "answers", "deployment", "plugins")),
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch, paint, tiny):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("zoo.training.assembly.DEFAULT_BACKBONE", tiny)
    paint(tmp_path / "photos", 4)
    Image.new("RGB", (40, 30), (200, 60, 60)).save("new.jpg")
    zoo.train("photos/", "model")
    blocks = re.findall(r"```(sh|python|toml)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    names = {}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
            for name in re.findall(r"def (test_\w+)", text):
                names[name]()
        elif language == "toml" and "[project" not in text:
            Path("example.toml").write_text(text)
            zoo.train(recipe="example.toml", size=32)
        for line in text.splitlines() if language == "sh" else ():
            words, _, target = line.partition(" > ")
            program, *arguments = shlex.split(words, comments=True)
            if program == "zoo":
                smaller = ["--size", "32"] if "resnet18" in arguments and arguments[0] == "train" else []
                result = CliRunner().invoke(command, arguments + smaller, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                if target:
                    Path(target).write_text(result.stdout)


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
