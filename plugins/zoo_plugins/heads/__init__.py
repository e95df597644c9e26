"""Built-in heads."""

from pydantic import Field, PositiveFloat, PositiveInt

from zoo.graph.specs.configuration import Probability
from zoo.hookspecs import hookimpl
from zoo.options import Options
from zoo.protocols import HeadSpec, lazy


class MlpOptions(Options):
    width: PositiveInt = Field(default=512, description="of each hidden layer")
    layers: PositiveInt = Field(default=1, le=100, description="hidden layers")
    dropout: Probability = 0.1


class CosineOptions(Options):
    scale: PositiveFloat = Field(default=16.0, description="the logit of a cosine of 1")


@hookimpl
def zoo_heads() -> list[HeadSpec]:
    return [
        HeadSpec("linear", lazy(f"{__name__}.modules:linear"), summary="One dense layer, solved by L-BFGS"),
        HeadSpec(
            "mlp", lazy(f"{__name__}.modules:mlp"), summary="Hidden layers with GELU", options=MlpOptions
        ),
        HeadSpec(
            "cosine",
            lazy(f"{__name__}.modules:Cosine"),
            summary="The cosine to a learnt prototype of each class",
            options=CosineOptions,
        ),
    ]
