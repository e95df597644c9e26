"""One real run of a module, which shows what tracing can't see and checks what it found."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from zoo.graph import limits
from zoo.graph.runner import Runner
from zoo.graph.shapes import BATCHES, Shape
from zoo.graph.structure import Graph, mapped, members_of, without_weights


class Example:
    """What a module and its children give for random inputs, in inference mode."""

    def __init__(self, source: nn.Module, shapes: Mapping[str, Shape]) -> None:
        self.layouts: dict[str, Any] = {}
        """Each module's first result by its path, with an ellipsis in place of each tensor."""
        module, generator = without_weights(source).eval(), torch.Generator().manual_seed(0)
        for path, child in module.named_modules():
            if not isinstance(child, torch.jit.ScriptModule):
                child.register_forward_hook(partial(self._note, path))
        like = Graph({}, [], {"": source}).like()
        self._draw = lambda: [
            torch.randn(BATCHES[0], *shape, generator=generator.manual_seed(place)).to(like)
            for place, shape in enumerate(shapes.values())
        ]
        self._outputs = self._run(module)

    def _note(self, path: str, _module: nn.Module, _inputs: Any, result: Any) -> None:
        self.layouts.setdefault(path, mapped(result, Tensor, lambda _tensor: ...))

    def _run(self, network: Callable[..., Any]) -> list[Tensor] | None:
        try:
            with (
                limits.running("The network", BATCHES[0]),
                torch.no_grad(),
                torch.random.fork_rng(devices=[]),
            ):
                torch.default_generator.manual_seed(0)
                return members_of(network(*self._draw()), Tensor)
        except limits.TooLarge:
            raise
        except Exception:  # The caller's code fails in any way. Finding shapes will name the vertex.
            return None

    def contradicts(self, graph: Graph) -> bool:
        """Whether the module ran, and its graph fails or gives something else."""
        if self._outputs is None:
            return False
        outputs = self._run(without_weights(Runner(graph)).eval())
        # A graph leaves out the results that are constants.
        return not outputs or not all(any(_same(got, own) for own in self._outputs) for got in outputs)


def _same(got: Tensor, expected: Tensor) -> bool:
    if got.shape != expected.shape:
        return False
    got, expected = got.float().nan_to_num(), expected.float().nan_to_num()
    # Against the whole tensor's size, since another kernel may round in another way.
    return bool((got - expected).norm() <= 1e-2 * expected.norm())
