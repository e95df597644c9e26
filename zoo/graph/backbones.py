"""Builds a backbone by name, within the limits on size."""

import os
from dataclasses import replace
from typing import Any

from zoo.graph import limits
from zoo.options import Choice
from zoo.protocols import Backbone, BackboneRequest
from zoo.registry import registry


def build_backbone(choice: Choice, request: BackboneRequest) -> Backbone:
    spec, options = registry().resolve("backbones", choice)
    limits.check_input(request.input_shape or ())
    with limits.building(choice.name):
        built: Backbone = spec.factory(options, request)
    return built if built.choice else replace(built, choice=choice)


def backbone(
    name: str | os.PathLike[str], size: int | tuple[int, int] | None = None, **options: Any
) -> Backbone:
    """Load a backbone by short name, timm name or path. `size` is a side, or `(width, height)`, in pixels."""
    width, height = size if isinstance(size, tuple) else (size, size)
    request = BackboneRequest((3, height, width) if width and height else None)
    return build_backbone(Choice(name=os.fspath(name), **options), request)
