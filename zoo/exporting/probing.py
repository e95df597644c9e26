"""Looks at the values inside a network."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from numpy.typing import NDArray

from zoo.runtime.sessions import open_session


def observe(
    network: onnx.ModelProto, names: Iterable[str], batches: Iterable[NDArray[Any]]
) -> Iterator[dict[str, NDArray[Any]]]:
    """The named tensors, for each batch."""
    network, wanted = copy.deepcopy(network), list(dict.fromkeys(names))
    shown = {output.name for output in network.graph.output}
    network.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name not in shown)
    session = open_session(network.SerializeToString(), "cpu")
    for batch in batches:
        yield dict(zip(wanted, session.run(wanted, {network.graph.input[0].name: batch}), strict=True))
