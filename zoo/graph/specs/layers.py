"""Layers as plain data. Each infers its input width when it is added. Importing them needs no torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from zoo.errors import UsageError
from zoo.graph.specs import configuration
from zoo.graph.specs.configuration import Init, Probability
from zoo.options import Choice, Options

type Width = PositiveInt | Literal["classes"]
"""A number of outputs. In a recipe, "classes" stands for the dataset's class count."""


class BaseLayer(Options):
    """Fields declared with `kw_only=False` may be given by position."""

    def __init__(self, *values: Any, **fields: Any) -> None:
        if values:
            own = type(self)
            names = [name for name, field in own.model_fields.items() if field.kw_only is False]
            if len(values) > len(names):
                raise UsageError(f"{own.__name__} takes {', '.join(names) or 'nothing'} by position.")
            fields = dict(own.parse(dict(zip(names, values, strict=False), **fields), own.__name__))
        super().__init__(**fields)


class Weighted(BaseLayer):
    """A layer with weights. Its own settings win over the `FineTuneConfiguration`."""

    init: Init | None = None
    dropout: Probability | None = None
    """The probability to drop a value of the layer's input."""
    learning_rate: NonNegativeFloat | None = None
    l2: NonNegativeFloat | None = None


class Dense(Weighted):
    """A fully connected layer with its activation. A feature map is flattened on the way in."""

    kind: Literal["dense"] = "dense"
    n: Width = Field(kw_only=False)
    activation: configuration.Activation | None = None
    bias: bool = True


class Conv(Weighted):
    """A two-dimensional convolution with its activation."""

    kind: Literal["conv"] = "conv"
    n: Width = Field(kw_only=False)
    kernel: PositiveInt = Field(default=3, kw_only=False)
    stride: PositiveInt = 1
    padding: NonNegativeInt | Literal["same"] = 0
    activation: configuration.Activation | None = None
    bias: bool = True


class Head(Weighted):
    """A head plugin, which gives logits. A feature map or a row of tokens is averaged on the way in."""

    kind: Literal["head"] = "head"
    choice: Annotated[Choice | str, Field(union_mode="left_to_right")] = Field(kw_only=False)
    classes: Width = Field(default="classes", kw_only=False)


class Pool(BaseLayer):
    size: PositiveInt = Field(default=2, kw_only=False)
    stride: PositiveInt | None = None
    """None means the size."""
    padding: NonNegativeInt = 0


class MaxPool(Pool):
    kind: Literal["max_pool"] = "max_pool"


class AveragePool(Pool):
    kind: Literal["average_pool"] = "average_pool"


class GlobalPool(BaseLayer):
    """Reduces a feature map, or a row of tokens, to `[batch, features]`."""

    kind: Literal["global_pool"] = "global_pool"
    mode: Literal["average", "max"] = Field(default="average", kw_only=False)


class BatchNorm(BaseLayer):
    kind: Literal["batch_norm"] = "batch_norm"


class Dropout(BaseLayer):
    kind: Literal["dropout"] = "dropout"
    p: Probability = Field(default=0.5, kw_only=False)
    """The probability to drop a value."""


class Flatten(BaseLayer):
    kind: Literal["flatten"] = "flatten"


class Activation(BaseLayer):
    kind: Literal["activation"] = "activation"
    function: configuration.Activation = Field(kw_only=False)


class OwnModule(BaseLayer):
    """Stands for the caller's own `nn.Module` in the record of edits. It can't be built from data."""

    kind: Literal["own_module"] = "own_module"
    type: str
    """The class's name, which is only ever shown."""


type LayerSpec = Annotated[
    Dense
    | Conv
    | Head
    | MaxPool
    | AveragePool
    | GlobalPool
    | BatchNorm
    | Dropout
    | Flatten
    | Activation
    | OwnModule,
    Field(discriminator="kind"),
]
