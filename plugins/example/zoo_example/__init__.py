"""One plugin of each kind. This module only describes them, so listing them imports no torch."""

from pathlib import Path

from pydantic import Field

import zoo


class NetOptions(zoo.Options):
    width: int = Field(default=16, ge=1, description="channels of the first convolution")


class FocalOptions(zoo.Options):
    gamma: float = Field(default=2.0, ge=0, description="how much easy pictures are discounted")


class StripesOptions(zoo.Options):
    count: int = Field(default=60, ge=2, description="pictures of each class")


@zoo.hookimpl
def zoo_backbones() -> list[zoo.BackboneSpec]:
    build = zoo.lazy("zoo_example.modules:stripe_net")
    return [
        zoo.BackboneSpec(
            "stripe-net", build, 24, "apache-2.0", summary="Two convolutions", options=NetOptions
        )
    ]


@zoo.hookimpl
def zoo_heads() -> list[zoo.HeadSpec]:
    build = zoo.lazy("zoo_example.modules:FocalHead")
    return [zoo.HeadSpec("focal", build, summary="A dense layer with the focal loss", options=FocalOptions)]


@zoo.hookimpl
def zoo_datasets() -> list[zoo.DatasetSpec]:
    read = zoo.lazy("zoo_example.stripes:read")
    return [zoo.DatasetSpec("stripes", read, summary="Faint stripes, across or down", options=StripesOptions)]


@zoo.hookimpl
def zoo_preprocessors() -> list[zoo.PreprocessorSpec]:
    build = zoo.lazy("zoo_example.modules:Levels")
    return [
        zoo.PreprocessorSpec("levels", build, normalises=True, summary="Spread the data's range over -1 to 1")
    ]


@zoo.hookimpl
def zoo_recipes() -> list[zoo.RecipeSpec]:
    return [
        zoo.RecipeSpec("stripes", Path(__file__).with_name("stripes.toml"), "All of this package's plugins")
    ]
