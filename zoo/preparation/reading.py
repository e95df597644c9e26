"""Chooses the dataset plugin for DATA, and reads DATA with it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from zoo.data.joining import Part, joined
from zoo.data.samples import Dataset
from zoo.data.sources.archives import is_archive
from zoo.data.sources.labels import SPELLINGS, normalised
from zoo.data.sources.tasks import Tasks
from zoo.errors import NoColumns, UsageError, did_you_mean
from zoo.options import Choice, Options
from zoo.protocols import DatasetSpec
from zoo.registry import OWN_PACKAGE, registry

type Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""One path, or several."""


@runtime_checkable
class Follower(Protocol):
    """A dataset's options that judge for themselves which of a model's stored options suit new data."""

    def following(self, like: Mapping[str, Any], decimal_marks: Mapping[str, str]) -> Options: ...


def read_dataset(
    data: Paths | None,
    choice: Choice | None = None,
    *,
    label: str | Sequence[str] | None = None,
    like: Mapping[str, Any] | None = None,
    decimal_marks: Mapping[str, str] | None = None,
    task: Tasks | None = None,
    inputs: Sequence[str] = (),
) -> Dataset:
    """Read DATA, which is a path, a dataset's name or several of these. With `choice`, that plugin reads the path.

    `label` names the label column. `like` and `decimal_marks` are a model's, from the `Dataset` that it
    learnt from. They apply where they can, and `choice` and `label` win over them. A list's labels are read as `task`
    needs them, if it is known, and its columns that `inputs` names become the samples' `extras`.
    """
    like, marks, run = like or {}, decimal_marks or {}, {"task": task, "inputs": inputs}
    if data is None or isinstance(data, str | os.PathLike):
        return _read_source(data, choice, label, like, marks, run)
    return _read_several(
        list(dict.fromkeys(os.fspath(each) for each in data)), choice, label, like, marks, run
    )


def _read_several(
    names: Sequence[str],
    choice: Choice | None,
    label: str | Sequence[str] | None,
    like: Mapping[str, Any],
    marks: Mapping[str, str],
    run: Mapping[str, Any],
) -> Dataset:
    """`choice` and `label` apply to the sources that they suit, and must suit one."""
    suited = [name for name in names if choice and _suits(choice, Path(name).expanduser())] or names
    if choice and SPELLINGS in choice.options:
        like = {**like, SPELLINGS: choice.options[SPELLINGS]}
    sources, refusals = [], []
    for name in names:
        own = choice if name in suited else None
        try:
            dataset = _read_source(name, own, label, like, marks, run)
        except NoColumns as refusal:
            refusals.append(refusal)
            dataset = _read_source(name, own, None, like, marks, run)
        sources.append(Part(name, dataset))
    if len(refusals) == len(names):
        raise refusals[0]
    return joined(sources, run["task"])


def _suits(choice: Choice, path: Path) -> bool:
    """Whether the plugin that was named is meant for one source among several."""
    if not path.exists():
        return choice.name == str(path)
    named: DatasetSpec = registry().find("datasets", choice.name).spec
    try:
        usual: DatasetSpec = registry().find("datasets", _reader_of(path).name).spec
    except UsageError:
        return True
    if named.general and usual.general:
        return named.options is usual.options
    return named.accepts(path) if named.accepts else usual.general


def _read_source(
    data: str | os.PathLike[str] | None,
    choice: Choice | None,
    label: str | Sequence[str] | None,
    like: Mapping[str, Any],
    marks: Mapping[str, str],
    run: Mapping[str, Any],
) -> Dataset:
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
        raise NoColumns(f"`--label` names a column, and the dataset {choice.name!r} has none. Leave it out.")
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
        if entry.package == OWN_PACKAGE and not usual.spec.general:
            return None
        # Only a plugin's own test can tell whether a whole tree is for it. A single file is simply tried.
        if (path.is_dir() or is_archive(path)) and entry.spec.accepts and not entry.spec.accepts(path):
            return None
    return Choice(name=entry.spec.name)


def declared_width(data: str | Sequence[str] | None, choice: Choice | None) -> int | None:
    """How many labels a named dataset has, if it can tell without being read."""
    entry = registry().get("datasets", choice.name if choice else data if isinstance(data, str) else "")
    return entry.spec.classes if entry else None


def _reader_of(path: Path | None) -> Choice:
    if path is None:
        raise UsageError("No data was given. Name a folder of pictures, as in `zoo train photos/`.")
    # Other packages are asked before the built-ins, whose folder reader accepts any folder.
    for entry in sorted(registry().entries("datasets"), key=lambda entry: entry.package == OWN_PACKAGE):
        if entry.spec.accepts and entry.spec.accepts(path):
            return Choice(name=entry.spec.name)
    raise UsageError(f"{path} is not a dataset. Give a folder of pictures, an archive, a list or an export.")


def _comes_from(dataset: Dataset, path: Path) -> bool:
    """False for what a plugin generates whatever path it is given."""
    sample = next((split[0] for split in dataset.splits.values() if split), None)
    home = path.resolve() if path.is_dir() else path.resolve().parent
    return sample is not None and (
        sample.source.resolve().is_relative_to(home)
        if isinstance(sample.source, Path)
        else path.stem in sample.id
    )
