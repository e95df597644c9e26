"""Distillation by features, as in FitNets (Romero and others, 2015)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WEIGHT = 10
"""Of the cosine distance, beside the task's loss. Set on Flowers-102."""


class Lessons(nn.Module):
    """A linear map of the student's embedding should point as the teacher's features do. It is not exported."""

    features: Tensor

    def __init__(self, features: Tensor, labelled: int, projection: nn.Linear) -> None:
        """`features` has a row for each training sample. The first `labelled` of them have a target too."""
        super().__init__()
        self.projection, self.labelled = projection, labelled
        self.register_buffer("features", features, persistent=False)

    def loss(self, projected: Tensor, indices: Tensor) -> Tensor:
        return _WEIGHT * (1 - functional.cosine_similarity(projected, self.features[indices])).mean()


class Student(nn.Module):
    """Gives a `Scorer`'s outputs, and its projected embedding."""

    def __init__(self, scorer: nn.Module, projection: nn.Linear) -> None:
        super().__init__()
        self.scorer, self.projection = scorer, projection

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        outputs, embedding = self.scorer(*inputs)
        return outputs, self.projection(embedding)


def new_projection(student_width: int, teacher_width: int, seed: int) -> nn.Linear:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return nn.Linear(student_width, teacher_width)
