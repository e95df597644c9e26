import hashlib
import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import zoo
from zoo_cli.main import zoo as command


@pytest.fixture(scope="session")
def once(tmp_path_factory, tiny, paint):
    """A folder with `photos`, `model`, and 18 unlabelled pictures in `new`, whose names give their colours."""
    root = tmp_path_factory.mktemp("loop")
    paint(root / "photos", 12)
    (root / "new").mkdir()
    for file in sorted(paint(root / "painted", 6, seed=1).glob("*/*")):
        file.rename(root / "new" / f"{file.parent.name}-{file.name}")
    shutil.rmtree(root / "painted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        zoo.train(root / "photos", root / "model", backbone=tiny, unknown_share=0)
    return root


@pytest.fixture
def home(once, tmp_path, monkeypatch):
    """The working folder is a copy of `once`."""
    monkeypatch.chdir(shutil.copytree(once, tmp_path / "home"))
    return Path.cwd()


@pytest.fixture
def run():
    def invoke(*arguments, status=0):
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def read():
    """The dataset that training would start from."""
    from zoo.preparation.prepare import prepare
    from zoo.recipe.files import resolve_recipe

    return lambda data, **settings: prepare(resolve_recipe(None, {"data": data, **settings})).dataset


@pytest.fixture
def corrections():
    """Writes a corrections file, from what it says of each picture by its path."""

    def write(name, decisions):
        entries = [
            {
                "path": str(Path(path).absolute()),
                "sha256": hashlib.sha256(Path(path).read_bytes()).hexdigest(),
                "bytes": Path(path).stat().st_size,
                **decision,
            }
            for path, decision in decisions.items()
        ]
        Path(name).write_text(json.dumps({"zoo_corrections": 1, "corrections": entries}))
        return name

    return write


@pytest.fixture
def contents():
    """Every file's bytes under some folders."""
    return lambda *folders: {
        file: file.read_bytes() for folder in folders for file in Path(folder).rglob("*") if file.is_file()
    }


@pytest.fixture(scope="session")
def models(once, tiny, tmp_path_factory):
    """Gives a model of each task, trained on the pictures of `once`."""
    root, made = tmp_path_factory.mktemp("tasks"), {}
    shutil.copytree(once / "photos", root / "photos")
    tags = {"red": "warm;bright", "green": "bright", "blue": ""}
    rows = [
        f"{file.relative_to(root)},{tags[colour]},{10 * len(colour) + number % 3 - 45.5},{colour}"
        for number, file in enumerate(sorted(root.glob("photos/*/*")))
        for colour in [file.parent.name]
    ]
    (root / "list.csv").write_text("\n".join(["path,tags,level,colour", *rows]))
    settings = {
        "multilabel": {"label": "tags", "task": "multilabel"},
        "regression": {"label": "level", "task": "regression"},
        "multitask": {"label": ["tags", "level", "colour"]},
        "anomaly": {"label": "colour", "task": "anomaly", "normal": "red", "size": 16},
    }

    def model(task):
        if task not in made:
            own = {"backbone": tiny} | ({} if task == "anomaly" else {"unknown_share": 0}) | settings[task]
            made[task] = zoo.train(root / "list.csv", root / task, **own)
            made[task].data = root / "list.csv"
        return made[task]

    return model
