"""Gives a network's output together with its embedding."""

from torch import Tensor, nn


class Scorer(nn.Module):
    """Runs a network, or its trainable part, and also gives what its output layer was given."""

    def __init__(self, part: nn.Module, output_layer: nn.Module) -> None:
        super().__init__()
        self.part = part
        self._output_layer = (output_layer,)  # in a tuple, so that it is not registered a second time

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        with self._output_layer[0].register_forward_pre_hook(lambda _layer, given: seen.append(given[0])):
            outputs = self.part(*inputs)
        embedding = seen[-1].flatten(2).mean(2) if seen[-1].dim() > 2 else seen[-1]
        return outputs if isinstance(outputs, Tensor) else outputs[0], embedding
