"""Built-in recipes: the TOML files beside this one."""

import tomllib
from pathlib import Path

from zoo.hookspecs import hookimpl
from zoo.protocols import RecipeSpec


@hookimpl
def zoo_recipes() -> list[RecipeSpec]:
    paths = sorted(Path(__file__).parent.glob("*.toml"), key=lambda path: path.stem)
    return [
        RecipeSpec(path.stem, path, tomllib.loads(path.read_text("utf-8"))["description"]) for path in paths
    ]
