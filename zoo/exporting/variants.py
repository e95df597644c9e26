"""Other forms of a file's network: int8, float16 and fixed-size."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from zoo.errors import UsageError
from zoo.exporting.probing import observe
from zoo.progress import bar
from zoo.runtime.sessions import simplified

type Variant = tuple[onnx.ModelProto, list[str]]
"""A changed network, and the layers that it leaves in float32."""
_MOST_IN_FLOAT = 0.6
"""With more than this share of the work in float, int8 is no longer worth having."""


def for_one_input(part: onnx.ModelProto) -> onnx.ModelProto:
    """With the batch's size known, all arithmetic on shapes becomes constants."""
    part = copy.deepcopy(part)
    del part.graph.value_info[:]
    for given in part.graph.input:
        if given.type.tensor_type.elem_type != onnx.TensorProto.INT64:  # else it is a shape, not a batch
            given.type.tensor_type.shape.dim[0].dim_value = 1
    return onnx.load_from_string(simplified(part.SerializeToString()))


def half_variants(network: onnx.ModelProto, batches: Sequence[NDArray[Any]]) -> Iterator[Variant]:
    from zoo.exporting.half import in_half

    yield in_half(network, batches), []


def int8_variants(network: onnx.ModelProto, batches: Sequence[NDArray[Any]]) -> Iterator[Variant]:
    """First with every layer in int8, then with more and more of the most sensitive ones in float."""
    from zoo.exporting.int8 import Int8

    int8 = Int8(network, batches)
    if not int8.shares:
        raise UsageError("This model has no layer before its head, so int8 has nothing to speed up.")
    yield int8.network(int8.shares), []

    def outputs(variant: onnx.ModelProto) -> NDArray[Any]:
        (values,) = observe(variant, [output.name for output in variant.graph.output], batches[:1])
        return np.concatenate(list(values.values()), None)

    exact, harm = outputs(network), {}
    with bar("Finding sensitive layers", len(int8.shares), "layers") as advance:
        for layer, share in int8.shares.items():
            harm[layer] = np.square(outputs(int8.network([layer])) - exact).sum() / share
            advance(1)
    ranked = sorted(harm, key=lambda layer: -harm[layer])
    in_float = np.cumsum([int8.shares[layer] for layer in ranked])
    counts = np.searchsorted(in_float, _MOST_IN_FLOAT / np.array([16, 8, 4, 2, 1])).clip(1)
    for count in np.unique(counts[counts < len(ranked)]):
        yield int8.network(ranked[count:]), ranked[:count]
