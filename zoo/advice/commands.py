"""The commands that the next steps give, for this model and this data."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.advice.shell import path_word, quoted
from zoo.data.feedback.corrections import FILE_NAME
from zoo.model_folder.contents import OWN_NETWORK
from zoo.recipe.settings import Recipe
from zoo.registry import registry

_FLAGS = {
    "dataset", "task", "label", "corrections", "group", "page", "limit", "holdout", "backbone", "head", "size",
    "freeze", "budget", "max_mb", "max_ms", "teacher", "unlabelled", "unknown_share", "false_alarms", "seed",
    "split",
}  # fmt: skip
"""The keys of a recipe that have an option of their own."""
_OF_THE_NETWORK = {
    "backbone", "size", "edits", "depths", "head", "freeze", "candidates", "weight_bits", "teacher", "unlabelled",
    "int8", "training",
}  # fmt: skip
_LARGE_SIDE = 224
_PATHS = {"corrections", "teacher", "unlabelled", "backbone"}


@dataclass(frozen=True)
class Commands:
    """Training has no `-o`, so that it writes a new folder under `runs` and replaces nothing."""

    model: str | os.PathLike[str]
    data: Sequence[str]
    """What the model was measured on."""
    recipe: Recipe | None = None
    """The settings that the user gave or, if `is_saved`, the model's own."""
    is_saved: bool = False
    """Whether to train again from the model's saved recipe, since no options can say what to train."""
    reading: Mapping[str, Any] | None = None
    """The options that `evaluate` was given."""

    @property
    def is_of_files(self) -> bool:
        return any(Path(source).expanduser().exists() for source in self.data)

    def review(self, *folders: Path, random: bool = False) -> str:
        words = (_word(self.model, is_path=True), *map(_word, self.data), *map(path_word, folders))
        options = _options({**(self.reading or {}), "split": None})
        return _line("review", *words, *options, *["--random"] * random)

    def train_corrected(self) -> str | None:
        """With the file that the review page saves, which holds the model's earlier corrections too."""
        return self.train(corrections=[FILE_NAME])

    def evaluate(self) -> str:
        words = (_word(self.model, is_path=True), *map(_word, self.data))
        return _line("evaluate", *words, *_options(self.reading or {}))

    def predict(self, file: str | os.PathLike[str]) -> str:
        return _line("predict", _word(self.model, is_path=True), path_word(file))

    def train(self, **changes: Any) -> str | None:
        """The run again, with some settings changed. None takes a setting out."""
        if not (self.recipe and self._has_data) or (
            self.recipe.backbone and self.recipe.backbone.name == OWN_NETWORK
        ):
            return None
        settings = self._settings()
        if not self.is_saved and all(
            _has_flag(*pair) for pair in settings.items() if pair[0] in _OF_THE_NETWORK
        ):
            return self._spelt_out(settings | changes)
        if None in changes.values():  # a saved setting can be changed, but not taken out
            return None
        folder = Path(self.model).expanduser()
        return _line(
            "train",
            "--recipe",
            _word(folder.parent if folder.is_file() else folder, is_path=True),
            *_options(changes),
        )

    def search(self, budget: str) -> str | None:
        """A search on the same data, whatever network the run named."""
        if not (self.recipe and self._has_data):
            return None
        settings = {key: value for key, value in self._settings().items() if key not in _OF_THE_NETWORK}
        # Each backbone brings its own normalisation and size. A larger size was chosen for the pictures' sake.
        plugins = (
            (step, registry().get("preprocessors", step["name"])) for step in settings.get("preprocess", ())
        )
        settings["preprocess"] = [step for step, own in plugins if own and not own.spec.normalises]
        if not self.is_saved and (size := self.recipe.size) and max(size) > _LARGE_SIDE:
            settings["size"] = size
        if not self.recipe.training.balanced:
            settings["balanced"] = False
        return self._spelt_out(settings | {"budget": budget})

    @property
    def _has_data(self) -> bool:
        """A saved recipe's data may have gone."""
        sources = self.recipe.sources if self.recipe else ()
        return all(Path(each).expanduser().exists() or registry().get("datasets", each) for each in sources)

    def _settings(self) -> dict[str, Any]:
        assert self.recipe
        return self.recipe.model_dump(
            mode="json", exclude_defaults=True, exclude={"data", "description", "reader"}
        )

    def _spelt_out(self, settings: dict[str, Any]) -> str:
        assert self.recipe
        return _line("train", *map(_word, self.recipe.sources), *_options(settings))


def _line(*words: str) -> str:
    return " ".join(["zoo", *words])


def _word(text: str | os.PathLike[str], *, is_path: bool = False) -> str:
    """What does not exist is a name, such as a dataset's."""
    is_named = str(text).startswith("hf:") or not (is_path or os.path.exists(os.path.expanduser(text)))  # noqa: PTH110, PTH111 - these never raise
    return quoted(os.fspath(text)) if is_named else path_word(text)


def _has_flag(key: str, value: Any) -> bool:
    if key == "training":
        return set(value) <= {"epochs", "batch_size"}
    return key in _FLAGS and not isinstance(_plain(key, value), dict | bool)


def _plain(key: str, value: Any) -> Any:
    """A plugin with no options is given by its name."""
    return value["name"] if key != "task" and isinstance(value, dict) and set(value) == {"name"} else value


def _options(settings: Mapping[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if value in (None, (), []):
            continue
        if key == "dataset" and isinstance(value, Mapping) and set(value) != {"name"}:
            given = ",".join(f"{name}={_toml(own)}" for name, own in value.items() if name != "name")
            yield from ("--dataset", quoted(f"{value['name']}:{given}"))
        elif key == "task" and isinstance(value, Mapping) and not any("=" in column for column in value):
            yield from (f"--set {quoted(f'task.{column}={own}')}" for column, own in value.items())
        elif not _has_flag(key, value):
            yield from ("--set", quoted(f"{key}={_toml(value)}"))
        elif key == "training":
            yield from (f"--{name.replace('_', '-')} {own}" for name, own in value.items())
        elif key == "size":
            yield from ("--size", "x".join(map(str, dict.fromkeys(value))))
        else:
            for each in value if isinstance(value, list | tuple) else [_plain(key, value)]:
                text = str(each).removesuffix(".0") if isinstance(each, float) else str(each)
                yield from (f"--{key.replace('_', '-')}", _word(text) if key in _PATHS else quoted(text))


def _toml(value: Any) -> str:
    """On one line."""
    if isinstance(value, dict):
        return (
            "{"
            + ",".join(f"{_toml(key)}={_toml(own)}" for key, own in value.items() if own is not None)
            + "}"
        )
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
