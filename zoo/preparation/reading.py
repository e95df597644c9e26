"""Chooses the dataset plugin for DATA, and reads DATA with it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from zoo.data.samples import Dataset
from zoo.data.sources.archives import is_archive
from zoo.data.sources.labels import SPELLINGS, normalised
from zoo.data.sources.tasks import Tasks
from zoo.errors import UsageError, did_you_mean
from zoo.options import Choice, Options
from zoo.protocols import DatasetSpec
from zoo.registry import OWN_PACKAGE, registry


@runtime_checkable
class Follower(Protocol):
    """A dataset's options that judge for themselves which of a model's stored options suit new data."""

    def following(self, like: Mapping[str, Any], decimal_marks: Mapping[str, str]) -> Options: ...


def read_dataset(
    data: str | os.PathLike[str] | None,
    choice: Choice | None = None,
    *,
    label: str | Sequence[str] | None = None,
    like: Mapping[str, Any] | None = None,
    decimal_marks: Mapping[str, str] | None = None,
    task: Tasks | None = None,
    inputs: Sequence[str] = (),
) -> Dataset:
    """Read DATA, which is a path or a dataset's name. With `choice`, that plugin reads the path.

    `label` names the label column. `like` and `decimal_marks` are a model's, from the `Dataset` that it
    learnt from. They apply where they can, and `choice` and `label` win over them. A list's labels are read as `task`
    needs them, if it is known, and its columns that `inputs` names become the samples' `extras`.
    """
    like, marks, run = like or {}, decimal_marks or {}, {"task": task, "inputs": inputs}
    path = None if data is None else Path(data).expanduser()
    if path is not None and not path.exists():
        name = str(data)
        names = [entry.spec.name for entry in registry().entries("datasets")]
        if name not in names:
            raise UsageError(
                f"{name} does not exist. Give a folder of pictures, an archive, a list, or a name from "
                f"`zoo list datasets`.{did_you_mean(name, names)}"
            )
        path, choice = None, choice if choice and choice.name == name else Choice(name=name)
    if choice is None and path is not None and (first := _models_reader(path, like)):
        with suppress(Exception):  # A plugin may fail in any way on data that it was not made for.
            dataset = _read(path, first, label, like, marks, run)
            if _comes_from(dataset, path):
                return dataset
    return _read(path, choice or _reader_of(path), label, like, marks, run)


def _read(
    path: Path | None,
    choice: Choice,
    label: str | Sequence[str] | None,
    like: Mapping[str, Any],
    decimal_marks: Mapping[str, str],
    run: Mapping[str, Any],
) -> Dataset:
    spec: DatasetSpec = registry().find("datasets", choice.name).spec
    known = spec.options.model_fields
    if label is not None and "label" not in known:
        raise UsageError(f"`--label` names a column, and the dataset {choice.name!r} has none. Leave it out.")
    given = choice.options | ({} if label is None else {"label": label})
    if SPELLINGS in like:
        given.setdefault(SPELLINGS, like[SPELLINGS])

    def read(settings: Mapping[str, Any]) -> Dataset:
        own = {key: value for key, value in settings.items() if key != SPELLINGS or key in known}
        options = spec.options.parse(own, f"dataset {choice.name!r}")
        if isinstance(options, Follower):
            options = options.following({**like, **run}, decimal_marks)
        dataset = spec.factory(options, path)
        reader = {"name": choice.name, **settings, **dataset.reader}
        if isinstance(options, Follower):
            reader.pop("task", None)  # the recipe has it
        labelled_by = dataset.labelled_by or f"the dataset {choice.name!r}"
        return normalised(replace(dataset, reader=reader, labelled_by=labelled_by))

    if like.get("name") == choice.name and not issubclass(spec.options, Follower):
        with suppress(Exception):
            return read({key: value for key, value in like.items() if key in known} | given)
    return read(given)


def _models_reader(path: Path, like: Mapping[str, Any]) -> Choice | None:
    """The plugin that read a model's data, if it may read this path and would not be asked to."""
    entry = registry().get("datasets", like.get("name", ""))
    if entry is None or entry.spec.classes is not None:
        return None
    with suppress(UsageError):
        usual = registry().find("datasets", _reader_of(path).name)
        # A plugin that recognises its own files keeps them.
        if usual is entry or usual.package != OWN_PACKAGE or usual.spec.classes is not None:
            return None
        # Only a plugin's own test can tell whether a whole tree is for it. A single file is simply tried.
        if (path.is_dir() or is_archive(path)) and entry.spec.accepts and not entry.spec.accepts(path):
            return None
    return Choice(name=entry.spec.name)


def declared_width(data: str | None, choice: Choice | None) -> int | None:
    """How many labels a named dataset has, if it can tell without being read."""
    entry = registry().get("datasets", choice.name if choice else data or "")
    return entry.spec.classes if entry else None


def _reader_of(path: Path | None) -> Choice:
    if path is None:
        raise UsageError("No data was given. Name a folder of pictures, as in `zoo train photos/`.")
    # Other packages are asked before the built-ins, whose folder reader accepts any folder.
    for entry in sorted(registry().entries("datasets"), key=lambda entry: entry.package == OWN_PACKAGE):
        if entry.spec.accepts and entry.spec.accepts(path):
            return Choice(name=entry.spec.name)
    raise UsageError(f"{path} is not a dataset. Give a folder of pictures, an archive or a list.")


def _comes_from(dataset: Dataset, path: Path) -> bool:
    """False for what a plugin generates whatever path it is given."""
    sample = next((split[0] for split in dataset.splits.values() if split), None)
    home = path.resolve() if path.is_dir() else path.resolve().parent
    return sample is not None and (
        sample.source.resolve().is_relative_to(home)
        if isinstance(sample.source, Path)
        else path.stem in sample.id
    )
