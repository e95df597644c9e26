"""A network's architecture as plain data, from which it is built again with no pickle."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from zoo.errors import ZooError
from zoo.graph import limits
from zoo.graph.backbones import build_backbone
from zoo.graph.builder import GraphBuilder
from zoo.graph.network import Network
from zoo.graph.specs.edits import AddLayer, Build, InputShape, ReplaceHead
from zoo.graph.specs.layers import OwnModule
from zoo.options import Choice, Options
from zoo.protocols import BackboneRequest


class Blueprint(Options):
    """A stored format. It names plugins and layer kinds, and never code."""

    backbone: Choice | None = None
    input_shape: InputShape
    """The shape that the backbone was made for, before any edit."""
    builds: Annotated[tuple[Build, ...], Field(min_length=1)]
    own_modules: bool = False


def blueprint(network: Network) -> dict[str, Any]:
    """What `rebuild` needs, ready for JSON."""
    backbone = network.backbone
    choice = backbone.choice if backbone else None
    added = (edit.layer for edit in network.edits if isinstance(edit, AddLayer | ReplaceHead))
    plan = Blueprint(
        backbone=choice,
        input_shape=backbone.input_shape if backbone else network.input_shapes[0],
        builds=network.builds,
        own_modules=choice is None or any(isinstance(layer, OwnModule) for layer in added),
    )
    return plan.model_dump(mode="json", exclude_none=True)


@limits.relaxed()
def rebuild(blueprint: Mapping[str, Any]) -> Network:
    """The same architecture, with the same vertices frozen, ready for `load_state_dict`."""
    plan = Blueprint.parse(blueprint, "The network's blueprint")
    if plan.own_modules or plan.backbone is None:
        raise ZooError(
            "This network holds modules of your own, which a model folder does not store. Build the network "
            "again as you did for training, and open the folder with `zoo.load(dir, network=...)`."
        )
    backbone = build_backbone(plan.backbone, BackboneRequest(plan.input_shape, weights=False))
    network = GraphBuilder(backbone).apply(plan.builds[0].edits).build()
    for build in plan.builds[1:]:
        network.mark_trained(but=build.untrained or ())
        network = GraphBuilder(network).apply(build.edits).build()
    network.mark_trained()
    return network
