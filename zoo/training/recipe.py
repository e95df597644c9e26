"""A run as plain data: defaults, then a TOML file, then the caller's settings."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import tomli_w
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from zoo.deploy.contract import RECIPE_FILE
from zoo.errors import UsageError
from zoo.files import MANIFEST_FILE
from zoo.graph.configuration import FineTuneConfiguration, Probability
from zoo.graph.edits import Edit
from zoo.options import Choice, Options
from zoo.registry import registry
from zoo.training.portable import located, portable, remembered

Share: TypeAlias = Annotated[float, Field(gt=0, lt=1)]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | Mapping | Choice) else value)
_DEEPEST = 32


def _read_bands(value: Any) -> Any:
    bands = value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value
    if isinstance(bands, list | tuple) and len(bands) not in (0, 1, 3):
        raise ValueError("give three bands, as in 3,2,1, or one")
    return bands


class Augmentation(Options):
    """Random changes to each training picture. Sizes are shares of the picture's side."""

    flip: bool = False
    shift: Probability = 0.0
    zoom: Probability = 0.0
    rotate: Annotated[float, Field(ge=0, le=180)] = 0.0
    """In degrees, either way."""
    lighting: Probability = 0.0
    """The greatest change to brightness and to contrast."""
    erase: Probability = 0.0


class Training(FineTuneConfiguration):
    """How weights are fitted. A setting that is None gets a value that suits the network."""

    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    momentum: Probability = 0.9
    epsilon: PositiveFloat | None = None
    schedule: Literal["constant", "cosine", "one_cycle", "linear"] | None = None
    epoch_rates: tuple[NonNegativeFloat, ...] = ()
    """A learning rate for each epoch, in place of `learning_rate` and `schedule`. The last one repeats."""
    layer_rates: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """Learning rates by the name of a vertex or of a container."""
    label_smoothing: Probability = 0.0
    augment: Augmentation | None = None
    patience: PositiveInt | None = None
    """Stop after so many epochs that did not beat the best one."""
    keep: Literal["accuracy", "loss", "last"] = "accuracy"
    validation: Share = 0.15
    """The share of the training samples that chooses the epoch, where `valid` can't."""
    solve_head: bool = True
    """Solve a new linear head on pretrained features, instead of starting it from random weights."""
    balanced: bool = True
    """Give every class the same total weight."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"

    @property
    def asks_for_steps(self) -> bool:
        """Whether any setting has a meaning only in the minibatch loop."""
        asked = (
            self.optimizer,
            self.learning_rate,
            self.epochs,
            self.epsilon,
            self.schedule,
            self.augment,
        )
        rates = self.epoch_rates or self.layer_rates
        others = rates or self.label_smoothing or self.patience or not self.solve_head
        changed = any(
            getattr(self, key) != Training.model_fields[key].default
            for key in ("momentum", "keep", "validation")
        )
        return bool(others) or changed or any(value is not None for value in asked)


class Recipe(Options):
    description: str = ""
    data: str | None = None
    """A path, relative to the recipe file, or a dataset's name."""
    dataset: Choice | None = None
    """The plugin that reads `data`. By default it is chosen by what `data` looks like."""
    label: str | None = None
    """The column of a list or a table that holds the labels."""
    reader: dict[str, Any] | None = None
    """How the run's own data was read. Its options apply to other data wherever they can."""
    task: Literal["classification"] | None = None
    """Without it, labels that look like tags or measurements are refused."""
    bands: Annotated[tuple[PositiveInt, ...], BeforeValidator(_read_bands)] = ()
    """Three bands, as red, green and blue, or one, as grey."""
    page: PositiveInt | None = None
    limit: Annotated[int, Field(ge=2)] | None = None
    """Use at most this many samples of each split."""
    holdout: Share | None = None
    """The share that is set aside to measure accuracy, for data with no `test` or `valid` split."""
    join_valid: bool = False
    """Treat `valid` as part of `train`."""
    group: str | None = None
    find_related: bool = True
    """False looks for copies alone, as published figures on a benchmark's own splits do."""
    backbone: Choice | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None
    """Width and height."""
    preprocess: Annotated[tuple[Choice, ...], _OneOrMore] = ()
    edits: tuple[Edit, ...] = ()
    head: Choice | None = None
    freeze: Annotated[tuple[str, ...], _OneOrMore] = ()
    """Vertices that are frozen with all that comes before them, or "none"."""
    seed: NonNegativeInt = Field(default=0, lt=2**32)
    unknown_share: Annotated[float, Field(ge=0, le=0.5)] = 0.025
    """The share of samples of known classes that may be called unknown."""
    min_recall: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=dict)
    training: Training = Training()

    @field_validator("size", mode="before")
    @classmethod
    def _read_size(cls, size: Any) -> Any:
        if not isinstance(size, str | int):
            return size
        if not (match := re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+))?\s*(?:px)?", str(size))):
            raise ValueError(
                f"{size!r} is not a size. Give pixels, as in 224, or width and height, as in 320x240"
            )
        return match[1], match[2] or match[1]

    def as_toml(self, folder: Path) -> str:
        """For a file in `folder`. Every setting is written, so that it repeats the run after a default has changed."""

        def written(text: str) -> str:
            path = Path(text).expanduser()
            return portable(path, folder) if path.exists() else text

        return tomli_w.dumps(_with_paths(self.model_dump(mode="json", exclude_none=True), written))

    @property
    def source(self) -> str:
        """What messages call the data."""
        return self.data or self.run_name

    @property
    def run_name(self) -> str:
        """What the run's folder is called, going by its data."""
        path = Path(self.data or (self.dataset.name if self.dataset else "model")).expanduser().resolve()
        return (path.name if path.is_dir() else path.name.split(".")[0]).lstrip(".") or "model"


