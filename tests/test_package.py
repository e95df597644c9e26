"""The built wheel holds all that a run needs."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_whole_and_trains_outside_the_checkout(tmp_path, colours):
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    for package in (ROOT / "zoo", ROOT / "plugins/zoo_plugins", ROOT / "cli/zoo_cli"):
        files = {file for file in package.rglob("*.*") if file.suffix != ".pyc"}
        assert {file.relative_to(package.parent).as_posix() for file in files} <= names
    assert "zoo/py.typed" in names
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {
        "zoo",
        "zoo_plugins",
        "zoo_cli",
    }

    # Without `site`, Python does not read the file that points to the checkout.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "zoo_cli", "train", colours, "--backbone", "identity", "--json"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, stdout=subprocess.PIPE, check=True
    )
    assert json.loads(done.stdout)["accuracy"] == 1
