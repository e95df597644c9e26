"""Recipes as TOML files, and the caller's settings laid over them."""

import os
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from zoo.data.remote.models import model_path
from zoo.errors import UsageError
from zoo.model_folder import migrations
from zoo.model_folder.contents import ModelFolder
from zoo.model_folder.portable import located, portable, refound
from zoo.options import Options
from zoo.recipe.methods import STEPS_ONLY, Training
from zoo.recipe.settings import ENTRANT_KEYS, SEARCH_KEYS, Recipe
from zoo.registry import registry

_DEEPEST = 32
_OF_THE_METHOD = {"training", "head", "holdout"}


def resolve_recipe(source: str | os.PathLike[str] | Recipe | None, settings: Mapping[str, Any]) -> Recipe:
    """Lay settings over a recipe. A setting's key may be dotted, and those of `training` need no prefix."""
    given = {_whole_key(key): value for key, value in settings.items() if value is not None}
    if isinstance(source, str | os.PathLike):
        source = _read(recipe_file(source), given={key.partition(".")[0] for key in given})
    return updated(source or Recipe(), given)


def updated(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """A copy of a recipe with other values, by dotted key."""
    data = recipe.model_dump(exclude_unset=True)
    for key, value in settings.items():
        _assign(data, key, value)
    return _parsed(data, "The settings")


def as_toml(recipe: Recipe, folder: Path) -> str:
    """The text of a file in `folder`, with every setting that applies to the recipe's method."""

    def written(text: str) -> str:
        path = Path(text).expanduser()
        return portable(path, folder) if path.exists() else text

    idle = {"training": set() if recipe.training.asks_for_steps else STEPS_ONLY}
    data = recipe.model_dump(mode="json", exclude=idle, exclude_none=True)
    data = {key: value for key, value in data.items() if value or key not in SEARCH_KEYS}
    if not recipe.teacher:
        data.pop("unlabelled", None)
    return tomli_w.dumps(_with_paths(data, written))


def recipe_file(source: str | os.PathLike[str]) -> Path:
    """The file of a recipe that is given by path, by model folder or by name."""
    path = model_path(source)
    for candidate in (path, ModelFolder(path).recipe):
        if candidate.is_file():
            return candidate
    if path.suffix or len(path.parts) > 1:
        raise UsageError(f"The recipe file {path} does not exist.")
    return registry().find("recipes", str(source)).spec.path


def _reopened(given: set[str], saved: Recipe) -> set[str]:
    """The keys whose values a saved run must choose again, if it chose them itself, because of those that are given."""
    if given & {"backbone", *SEARCH_KEYS} or ("teacher" in given and not saved.teacher):
        return _OF_THE_METHOD | set(ENTRANT_KEYS)
    return _OF_THE_METHOD if given & {"training", "head", "freeze", "edits", "depths"} else set()


def _whole_key(key: str) -> str:
    first = key.partition(".")[0]
    return f"training.{key}" if first in Training.model_fields and first not in Recipe.model_fields else key


def _read(path: Path, *, given: set[str]) -> Recipe:
    try:
        data = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise _too_deep(str(path)) from None
    data = _with_paths(data, lambda text: str(located(text, path.parent) or text))
    recipe, folder = _parsed(data, str(path)), ModelFolder.holding(path)
    if folder and folder.holds_a_model():
        return _parsed(_of_model(folder, data, reopened=_reopened(given, recipe)), str(path))
    return recipe


def _of_model(folder: ModelFolder, data: dict[str, Any], *, reopened: set[str]) -> dict[str, Any]:
    """A model folder's recipe in today's format. What its run chose for a `reopened` key is left open."""
    manifest = folder.read_manifest()
    if sources := Recipe(data=data.get("data")).sources:
        data["data"] = refound(manifest.run, sources)
    defaults = manifest.defaults
    if manifest.format == 1:
        defaults = migrations.defaults_of_format_1(folder, data)
        if isinstance(backbone := data.get("backbone"), dict):
            backbone["name"] = migrations.backbone_name_of_format_1(folder, backbone["name"])
    for key, value in defaults.items():
        section, _, name = key.rpartition(".")
        table = data.setdefault(section, {}) if section else data
        if not isinstance(table, dict):
            continue
        left_open = key.partition(".")[0] in reopened
        if manifest.format == 1 and not left_open:
            table.setdefault(name, value)
        elif manifest.format > 1 and left_open and table.get(name) == value:  # else it was edited since
            del table[name]
    return data


def _parsed(data: dict[str, Any], where: str) -> Recipe:
    level: list[Any] = [data]
    for _ in range(_DEEPEST):
        inner = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [value for values in inner for value in values]
    if level:
        raise _too_deep(where)
    return Recipe.parse(data, where)


def _too_deep(where: str) -> UsageError:
    return UsageError(f"{where}: values are nested more than {_DEEPEST} deep, which is the limit.")


def _with_paths(data: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A recipe's plain data, with `change` made to each setting that may be a path."""

    def changed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(changed, value))
        return change(value) if isinstance(value, str) else value

    def if_no_name(value: Any) -> Any:
        """A folder may happen to be called like a backbone."""
        if (path := changed(value)) != value and Path(value).name == value and not Path(value).suffix:
            with suppress(UsageError):
                registry().find("backbones", value)
                return path if ModelFolder.named(value) else value
        return path

    paths = {"data": changed, "corrections": changed, "unlabelled": changed, "teacher": if_no_name}
    data = {key: paths[key](value) if key in paths else value for key, value in data.items()}
    if isinstance(backbone := data.get("backbone"), dict):
        rules = {"name": if_no_name, "weights": changed}
        data["backbone"] = {key: rules.get(key, lambda same: same)(value) for key, value in backbone.items()}
    elif backbone is not None:
        data["backbone"] = if_no_name(backbone)
    return data


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _assign(data: dict[str, Any], key: str, value: Any) -> None:
    name, _, rest = key.partition(".")
    if isinstance(value, Options) and name == "training" and not rest:
        value = value.model_dump(exclude_unset=True)
    if name == "training" and not rest and isinstance(value, Mapping):
        data[name] = {**data.get(name, {}), **value}
    elif not rest:
        data[name] = _paths_as_text(value)
    else:
        inner = data.get(name) or {}
        data[name] = dict(inner) if isinstance(inner, Mapping) else {} if name == "task" else {"name": inner}
        if name in (
            "layer_rates",
            "min_recall",
            "task",
            "inputs",
        ):  # their keys are names, which may hold dots
            data[name][rest] = value
        else:
            _assign(data[name], rest, value)
