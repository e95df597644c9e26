"""The network that a backbone, a model folder or a recipe stands for, without training anything."""

import os
from typing import Any

from zoo.graph.builder import GraphBuilder
from zoo.graph.network import Network
from zoo.options import Choice
from zoo.progress import notice
from zoo.registry import registry
from zoo.training.assembly import build_network, load_backbone, model_folder
from zoo.training.folder import load
from zoo.training.recipe import resolve_recipe

_STAND_IN_CLASSES = 10


def preview(
    source: str | dict[str, Any] | None,
    recipe: str | os.PathLike[str] | None = None,
    classes: int | None = None,
    **settings: Any,
) -> Network:
    """A backbone as it comes or, given anything that a run would change, as that run would build it.

    Only a model folder's network has trained weights.
    """
    choice = None if source is None else Choice.parse(source, "The backbone")
    trained = load(folder) if (folder := model_folder(choice)) else None
    asked = resolve_recipe(recipe, settings if trained else {"backbone": source, **settings})
    changed = recipe or classes or asked.head or asked.freeze or asked.edits or asked.data
    if trained:
        return build_network(asked, trained, classes or trained.output_shapes[0][0]) if changed else trained
    # Data is read to learn its shape, unless that could mean a download.
    known, columns = registry().class_count(asked.data, asked.dataset), 0
    if not known and (asked.data or asked.dataset):
        dataset = registry().dataset(asked.data, asked.dataset, label=asked.label, like=asked.reader)
        known, columns = len(dataset.classes), len(dataset.columns)
    if changed and not (classes := classes or known):
        notice(f"The head is shown for {_STAND_IN_CLASSES} classes. Give --classes for another number.")
    backbone = load_backbone(asked, columns=columns, weights=False)
    return (
        build_network(asked, backbone, classes or _STAND_IN_CLASSES)
        if changed
        else GraphBuilder(backbone).build()
    )
