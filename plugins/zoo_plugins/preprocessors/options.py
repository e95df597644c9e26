"""The built-in preprocessors' options. Those of the first stage are the preprocessors themselves."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from zoo.options import Options

if TYPE_CHECKING:
    from zoo.data.pictures.geometry import Geometry

type Fraction = Annotated[float, Field(ge=0, le=1)]


class Stretch(Options):
    def adjust(self, geometry: Geometry) -> Geometry:
        return replace(geometry, fit="stretch")


class Pad(Options):
    fill: int = Field(default=128, ge=0, le=255, description="the padding's grey level")

    def adjust(self, geometry: Geometry) -> Geometry:
        return replace(geometry, fit="pad", fill=self.fill)


class Region(Options):
    left: Fraction = 0.0
    top: Fraction = 0.0
    right: Fraction = 1.0
    bottom: Fraction = 1.0

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        if min(self.right - self.left, self.bottom - self.top) < 0.001:
            raise ValueError("left must be less than right, and top less than bottom")
        return self

    def adjust(self, geometry: Geometry) -> Geometry:
        left, top, right, bottom = geometry.edges
        across = [left + (right - left) * edge for edge in (self.left, self.right)]
        down = [top + (bottom - top) * edge for edge in (self.top, self.bottom)]
        return replace(geometry, region=(across[0], down[0], across[1], down[1]))


class Crop(Options):
    keep: float = Field(default=1.0, ge=0.01, le=1, description="the share of each side that is kept first")

    def adjust(self, geometry: Geometry) -> Geometry:
        if margin := (1 - self.keep) / 2:
            geometry = Region(left=margin, top=margin, right=1 - margin, bottom=1 - margin).adjust(geometry)
        return replace(geometry, fit="crop")


class NormaliseOptions(Options):
    mean: tuple[float, float, float] | None = Field(default=None, description="the backbone's, unless given")
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None


class BgrOptions(Options):
    mean: float | tuple[float, float, float] | None = Field(
        default=None, description="from 0 to 255, in BGR order; the training data's, unless given"
    )


class ZcaOptions(Options):
    epsilon: PositiveFloat = Field(default=1e-6, description="added to each variance")
