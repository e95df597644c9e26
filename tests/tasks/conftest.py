"""Pictures whose tags and numbers can be read off their colours, and lists of them."""

import json
import re
from html import unescape

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import zoo
from zoo_cli.main import zoo as command

TAGS = ("red", "green", "blue")


@pytest.fixture(scope="session")
def lamps(tmp_path_factory):
    """`train.csv` and `test.csv`. A tag is a channel that is lit, and `level` follows the red one."""
    folder, random = tmp_path_factory.mktemp("lamps"), np.random.default_rng(0)
    for split, count in (("train", 150), ("test", 100)):
        lines = ["path,labels,level,colour,age,total"]
        for number in range(count):
            lit, age = random.random(3) < 0.4, random.uniform(20, 80)
            colour = 60 + 110 * lit + random.uniform(-25, 25, 3)
            pixels = (colour + random.normal(0, 12, (6, 8, 3))).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).resize((40, 30)).save(folder / f"{split}-{number}.png")
            level = 1000 + colour[0] + random.normal(0, 4)
            tags = ";".join(tag for tag, on in zip(TAGS, lit, strict=True) if on)
            lines.append(
                f"{split}-{number}.png,{tags},{level:.2f},{TAGS[colour.argmax()]},{age:.1f},{level + 5 * age:.2f}"
            )
        (folder / f"{split}.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="session")
def train_once(tmp_path_factory):
    def train(data, **settings):
        root = tmp_path_factory.mktemp("once")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ZOO_CACHE", str(root / "cache"))
            return zoo.train(data, root / "model", **settings)

    return train


@pytest.fixture
def run():
    """Runs the command, and gives its output, or with `--json` each line's data."""

    def invoke(*arguments):
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return list(map(json.loads, result.stdout.splitlines())) if "--json" in arguments else result.stdout

    return invoke


@pytest.fixture
def snippet(monkeypatch):
    """Runs the lines on a model's page for a picture, and gives their names."""

    def execute(model, picture):
        text = unescape(
            re.search(r'<pre id="snippet">(.*?)</pre>', model.report.read_text("utf-8"), re.DOTALL)[1]
        )
        monkeypatch.chdir(model.folder)
        exec(text.replace('"picture.jpg"', repr(str(picture))), names := {})
        return names

    return execute
