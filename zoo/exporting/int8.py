"""Eight-bit forms of a network. Every scale is fixed or a token's own, so a batch changes no answer.

Weights take seven bits. With eight, x86 processors without VNNI overflow, and give other answers than the rest.
"""

import copy
import math
import tempfile
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization

from zoo.exporting.probing import observe
from zoo.inputs.onnx_builder import OnnxBuilder, OnnxValue
from zoo.runtime.sessions import simplified

_WEIGHTED = ("Conv", "Gemm", "MatMul")
_BETWEEN_CONVOLUTIONS = ("Add", "Clip", "Concat", "GlobalAveragePool", "MaxPool", "Relu")
_TOP_WEIGHT = 63


class Int8:
    """Calibrates once, and then gives the network with any choice of its layers in int8."""

    def __init__(self, network: onnx.ModelProto, batches: Sequence[NDArray[Any]]) -> None:
        self._network = onnx.load_from_string(simplified(network.SerializeToString()))
        graph = self._network.graph
        for number, node in enumerate(graph.node):
            node.name = node.name or f"{node.op_type}_{number}"
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._batches = batches
        layers = [node for node in graph.node if self._is_layer(node)]
        outputs = next(observe(self._network, [node.output[0] for node in layers], batches)) if layers else {}
        work = {node.name: self._work(node, outputs[node.output[0]]) for node in layers}
        in_convolutions = sum(work[node.name] for node in layers if node.op_type == "Conv")
        self.convolutional = 2 * in_convolutions > sum(work.values())
        self._layers = [node for node in layers if self.convolutional or node.op_type != "Conv"]
        self.shares = {node.name: work[node.name] / sum(work.values()) for node in self._layers}
        """Each layer that can be int8, with its share of the network's multiplications."""
        self._calibration = self._ranges() if self.convolutional else self._moments()

    def network(self, layers: Collection[str]) -> onnx.ModelProto:
        network = copy.deepcopy(self._network)
        return self._static(network, layers) if self.convolutional else self._by_token(network, layers)

    def _is_layer(self, node: onnx.NodeProto) -> bool:
        if node.op_type not in _WEIGHTED or not all(name in self._weights for name in node.input[1:]):
            return False
        usual = {"alpha": 1, "beta": 1, "transA": 0}
        plain = all(_attribute(node, name, value) == value for name, value in usual.items())
        return node.op_type == "Conv" or (plain and len(self._weights[node.input[1]].dims) == 2)

    def _work(self, node: onnx.NodeProto, output: NDArray[Any]) -> float:
        width = output.shape[1 if node.op_type == "Conv" else -1]
        return math.prod(self._weights[node.input[1]].dims) * output.size / width

    def _ranges(self) -> Any:
        feeds = ({self._network.graph.input[0].name: batch} for batch in self._batches)
        reader: Any = type("Reader", (), {"get_next": lambda _self: next(feeds, None)})()
        with tempfile.TemporaryDirectory() as scratch:
            onnx.save(self._network, Path(scratch, "network.onnx"))
            calibrator = quantization.create_calibrator(
                Path(scratch, "network.onnx"),
                [*_WEIGHTED, *_BETWEEN_CONVOLUTIONS],
                str(Path(scratch, "observed.onnx")),
                extra_options={"moving_average": True},
            )
            calibrator.collect_data(reader)
            return calibrator.compute_data()

    def _static(self, network: onnx.ModelProto, layers: Collection[str]) -> onnx.ModelProto:
        """Activations stay int8 from one layer to the next. An operation goes with the layer before it."""
        _spread_normalisation(network.graph)
        chosen, inside = [], False
        for node in network.graph.node:
            inside = node.name in layers if node.op_type in _WEIGHTED else inside
            chosen += [node.name] * inside
        quantizer = quantization.QDQQuantizer(
            onnx.shape_inference.infer_shapes(network),
            per_channel=True,
            reduce_range=True,
            weight_qType=quantization.QuantType.QInt8,
            activation_qType=quantization.QuantType.QUInt8,
            tensors_range=copy.deepcopy(self._calibration),
            nodes_to_quantize=chosen,
            nodes_to_exclude=[],
            op_types_to_quantize=[*_WEIGHTED, *_BETWEEN_CONVOLUTIONS],
            extra_options={},
        )
        quantizer.quantize_model()
        quantizer.model.topological_sort()
        return quantizer.model.model

    def _moments(self) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
        """The mean and the deviation of each channel that a layer reads."""
        names = [node.input[0] for node in self._layers]
        sums: dict[str, Any] = dict.fromkeys(names, 0.0)
        for seen in observe(self._network, names, self._batches) if names else ():
            for name, values in seen.items():
                rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
                sums[name] += np.stack([rows.mean(0), np.square(rows).mean(0)]) / len(self._batches)
        return {name: (mean, np.sqrt((square - mean**2).clip(0))) for name, (mean, square) in sums.items()}

    def _by_token(self, network: onnx.ModelProto, layers: Collection[str]) -> onnx.ModelProto:
        graph = OnnxBuilder("int8")
        for node in network.graph.node:
            if node.name in layers:
                self._product(graph, node)
                graph.nodes[-1].output[0] = node.output[0]
            else:
                graph.nodes.append(copy.deepcopy(node))
        used = {name for node in graph.nodes for name in node.input}
        kept = [tensor for name, tensor in self._weights.items() if name in used]
        network.graph.ClearField("node")
        network.graph.ClearField("initializer")
        network.graph.node.extend(graph.nodes)
        network.graph.initializer.extend(kept)
        return network

    def _product(self, graph: OnnxBuilder, node: onnx.NodeProto) -> OnnxValue:
        """A dense layer that scales each token by its own largest value, since a few are far larger than the rest."""
        weight, *bias = (numpy_helper.to_array(self._weights[name]) for name in node.input[1:])
        weight = weight.T if _attribute(node, "transB", 0) else weight
        mean, deviation = self._calibration[node.input[0]]
        # SmoothQuant (Xiao and others, 2023): channels that are large in every token pass half of that to the weights.
        sizes = (np.hypot(mean, deviation), np.sqrt(np.square(weight).mean(1)))
        size, strength = (values + 1e-2 * values.mean() + 1e-12 for values in sizes)
        smoothing = np.sqrt(size / strength).astype(np.float32)
        smoothed = weight * smoothing[:, None]
        steps = np.abs(smoothed).max(0).clip(1e-12) / _TOP_WEIGHT
        whole = np.rint(smoothed / steps)
        # What rounding the weights adds to the average token is taken off the bias.
        offset = sum(bias) + mean / smoothing @ (smoothed - whole * steps)

        tokens = OnnxValue(node.input[0], graph) * (1 / smoothing)
        peak = graph.op("Max", graph.op("ReduceMax", graph.op("Abs", tokens), [-1]), 1e-12)
        rounded = graph.op("QuantizeLinear", tokens / peak, 1 / 127, np.uint8(128))
        product = graph.op("MatMulInteger", rounded, whole.astype(np.int8), np.uint8(128))
        scaled = graph.op("Cast", product, to=TensorProto.FLOAT) * (steps / 127).astype(np.float32)
        return scaled * peak + offset.astype(np.float32)


def _spread_normalisation(graph: onnx.GraphProto) -> None:
    """Repeat its constants along a row. int8 pictures lie channels-last, where loops over three values are slow."""
    shape = [dim.dim_value for dim in graph.input[0].type.tensor_type.shape.dim]
    first = takewhile(lambda node: node.op_type in ("Transpose", "Cast", "Div", "Sub"), graph.node)
    names = {name for node in first for name in node.input}
    for tensor in graph.initializer:
        if tensor.name in names and list(tensor.dims) == [3, 1, 1] and len(shape) == 4:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).repeat(shape[2], 2), tensor.name)
            )
            del graph.value_info[:]


def _attribute(node: onnx.NodeProto, name: str, default: Any) -> Any:
    return next((onnx.helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)
