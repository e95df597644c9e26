"""The ways to learn, `Solve`, `Remember` and `Steps`, and the `[training]` table that chooses among them."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from zoo.graph.specs.configuration import Activation, Init, Optimizer, Probability
from zoo.options import Options

type Share = Annotated[float, Field(gt=0, lt=1)]


type Schedule = Literal["constant", "cosine", "one_cycle", "linear"]


class Augmentation(Options):
    """Random changes to each training picture. Sizes are shares of the picture's side."""

    flip: bool = False
    """Left to right."""
    flip_vertical: bool = False
    turn: bool = False
    """By any number of quarter turns. A picture that is not square gets half turns."""
    shift: Probability = 0.0
    zoom: Probability = 0.0
    rotate: Annotated[float, Field(ge=0, le=180)] = 0.0
    """In degrees, either way."""
    lighting: Probability = 0.0
    """The greatest change to brightness and to contrast."""
    erase: Probability = 0.0

    def __bool__(self) -> bool:
        return any(value for _, value in self)


class Rates(Options):
    """Peak learning rates, for layers that start from random weights and for those that were trained before."""

    new: NonNegativeFloat | None = None
    trained: NonNegativeFloat | None = None


class Solve(Options):
    """The output layer alone is fitted, to its optimum, on features that are computed once."""

    penalty: NonNegativeFloat | None = None
    """The L2 strength. None chooses it by cross-validation."""
    largest_batch: PositiveInt | None = None
    """Of the frozen layers."""


class Remember(Options):
    """No weight is fitted. The features of good pictures' patches are kept, for new ones to be compared with."""

    largest_batch: PositiveInt | None = None


class _FixedSteps(Options):
    """The settings of `Steps` that have a default. Fine-tuning has other ones, for those that a recipe leaves out."""

    momentum: Probability = 0.9
    epoch_rates: tuple[NonNegativeFloat, ...] = ()
    """A learning rate for each epoch, in place of `learning_rate` and `schedule`. The last one repeats."""
    layer_rates: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """Learning rates by the name of a vertex or of a container."""
    label_smoothing: Probability = 0.0
    patience: PositiveInt | None = None
    """Stop after so many epochs that did not beat the best one."""
    keep: Literal["accuracy", "loss", "last"] = "accuracy"
    validation: Share = 0.15
    """The share of the training samples that chooses the epoch and calibrates, where `valid` can't."""
    refit_epochs: NonNegativeInt = 0
    """After `epochs`, so many more on the training and the validation samples together."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The first trained layer's share of the rate. It grows geometrically, and the last layer has all of it."""
    batch_norm: Literal["update", "frozen"] = "update"
    """Whether batch-norm goes by each batch, or keeps the statistics that it came with."""
    solve_head: bool = True
    """Solve a new linear head on pretrained features, instead of starting it from random weights."""
    zero_head: bool = False
    """Start that head from zero all the same. A solved one fits so well that the other layers get little to learn."""


class Steps(_FixedSteps):
    """All that is not frozen is fitted by minibatches. `steps_for` fills in what a recipe leaves open."""

    optimizer: Optimizer
    learning_rate: Rates
    schedule: Schedule | None
    """None beside `epoch_rates`."""
    epochs: PositiveInt
    batch_size: PositiveInt
    weight_decay: NonNegativeFloat
    epsilon: PositiveFloat | None
    """None for an optimiser that has none."""
    augment: Augmentation


class Training(_FixedSteps):
    """A recipe's `[training]` table. A setting that is None gets a value that suits the network."""

    optimizer: Optimizer | None = None
    learning_rate: NonNegativeFloat | Rates | None = None
    schedule: Schedule | None = None
    epochs: PositiveInt | None = None
    epsilon: PositiveFloat | None = None
    augment: Augmentation | None = None
    batch_size: PositiveInt | None = None
    l2: NonNegativeFloat | None = None
    """The penalty of `Solve`, or the weight decay of `Steps`."""
    balanced: bool = True
    """Give every label the same total weight."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    activation: Activation | None = None
    """With `init`, `dropout` and `seed`, the configuration of the recipe's edits."""
    init: Init | None = None
    dropout: Probability | None = None
    seed: NonNegativeInt | None = None

    @property
    def asks_for_steps(self) -> bool:
        """Whether a setting that only `Steps` has is not at its default."""
        return not STEPS_ONLY.isdisjoint(self.model_dump(exclude_defaults=True))


STEPS_ONLY = (Steps.model_fields.keys() & Training.model_fields.keys()) - {"batch_size"}
