"""Which columns a network's named outputs and further inputs take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from zoo.data.sources.tasks import NAMES, Tasks
from zoo.errors import UsageError
from zoo.graph.specs.edits import AddInputs, AddLayer, SetOutputs
from zoo.recipe.settings import Recipe
from zoo.runtime.extras import ExtraInputs
from zoo.text import some

if TYPE_CHECKING:
    from zoo.graph.network import Network


@dataclass(frozen=True)
class Ports:
    outputs: Mapping[str, int] = field(default_factory=dict)
    """Each one's width, if there are several. 0 where it follows the data."""
    inputs: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The shape of each after the first."""

    @classmethod
    def of(cls, recipe: Recipe, network: Network | None = None) -> Self:
        """As they will be once the recipe's edits are made, which may need to know the data first."""
        widths, outputs, inputs = dict[str, int](), tuple[str, ...](), dict[str, tuple[int, ...]]()
        if network is not None:
            outputs = network.outputs
            widths = {name: shape[0] for name, shape in zip(outputs, network.output_shapes, strict=True)}
            inputs = dict(zip(network.inputs[1:], network.input_shapes[1:], strict=True))
        for edit in recipe.edits:
            if isinstance(edit, SetOutputs):
                outputs = edit.names
            elif isinstance(edit, AddInputs):
                inputs |= edit.shapes
            elif isinstance(edit, AddLayer):
                width = getattr(edit.layer, "n", getattr(edit.layer, "classes", 0))
                widths[edit.name] = width if isinstance(width, int) else 0
        return cls({name: widths.get(name, 0) for name in outputs if outputs[1:]}, inputs)

    def labels(self, recipe: Recipe) -> tuple[str | tuple[str, ...] | None, Tasks | None]:
        """The label columns, and what is known of their tasks."""
        if not self.outputs:
            return recipe.label, recipe.task
        if recipe.label and set(recipe.label) != set(self.outputs):
            raise UsageError(
                f"The outputs {some(list(self.outputs))} take the columns of those names. Leave out `label`."
            )
        given = (
            dict.fromkeys(self.outputs, recipe.task) if isinstance(recipe.task, str) else recipe.task or {}
        )
        return tuple(self.outputs), {
            name: given.get(name, NAMES * (width > 1)) for name, width in self.outputs.items()
        }

    def extra_inputs(self, recipe: Recipe) -> ExtraInputs:
        given = recipe.inputs or {}
        for name in given.keys() - self.inputs.keys():
            raise UsageError(f"`inputs` names {name!r}, which is not one of the network's further inputs.")
        columns = {name: given.get(name, (name,)) for name in self.inputs}
        for name, shape in self.inputs.items():
            if shape != (len(columns[name]),):
                raise UsageError(
                    f"The input {name!r} has shape {shape}, and takes {some(columns[name])}. Name a column for each "
                    f'of its values, as in inputs={{"{name}": ["age", "size"]}}.'
                )
        return columns