def resolve_recipe(source: str | os.PathLike[str] | Recipe | None, settings: Mapping[str, Any]) -> Recipe:
    """Lay settings over a recipe. A setting's key may be dotted, and those of `training` need no prefix."""
    recipe = _read(recipe_file(source)) if isinstance(source, str | os.PathLike) else source or Recipe()
    data = recipe.model_dump(exclude_unset=True)
    for key, value in settings.items():
        if value is not None:
            own = key.split(".")[0] not in Recipe.model_fields and key.split(".")[0] in Training.model_fields
            _assign(data, f"training.{key}" if own else key, value)
    return _parsed(data, "The settings")


def recipe_file(source: str | os.PathLike[str]) -> Path:
    """The file of a recipe that is given by path, by model folder or by name."""
    path = Path(source).expanduser()
    for candidate in (path, path / RECIPE_FILE):
        if candidate.is_file():
            return candidate
    if path.suffix or len(path.parts) > 1:
        raise UsageError(f"The recipe file {path} does not exist.")
    return registry().find("recipes", str(source)).spec.path


def _read(path: Path) -> Recipe:
    try:
        data = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise _too_deep(str(path)) from None
    recipe = _parsed(_with_paths(data, lambda text: str(located(text, path.parent) or text)), str(path))
    try:  # Is it a model folder's?
        manifest = json.loads(path.with_name(MANIFEST_FILE).read_bytes()) if path.name == RECIPE_FILE else {}
        version, run, built = manifest["format"], manifest["run"], manifest["network"].get("backbone", {})
    except (OSError, ValueError, KeyError, TypeError):
        return recipe
    if recipe.data and not Path(recipe.data).exists():
        recipe = recipe.model_copy(update={"data": remembered(run) or recipe.data})
    return _from_format_1(recipe, built.get("name", "")) if version == 1 else recipe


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
        return change(value) if isinstance(value, str) else value

    def if_no_name(value: Any) -> Any:
        """A folder may happen to be called like a backbone."""
        if (path := changed(value)) != value and Path(value).name == value and not Path(value).suffix:
            with suppress(UsageError):
                registry().find("backbones", value)
                return path if (Path(value) / MANIFEST_FILE).is_file() else value
        return path

    data = {key: changed(value) if key == "data" else value for key, value in data.items()}
    if isinstance(backbone := data.get("backbone"), dict):
        rules = {"name": if_no_name, "weights": changed}
        data["backbone"] = {key: rules.get(key, lambda same: same)(value) for key, value in backbone.items()}
    elif backbone is not None:
        data["backbone"] = if_no_name(backbone)
    return data


def _from_format_1(recipe: Recipe, built: str) -> Recipe:
    """Spell out what format 1 took for granted. `built` is the backbone's full name.

    Labels were classes whatever they looked like, a batch size alone asked for the minibatch loop, a file's first
    page was used, and local weights got the normalisation of their architecture's usual tag.
    """
    training, backbone = recipe.training, recipe.backbone
    if training.batch_size and not training.asks_for_steps:
        training = training.model_copy(update={"optimizer": "adamw"})
    if backbone and built.startswith(f"{backbone.name}."):
        backbone = backbone.model_copy(update={"name": built})
    settled = {
        "task": "classification",
        "page": 1 if recipe.size else None,
        "training": training,
        "backbone": backbone,
    }
    return recipe.model_copy(update=settled)


def _assign(data: dict[str, Any], key: str, value: Any) -> None:
    name, _, rest = key.partition(".")
    if isinstance(value, Options) and name == "training" and not rest:
        value = value.model_dump(exclude_unset=True)
    if name == "training" and not rest and isinstance(value, Mapping):
        data[name] = {**data.get(name, {}), **value}
    elif not rest:
        data[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    else:
        inner = data.get(name) or {}
        data[name] = dict(inner) if isinstance(inner, Mapping) else {"name": inner}
        if name in ("layer_rates", "min_recall"):  # their keys are names, which may hold dots
            data[name][rest] = value
        else:
            _assign(data[name], rest, value)
