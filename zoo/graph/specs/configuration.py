"""Settings that a network carries from surgery into training."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from zoo.options import Options

type Optimizer = Literal["sgd", "nesterov", "adam", "adamw", "adadelta", "muon"]
type Activation = Literal["identity", "relu", "leaky_relu", "tanh", "sigmoid", "gelu", "silu", "elu"]
type Init = Literal["xavier", "relu", "zero"] | Annotated[float, Field(gt=0)]
"""A named scheme, or the standard deviation of normal weights."""
type Probability = Annotated[float, Field(ge=0, lt=1)]


class FineTuneConfiguration(Options):
    """None leaves a setting to its default, and zero means zero. Nothing here reaches a frozen layer."""

    optimizer: Optimizer | None = None
    learning_rate: NonNegativeFloat | None = None
    l2: NonNegativeFloat | None = None
    activation: Activation | None = None
    """For new and re-initialised layers, the output layer aside."""
    init: Init | None = None
    """For new and re-initialised layers."""
    dropout: Probability | None = None
    """The probability to drop a value."""
    seed: NonNegativeInt | None = None
