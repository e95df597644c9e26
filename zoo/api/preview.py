"""The network that a backbone, a model folder or a recipe stands for, without training anything."""

import os
from typing import Any

from zoo.data.remote.models import named_model
from zoo.data.samples import Dataset
from zoo.fit.assembly.networks import DefaultHead, edited, load_backbone
from zoo.fit.assembly.saved_network import load
from zoo.graph.builder import GraphBuilder
from zoo.graph.network import Network
from zoo.options import Choice
from zoo.preparation.ports import Ports
from zoo.preparation.prepare import input_of, read_for_training
from zoo.preparation.reading import declared_width
from zoo.progress import notice
from zoo.recipe.files import resolve_recipe
from zoo.tasks.catalogue import interpreter_for

_STAND_IN_WIDTH = 10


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
    trained = load(folder.path) if choice and (folder := named_model(choice.name)) else None
    asked = resolve_recipe(recipe, settings if trained else {"backbone": source, **settings})
    changed = recipe or classes or asked.head or asked.freeze or asked.edits or asked.depths or asked.data
    if trained:
        head = DefaultHead("linear", classes or trained.output_shapes[0][0])
        return edited(asked, trained, head)[0] if changed else trained
    # Data is read to learn its shape, unless that could mean a download.
    known, model_input = declared_width(asked.data, asked.dataset), input_of(Dataset(), asked)
    widths: dict[str, int] = {}
    if not known and (asked.data or asked.dataset):
        dataset, task = read_for_training(asked, Ports.of(asked))
        interpreter = interpreter_for(task).for_training(dataset, asked)
        known, widths, model_input = len(interpreter.labels), interpreter.widths, input_of(dataset, asked)
    if changed and not (classes := classes or known):
        notice(f"The head is shown for {_STAND_IN_WIDTH} outputs. Give --classes for another number.")
    choice = asked.backbone or Choice(name=model_input.default_backbone)
    backbone = load_backbone(choice, model_input.network_shape(asked.size), weights=False)
    if not changed:
        return GraphBuilder(backbone).build()
    return edited(asked, backbone, DefaultHead("linear", classes or _STAND_IN_WIDTH, widths))[0]
