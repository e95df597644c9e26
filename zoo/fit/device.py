"""Where PyTorch runs, and at what precision."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from zoo import private_api
from zoo.devices import has_gpu, requested_device
from zoo.errors import UsageError, ZooError
from zoo.progress import notice
from zoo.resources import cpu_count, local_world_size
from zoo.text import counted

_TO_INSTALL = (
    "run `pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu{}`"
)


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    dtype: torch.dtype
    """The precision of convolutions and matrix products."""

    @property
    def is_cuda(self) -> bool:
        return self.torch_device.type == "cuda"

    @property
    def is_cpu(self) -> bool:
        return self.torch_device.type == "cpu"

    @property
    def prefers_onnxruntime(self) -> bool:
        """In float32 on a CPU, onnxruntime runs frozen layers faster than PyTorch."""
        return self.is_cpu and self.dtype == torch.float32

    def wait(self) -> None:
        """Until the work that is queued has been done."""
        if not self.is_cpu:
            torch.accelerator.synchronize(self.torch_device)

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.torch_device.type, self.dtype if mixed else None, enabled=mixed)

    def put(self, tensor: Tensor) -> Tensor:
        """Start a copy to the device. It has a stream of its own, so it runs beside the last batch's work."""
        if not self.is_cuda or tensor.is_cuda:
            return tensor.to(self.torch_device)
        with torch.cuda.stream(self._copies):
            copy = tensor.pin_memory().to(self.torch_device, non_blocking=True)
        work = torch.cuda.current_stream(self.torch_device)
        work.wait_stream(self._copies)
        copy.record_stream(work)
        return copy

    @cached_property
    def _copies(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.torch_device)

    def __str__(self) -> str:
        name = (
            torch.cuda.get_device_name(self.torch_device) if self.is_cuda else self.torch_device.type.upper()
        )
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"


def choose_device(device: str | None, precision: str = "auto") -> Device:
    name = requested_device(device)
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise ZooError("MPS was asked for, but it needs a Mac with Apple silicon. Use `--device cpu`.")
        return Device(torch.device("mps"), getattr(torch, "float32" if precision == "auto" else precision))
    cause = "the CPU was asked for" if name == "cpu" else cuda_problem()
    cuda = cause is None
    if name == "cuda" and not cuda:
        raise ZooError(f"CUDA was asked for, but {cause}. Use `--device cpu` to do without.")
    if name == "auto" and not cuda and has_gpu():
        notice(f"Training runs on the CPU, since {cause}.")
    if precision == "auto":
        precision = _fastest_precision(cuda)
    return Device(
        torch.device("cuda", _own_gpu()) if cuda else torch.device("cpu"), getattr(torch, precision)
    )


def cuda_problem() -> str | None:
    """Why PyTorch can't use CUDA, with the cure."""
    if not torch.cuda.is_available():
        if not has_gpu():
            return "no NVIDIA GPU and driver were found"
        if not torch.version.cuda:
            return f"this PyTorch was built without CUDA: {_TO_INSTALL.format(130)}"
        return f"the driver is too old for CUDA {torch.version.cuda}: update it, or {_TO_INSTALL.format(126)}"
    try:  # a card that is too old for this build counts as available
        torch.ones(1, device=torch.device("cuda", _own_gpu())).add(1).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        return (
            f"this PyTorch can't compute on the GPU ({reason}). For an older card, {_TO_INSTALL.format(126)}"
        )
    return None


def _own_gpu() -> int:
    if local_world_size() > torch.cuda.device_count():
        raise UsageError(
            f"{local_world_size()} processes were started for {counted(torch.cuda.device_count(), 'GPU')}. "
            "Use `torchrun --nproc-per-node gpu`."
        )
    return int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))


def _fastest_precision(cuda: bool) -> str:
    """Half precision only where there are instructions for it: emulated, it is slower than float32."""
    if cuda:
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return "bfloat16" if private_api.cpu_has_bfloat16() else "float32"


@contextmanager
def running_on(device: Device, seed: int) -> Iterator[None]:
    """Seed PyTorch and fit its threads to the container, and give the caller's own state back afterwards."""
    threads, cudnn = torch.get_num_threads(), torch.backends.cudnn
    settings = cudnn.benchmark, cudnn.allow_tf32
    cudnn.benchmark = True  # batches have few shapes, so choosing their kernels pays
    cudnn.allow_tf32 = False  # so that float32 is float32
    torch.set_num_threads(min(threads, cpu_count()))
    try:
        with (
            torch.cuda.device(device.torch_device if device.is_cuda else -1),
            torch.random.fork_rng([device.torch_device] if device.is_cuda else []),
            torch.enable_grad(),
        ):
            torch.manual_seed(seed)
            yield
    except torch.OutOfMemoryError as error:
        raise ZooError(
            "The GPU ran out of memory. Lower `--size`, freeze more of the network with "
            "`--freeze`, or use `--device cpu`."
        ) from error
    finally:
        torch.set_num_threads(threads)
        cudnn.benchmark, cudnn.allow_tf32 = settings


def to_device[M: nn.Module](module: M, device: Device, *, channels_last: bool) -> M:
    """Move a module, and lay out its weights."""
    for weight in module.to(device.torch_device).parameters():
        # On a CPU, fused optimisers step through memory as it lies, and would garble a slice of another tensor.
        weight.data = weight.data.contiguous()
    for layer in module.modules():
        if channels_last and isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return module


def copy_to_run[M: nn.Module](module: M, device: Device, *, channels_last: bool) -> M:
    """A copy on the device that will not be trained."""
    module = to_device(copy.deepcopy(module), device, channels_last=channels_last)
    for layer in module.modules():
        if type(layer) in (nn.Linear, nn.Conv2d):
            layer.to(device.dtype)  # autocast would convert these weights again for every batch
    return module
