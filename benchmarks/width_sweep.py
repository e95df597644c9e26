"""Try `n_out_replace` on every convolution and dense layer of four networks.

    python benchmarks/width_sweep.py [--every N] [--keep-weights] [NETWORK ...]

Each edit must build a network that runs and trains, or be refused with the name of the vertex in the way.
Exits with 1 if any graph is broken, or if fewer than 95% of a network's edits build.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import torch
import torchvision
from torch import nn

import zoo
from zoo.graph.editing.resized_modules import widths
from zoo.graph.modules import affine

NETWORKS = ("resnet18", "densenet121", "mobilenet_v3_small", "mobilenet_v3_large", "vgg16")
SHAPE = (3, 32, 32)
Outcome = Literal["built", "refused", "broken"]


def untrained(name: str) -> zoo.Network:
    """A torchvision network whose batch-norms have statistics, so that signals neither vanish nor explode."""
    module = torchvision.models.get_model(name)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module(torch.randn(8, *SHAPE))
    return zoo.GraphBuilder(module, input_shape=SHAPE).build()


def sweep(
    source: zoo.Network, every: int = 1, keep_weights: bool = False
) -> Iterator[tuple[str, Outcome, str]]:
    """Widen and narrow the layers in turn. With `keep_weights`, widen each and compare the outputs."""
    graph = source.current_graph()
    layers = [(name, layer) for name in graph.vertices if (layer := affine(graph.part(name)))]
    pictures = torch.randn(2, *SHAPE)
    with torch.no_grad():
        expected = source(pictures)
    for turn, (name, layer) in enumerate(layers[::every]):
        width = widths(layer)[1] + (5 if keep_weights or turn % 2 else -3)
        try:
            builder = zoo.GraphBuilder(source).n_out_replace(name, width, keep_weights=keep_weights)
        except zoo.UsageError as error:
            yield name, "refused" if "is in the way" in str(error) else "broken", str(error)
            continue
        try:
            network = builder.build()
            assert len(network.get_parameter(f"{name}.weight")) == width, "the layer has another width"
            with torch.no_grad():
                got = network(pictures)
            assert got.shape == (2, *network.output_shapes[0]) and got.isfinite().all(), "a bad output"
            if keep_weights:
                change = (got[:, : expected.shape[1]] - expected).abs().max() / expected.std()
                assert change < 1e-3, f"the outputs moved by {change:.1e} of their spread"
            network.train()(pictures).sum().backward()
            assert all(p.grad is not None for p in network.parameters()), "a parameter has no gradient"
        except Exception as error:
            yield name, "broken", f"{type(error).__name__}: {error}"
        else:
            yield name, "built", ""


def main() -> int:
    parser = argparse.ArgumentParser(description="Try n_out_replace on every layer.")
    parser.add_argument("networks", nargs="*", default=NETWORKS, help="torchvision's names")
    parser.add_argument("--every", type=int, default=1, help="try every Nth layer")
    parser.add_argument("--keep-weights", action="store_true", help="check that widening changes no output")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    passed = True
    for network in arguments.networks:
        counts: Counter[Outcome] = Counter()
        for name, outcome, reason in sweep(untrained(network), arguments.every, arguments.keep_weights):
            counts[outcome] += 1
            if reason:
                print(f"  {name}: {outcome}. {reason}")
        print(f"{network}: {counts['built']} built, {counts['refused']} refused, {counts['broken']} broken")
        passed &= not counts["broken"] and counts["built"] >= 0.95 * counts.total()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
