"""Everything between a decoded picture and an answer, in PyTorch. The ONNX file is a copy of it."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zoo.deploy.contract import Metadata
from zoo.graph.network import Network
from zoo.training.decision import Decision
from zoo.training.preprocessing import Preprocessing


class Scorer(nn.Module):
    """Runs a network, or its trainable part, and gives the logits with the embedding that led to them."""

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


@dataclass
class Classifier:
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    preprocessing: Preprocessing
    network: Network
    backbone: str
    licence: str
    decimal_marks: Mapping[str, str]

    @property
    def metadata(self) -> Metadata:
        return Metadata(
            self.classes,
            self.preprocessing.geometry,
            self.columns,
            self.backbone,
            self.licence,
            self.decimal_marks,
        )

    @torch.no_grad()
    def answer(self, inputs: Tensor, decision: Decision) -> tuple[Tensor, Tensor, Tensor]:
        """What the exported file must say: probabilities, unknown and embedding."""
        scorer = Scorer(self.network, self.network.output_layer).eval()
        values = self.preprocessing(inputs)
        return decision(*scorer(values.clone()), values)
