"""Each `GraphBuilder` method as plain data, for recipes and model folders. Importing them needs no torch."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from zoo.errors import UsageError
from zoo.graph.specs.configuration import FineTuneConfiguration, Init
from zoo.graph.specs.layers import LayerSpec, Width
from zoo.options import Options

type Names = Annotated[tuple[str, ...], Field(min_length=1)]
type InputShape = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
type MergeKind = Literal["merge", "add", "subtract", "product", "average", "max"]


class Configure(FineTuneConfiguration):
    op: Literal["fine_tune_configuration"] = "fine_tune_configuration"


class SetFeatureExtractor(Options):
    op: Literal["set_feature_extractor"] = "set_feature_extractor"
    names: Names


class FreezeFeatures(Options):
    op: Literal["freeze_features"] = "freeze_features"


class Unfreeze(Options):
    op: Literal["unfreeze"] = "unfreeze"


class NOutReplace(Options):
    op: Literal["n_out_replace"] = "n_out_replace"
    name: str
    n: Width
    init: Init | None = None
    init_next: Init | None = None
    keep_weights: bool = False


class NInReplace(Options):
    op: Literal["n_in_replace"] = "n_in_replace"
    name: str
    n: Width
    init: Init | None = None
    keep_weights: bool = False


class Remove(Options):
    op: Literal["remove_vertex", "remove_vertex_keep_connections", "remove_vertex_and_connections"]
    name: str


class AddLayer(Options):
    op: Literal["add_layer"] = "add_layer"
    name: str
    layer: LayerSpec
    inputs: Names


class AddVertex(Options):
    op: Literal["add_vertex"] = "add_vertex"
    name: str
    kind: MergeKind
    inputs: Annotated[tuple[str, ...], Field(min_length=2)]


class ReplaceHead(Options):
    op: Literal["replace_head"] = "replace_head"
    layer: LayerSpec


class ReadAtDepths(Options):
    op: Literal["read_at_depths"] = "read_at_depths"
    names: tuple[str, ...] = ()
    count: Annotated[int, Field(ge=1, le=16)] = 4


class ReadPatches(Options):
    op: Literal["read_patches"] = "read_patches"
    names: tuple[str, ...] = ()


class AddInputs(Options):
    op: Literal["add_inputs"] = "add_inputs"
    shapes: Annotated[dict[str, InputShape], Field(min_length=1)]


class SetOutputs(Options):
    op: Literal["set_outputs"] = "set_outputs"
    names: Names


type Edit = Annotated[
    Configure
    | SetFeatureExtractor
    | FreezeFeatures
    | Unfreeze
    | NOutReplace
    | NInReplace
    | Remove
    | AddLayer
    | AddVertex
    | ReplaceHead
    | ReadAtDepths
    | ReadPatches
    | AddInputs
    | SetOutputs,
    Field(discriminator="op"),
]


class Build(Options):
    """The edits of one `GraphBuilder`."""

    edits: tuple[Edit, ...] = ()
    untrained: tuple[str, ...] | None = None
    """Layers that an earlier build made and that were still untrained when this one began."""


def with_classes[Record: Options](record: Record, classes: int | None) -> Record:
    """An edit or layer with the class count in place of the width "classes"."""
    changes: dict[str, object] = {}
    for key, value in record:
        if key == "layer":
            changes[key] = with_classes(value, classes)
        elif key in ("n", "classes") and value == "classes":
            if classes is None:
                raise UsageError(
                    'The width "classes" needs a class count. Give a number, or use apply(edits, classes=n).'
                )
            changes[key] = classes
    return record.model_copy(update=changes)
