"""The hooks. A package implements any of them in a module named by its `zoo` entry point."""

from collections.abc import Iterable

import pluggy

from zoo.protocols import BackboneFamily, BackboneSpec, DatasetSpec, HeadSpec, PreprocessorSpec, RecipeSpec

hookspec = pluggy.HookspecMarker("zoo")
hookimpl = pluggy.HookimplMarker("zoo")


@hookspec
def zoo_backbones() -> Iterable[BackboneSpec | BackboneFamily]:
    """Networks that turn an input into features."""
    raise NotImplementedError


@hookspec
def zoo_heads() -> Iterable[HeadSpec]:
    """Modules that turn features into logits."""
    raise NotImplementedError


@hookspec
def zoo_datasets() -> Iterable[DatasetSpec]:
    """Readers of labelled samples."""
    raise NotImplementedError


@hookspec
def zoo_preprocessors() -> Iterable[PreprocessorSpec]:
    """Steps between the decoded picture and the network."""
    raise NotImplementedError


@hookspec
def zoo_recipes() -> Iterable[RecipeSpec]:
    """Recipe files that can be run by name."""
    raise NotImplementedError
