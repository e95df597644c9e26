"""Finds plugins, and builds what they offer by name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import pluggy

from zoo import hookspecs
from zoo.errors import UsageError, did_you_mean
from zoo.options import Choice, Options
from zoo.progress import notice
from zoo.protocols import (
    Backbone,
    BackboneFamily,
    BackboneSpec,
    DatasetSpec,
    HeadSpec,
    PluginSpec,
    PreprocessorSpec,
    RecipeSpec,
    Reshaper,
)

if TYPE_CHECKING:
    from torch import nn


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
        listed = []
        for entry in self._entries[kind].values():
            if members and isinstance(entry.spec, BackboneFamily):
                listed += [Entry(spec, entry.package) for spec in entry.spec.members()]
            else:
                listed.append(entry)
        return listed

    def find(self, kind: str, name: str) -> Entry:
        entry = self._entries[kind].get(name)
        if entry and not isinstance(entry.spec, BackboneFamily):
            return entry
        for entry in self.entries(kind):
            if isinstance(entry.spec, BackboneFamily) and (spec := entry.spec.find(name)):
                return Entry(spec, entry.package)
        hint = did_you_mean(name, (entry.spec.name for entry in self.entries(kind, members=True)))
        raise UsageError(f"There is no {kind[:-1]} called {name!r}.{hint} `zoo list {kind}` shows them.")

    def get(self, kind: str, name: str) -> Entry | None:
        """The entry of exactly this name. Families are not searched."""
        return self._entries[kind].get(name)

    def resolve(self, kind: str, choice: Choice) -> tuple[PluginSpec, Options]:
        """The spec that a choice names, and its options, checked."""
        spec: PluginSpec = self.find(kind, choice.name).spec
        return spec, spec.options.parse(choice.options, f"{kind[:-1]} {choice.name!r}")

    def head(self, choice: Choice, features: int, classes: int) -> nn.Module:
        spec, options = self.resolve("heads", choice)
        return spec.factory(options, features, classes)

    def preprocessor(self, choice: Choice, backbone: Backbone) -> Reshaper | nn.Module:
        spec, options = self.resolve("preprocessors", choice)
        return spec.factory(options, backbone)


def _report(package: Package, problem: str) -> None:
    package.problems.append(problem)
    notice(f"The plugin package {package.name} has a fault. {problem}")


@cache
def registry() -> Registry:
    """The installed plugins, loaded on first use."""
    return Registry()
