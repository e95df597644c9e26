"""The modules that vertices are made of.

A module whose class has `is_vertex = True` is never traced inside.
"""

from torch import Tensor, nn
from torch.nn import functional


class Layer(nn.Module):
    """A convolution or `nn.Linear` with its activation, as one vertex that the width edits understand.

    `dropout` is the probability to drop a value of the layer's input.
    """

    is_vertex = True

    def __init__(self, layer: nn.Module, activation: nn.Module | None = None, dropout: float = 0.0) -> None:
        super().__init__()
        self.layer = layer
        self.activation = activation
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        if self.dropout and self.training:
            x = functional.dropout(x, self.dropout)
        x = self.layer(x)
        return x if self.activation is None else self.activation(x)

    def extra_repr(self) -> str:
        return f"dropout={self.dropout}" if self.dropout else ""
