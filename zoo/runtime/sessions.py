"""onnxruntime sessions, on the device that truly works."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from zoo.devices import has_gpu, requested_device
from zoo.errors import ZooError
from zoo.progress import notice
from zoo.resources import cpu_count

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CPU_BATCH_VALUES, GPU_BATCH_VALUES = 2**18, 2**24
"""A CPU is fastest when each core runs a small batch of its own, whose activations stay in its cache."""
_FATAL_ONLY = 4
_TO_GPU_WHEEL = "run `pip uninstall onnxruntime onnxruntime-gpu`, then `pip install onnxruntime-gpu`"


def open_session(
    model: Path | bytes, device: str | None = None, *, threads: int | None = None
) -> onnxruntime.InferenceSession:
    """CUDA where it works, else the CPU. Asking for "cuda" where it does not work is an error.

    `threads` is how many share each run on the CPU. By default all cores do.
    """
    device = requested_device(device)
    if device == "cuda" or (device == "auto" and not (has_gpu() and _is_int8(model))):
        try:
            _check_cuda()
            return _cuda_session(model)
        except ZooError as problem:
            if device == "cuda":
                raise ZooError(
                    f"CUDA was asked for, but {problem}. Use `--device cpu` to do without."
                ) from None
    return onnxruntime.InferenceSession(model, _options(threads), providers=[CPU], enable_fallback=False)


def run_session(
    session: onnxruntime.InferenceSession,
    name: str,
    batch: NDArray[Any],
    extras: Mapping[str, NDArray[Any]] = {},
) -> Sequence[NDArray[Any]]:
    # Not through IO binding, whose copy to a GPU may still be under way when another thread's stream reads it.
    try:
        return session.run(None, {name: np.ascontiguousarray(batch), **extras})
    except Exception as error:  # onnxruntime's errors share no base class
        if CUDA not in session.get_providers():
            raise
        raise ZooError(f"The model failed on the GPU ({error}). Use `--device cpu` to do without.") from error


def simplified(model: bytes) -> bytes:
    """The model with its constants folded, batch-norm among them, and still of standard operators."""
    options = _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(path := Path(scratch, "simplified.onnx"))
        onnxruntime.InferenceSession(model, options, providers=[CPU])
        return path.read_bytes()


def _options(threads: int | None = None) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY  # errors come as exceptions too
    options.intra_op_num_threads = threads or cpu_count()
    # Between runs, idle workers would spin on the cores that are decoding the next batch.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _is_int8(model: Path | bytes) -> bool:
    """CUDA lacks kernels for such layers, and would copy each one's input and output to the CPU."""
    return b"QuantizeLinear" in (model if isinstance(model, bytes) else model.read_bytes())


@cache
def _check_cuda() -> None:
    """cuDNN loads only at the first convolution, and the wheel has no code for some cards, so one is run."""
    if CUDA not in onnxruntime.get_available_providers():
        if clash := wheel_clash():
            notice(f"No GPU can be used: {clash}.")
        raise ZooError(f"this onnxruntime has no CUDA support: {_TO_GPU_WHEEL}")
    if not has_gpu():
        raise ZooError("no NVIDIA GPU and driver were found")
    import onnx  # slow to import

    header = '<ir_version: 8, opset_import: ["": 18]> probe (float[1, 1, 3, 3] x) => (float[1, 1, 1, 1] y)'
    session = _cuda_session(onnx.parser.parse_model(header + "{ y = Conv(x, x) }").SerializeToString())
    try:
        session.run(None, {"x": np.ones((1, 1, 3, 3), np.float32)})
    except Exception as error:  # onnxruntime's errors share no base class
        raise ZooError(f"onnxruntime can't compute on this GPU ({error})") from error


def _cuda_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    try:
        with redirect_stdout(StringIO()):  # it prints each library that it fails to find
            onnxruntime.preload_dlls()
        settings = {
            "device_id": int(os.environ.get("LOCAL_RANK", "0")),
            "use_tf32": 0,  # it would move answers away from those that were verified
            "cudnn_conv_algo_search": "HEURISTIC",  # the default times every kernel at each new batch size
        }
        providers = [(CUDA, settings), CPU]
        session = onnxruntime.InferenceSession(model, _options(), providers=providers, enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no base class
        raise ZooError(f"onnxruntime could not start it ({error})") from error
    if CUDA not in session.get_providers():
        raise ZooError(
            f"onnxruntime {onnxruntime.__version__} could not load its CUDA and cuDNN libraries. From 1.27 it needs "
            'CUDA 13 and a driver of 580 or later; for CUDA 12, run `pip install "onnxruntime-gpu<1.27"`'
        )
    return session


def wheel_clash() -> str | None:
    """The problem and its cure, if both onnxruntime wheels are installed."""
    from importlib.metadata import distributions  # slow to import, and seldom needed

    if all(any(distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        return f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's files: {_TO_GPU_WHEEL}"
    return None
