"""What a network will cost to ship and to run."""

import math
import platform
import time
from collections.abc import Callable
from typing import NamedTuple

import onnxruntime

from zoo.cache import Store
from zoo.exporting.convert import check_size, convert, weight_bytes
from zoo.fit.extractors import Body
from zoo.fit.rounding import saved_bytes
from zoo.fit.scorer import Scorer
from zoo.graph.network import Network

_RUNS = 3
_LONGEST_WAIT = 2


class Footprint(NamedTuple):
    megabytes: float
    """Of its weights."""
    milliseconds: float
    """For one sample of the network's size, on one core of this machine, on onnxruntime."""


def footprint(body: Body, network: Network, *, packed: bool, limit: float = math.inf) -> Footprint:
    """This converts the untrained network, so a layer that ONNX lacks is found before the training and not after."""
    check_size(network)
    saved = weight_bytes(body) - len(body.onnx.content) if body.int8 else packed * saved_bytes(network)
    megabytes = (weight_bytes(network) - saved) / 1e6
    if body.cut.linear is None or not body.has_weights or limit < math.inf:
        return Footprint(megabytes, _measured(body, network, limit))
    # A figure that decides nothing is not worth opening a large backbone for again.
    key = body.key(f"milliseconds on {platform.node()} with onnxruntime {onnxruntime.__version__}")
    with Store() as store:
        if not (known := store.get_many([key])[0]):
            store.put_many([(key, known := repr(_measured(body, network, limit)).encode())])
    return Footprint(megabytes, float(known))


def _measured(body: Body, network: Network, limit: float) -> float:
    parts = [(body.onnx, [body.example])]
    if body.cut.linear is None:
        boundary = body.trainable_example()
        parts.append((convert(Scorer(network, body.cut.trainable), boundary, "top", exact=False), boundary))

    def run() -> None:
        for converted, inputs in parts:
            converted.run(*(values[:1] for values in inputs))

    run()  # which opens the sessions
    return milliseconds(run, limit=limit)


def milliseconds(run: Callable[[], object], patience: float = 0.05, limit: float = math.inf) -> float:
    """The quickest of a few runs, or of as many as fit in `patience` seconds.

    Other work on the machine can double the time. So one that is within twice `limit` waits for a quiet moment.
    """
    times: list[float] = []
    while len(times) < _RUNS or sum(times) < (
        _LONGEST_WAIT if 1 < 1000 * min(times) / limit < 2 else patience
    ):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)
