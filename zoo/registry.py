"""Finds plugins, and builds what they offer by name."""

from __future__ import annotations

import dataclasses
import importlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import pluggy

from zoo import hookspecs
from zoo.errors import UsageError, did_you_mean
from zoo.options import Choice, Options
from zoo.progress import notice
from zoo.protocols import (
    Backbone,
    BackboneFamily,
    BackboneRequest,
    BackboneSpec,
    DatasetSpec,
    HeadSpec,
    PreprocessorSpec,
    RecipeSpec,
    Reshaper,
    Spec,
)

if TYPE_CHECKING:
    from torch import nn

    from zoo.data.samples import Dataset

OWN_PACKAGE = "zoograft"
KINDS: dict[str, tuple[type, ...]] = {
    "backbones": (BackboneSpec, BackboneFamily),
    "heads": (HeadSpec,),
    "datasets": (DatasetSpec,),
    "preprocessors": (PreprocessorSpec,),
    "recipes": (RecipeSpec,),
}


@dataclass(frozen=True)
class Entry:
    """A spec, and the package that it came from."""

    spec: Any
    package: str


@dataclass
class Package:
    name: str
    version: str
    provides: dict[str, list[str]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


@runtime_checkable
class Follower(Protocol):
    """A dataset's options that judge for themselves which of a model's stored options suit new data."""

    def following(self, like: Mapping[str, Any], decimal_marks: Mapping[str, str]) -> Options: ...


class Registry:
    """All that the installed plugins offer. A faulty plugin is recorded in `packages`; the rest work."""

    def __init__(self) -> None:
        self.packages: dict[str, Package] = {}
        self._entries: dict[str, dict[str, Entry]] = {kind: {} for kind in KINDS}
        points = [
            (point.dist.name, point.dist.version, point) for point in entry_points(group="zoo") if point.dist
        ]
        # Built-ins come first, so that no other package can take their names.
        for name, version, point in sorted(points, key=lambda p: (p[0] != OWN_PACKAGE, p[0], p[2].name)):
            with self._blaming(name, version):
                self.register(point.load(), name, version)

    def register(self, plugin: object, package: str, version: str = "") -> None:
        """Add a module or object that has hook implementations."""
        with self._blaming(package, version) as record:
            # A manager for each plugin ties every result and every fault to its package.
            manager = pluggy.PluginManager("zoo")
            manager.add_hookspecs(hookspecs)
            manager.register(plugin, package)
            for kind in KINDS:
                for specs in getattr(manager.hook, f"zoo_{kind}")():
                    for spec in specs:
                        self._add(kind, spec, record)
            manager.check_pending()

    @contextmanager
    def _blaming(self, package: str, version: str) -> Iterator[Package]:
        record = self.packages.setdefault(package, Package(package, version))
        try:
            yield record
        except Exception as error:
            _report(record, f"{type(error).__name__}: {error}")

    def _add(self, kind: str, spec: Any, package: Package) -> None:
        if not issubclass(type(spec), KINDS[kind]):
            _report(package, f"zoo_{kind} returned a {type(spec).__name__}, not a {KINDS[kind][0].__name__}.")
        elif taken := self._entries[kind].get(spec.name):
            _report(package, f"{taken.package} already has the name {spec.name!r} among the {kind}.")
        else:
            self._entries[kind][spec.name] = Entry(spec, package.name)
            package.provides.setdefault(kind, []).append(spec.name)

    def entries(self, kind: str, *, members: bool = False) -> list[Entry]:
        """Everything of one kind. With `members`, a family of backbones gives way to its members."""
        found = []
        for entry in self._entries[kind].values():
            if members and isinstance(entry.spec, BackboneFamily):
                found += [Entry(spec, entry.package) for spec in entry.spec.members()]
            else:
                found.append(entry)
        return found

    def find(self, kind: str, name: str) -> Entry:
        entry = self._entries[kind].get(name)
        if entry and not isinstance(entry.spec, BackboneFamily):
            return entry
        for entry in self.entries(kind):
            if isinstance(entry.spec, BackboneFamily) and (spec := entry.spec.find(name)):
                return Entry(spec, entry.package)
        hint = did_you_mean(name, (entry.spec.name for entry in self.entries(kind, members=True)))
        raise UsageError(f"There is no {kind[:-1]} called {name!r}.{hint} `zoo list {kind}` shows them.")

    def _resolve(self, kind: str, choice: Choice) -> tuple[Spec, Options]:
        spec: Spec = self.find(kind, choice.name).spec
        return spec, spec.options.parse(choice.options, f"{kind[:-1]} {choice.name!r}")

    def backbone(self, choice: Choice, request: BackboneRequest) -> Backbone:
        spec, options = self._resolve("backbones", choice)
        limits = importlib.import_module(
            "zoo.graph.limits"
        )  # it needs torch, which the rest of the registry does not
        limits.check_input(request.input_shape or ())
        with limits.building(choice.name):
            built: Backbone = spec.factory(options, request)
        return built if built.choice else dataclasses.replace(built, choice=choice)

    def head(self, choice: Choice, features: int, classes: int) -> nn.Module:
        spec, options = self._resolve("heads", choice)
        return spec.factory(options, features, classes)

    def preprocessor(self, choice: Choice, backbone: Backbone) -> Reshaper | nn.Module:
        spec, options = self._resolve("preprocessors", choice)
        return spec.factory(options, backbone)

    def dataset(
        self,
        data: str | os.PathLike[str] | None,
        choice: Choice | None = None,
        *,
        label: str | None = None,
        like: Mapping[str, Any] | None = None,
        decimal_marks: Mapping[str, str] | None = None,
    ) -> Dataset:
        """Read DATA, which is a path or a dataset's name. With `choice`, that plugin reads the path.

        `label` names the label column. `like` and `decimal_marks` are a model's, from the `Dataset` that it
        learnt from. They apply where they can, and `choice` and `label` win over them.
        """
        like, marks = like or {}, decimal_marks or {}
        path = None if data is None else Path(data).expanduser()
        if path is not None and not path.exists():
            name = str(data)
            if name not in self._entries["datasets"]:
                raise UsageError(
                    f"{name} does not exist. Give a folder of pictures, an archive, a list, or a name from "
                    f"`zoo list datasets`.{did_you_mean(name, self._entries['datasets'])}"
                )
            path, choice = None, choice if choice and choice.name == name else Choice(name=name)
        if choice is None and path is not None and (first := self._models_reader(path, like)):
            with suppress(Exception):  # A plugin may fail in any way on data that it was not made for.
                dataset = self._read(path, first, label, like, marks)
                if _comes_from(dataset, path):
                    return dataset
        return self._read(path, choice or self._reader_of(path), label, like, marks)

    def _read(
        self,
        path: Path | None,
        choice: Choice,
        label: str | None,
        like: Mapping[str, Any],
        decimal_marks: Mapping[str, str],
    ) -> Dataset:
        from zoo.data.labels import SPELLINGS, normalised

        spec: DatasetSpec = self.find("datasets", choice.name).spec
        known = spec.options.model_fields
        if label is not None and "label" not in known:
            raise UsageError(
                f"`--label` names a column, and the dataset {choice.name!r} has none. Leave it out."
            )
        given = choice.options | ({} if label is None else {"label": label})
        if SPELLINGS in like:
            given.setdefault(SPELLINGS, like[SPELLINGS])

        def read(settings: Mapping[str, Any]) -> Dataset:
            own = {key: value for key, value in settings.items() if key != SPELLINGS or key in known}
            options = spec.options.parse(own, f"dataset {choice.name!r}")
            if isinstance(options, Follower):
                options = options.following(like, decimal_marks)
            found = spec.factory(options, path)
            reader = {"name": choice.name, **settings, **found.reader}
            labelled_by = found.labelled_by or f"the dataset {choice.name!r}"
            return normalised(dataclasses.replace(found, reader=reader, labelled_by=labelled_by))

        if like.get("name") == choice.name and not issubclass(spec.options, Follower):
            with suppress(Exception):
                return read({key: value for key, value in like.items() if key in known} | given)
        return read(given)

    def _models_reader(self, path: Path, like: Mapping[str, Any]) -> Choice | None:
        """The plugin that read a model's data, if it may read this path and would not be asked to."""
        from zoo.data.archives import is_archive

        entry = self._entries["datasets"].get(like.get("name", ""))
        if entry is None or entry.spec.classes is not None:
            return None
        with suppress(UsageError):
            usual = self.find("datasets", self._reader_of(path).name)
            # A plugin that recognises its own files keeps them.
            if usual is entry or usual.package != OWN_PACKAGE or usual.spec.classes is not None:
                return None
            # Only a plugin's own test can tell whether a whole tree is for it. A single file is simply tried.
            if (path.is_dir() or is_archive(path)) and entry.spec.accepts and not entry.spec.accepts(path):
                return None
        return Choice(name=entry.spec.name)

    def class_count(self, data: str | None, choice: Choice | None) -> int | None:
        """How many classes a named dataset has, if it can tell without being read."""
        entry = self._entries["datasets"].get(choice.name if choice else data or "")
        return entry.spec.classes if entry else None

    def _reader_of(self, path: Path | None) -> Choice:
        if path is None:
            raise UsageError("No data was given. Name a folder of pictures, as in `zoo train photos/`.")
        # Other packages are asked before the built-ins, whose folder reader accepts any folder.
        for entry in sorted(self.entries("datasets"), key=lambda entry: entry.package == OWN_PACKAGE):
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


def _report(package: Package, problem: str) -> None:
    package.problems.append(problem)
    notice(f"The plugin package {package.name} has a fault. {problem}")


@cache
def registry() -> Registry:
    """The installed plugins, loaded on first use."""
    return Registry()


def backbone(
    name: str | os.PathLike[str], size: int | tuple[int, int] | None = None, **options: Any
) -> Backbone:
    """Load a backbone by short name, timm name or path. `size` is a side, or `(width, height)`, in pixels."""
    width, height = size if isinstance(size, tuple) else (size, size)
    request = BackboneRequest((3, height, width) if width and height else None)
    return registry().backbone(Choice(name=os.fspath(name), **options), request)
