"""Where PyTorch runs, and at what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from zoo.devices import requested_device
from zoo.errors import ZooError
from zoo.parallel import cpu_count


@dataclass(frozen=True)
class Device:
    place: torch.device
    dtype: torch.dtype
    """The precision of convolutions and matrix products."""

    @property
    def is_cuda(self) -> bool:
        return self.place.type == "cuda"

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.place.type, self.dtype if mixed else None, enabled=mixed)

    def put(self, tensor: Tensor) -> Tensor:
        """Start a copy to the device, without waiting for it."""
        if self.is_cuda and not tensor.is_cuda:
            return tensor.pin_memory().to(self.place, non_blocking=True)
        return tensor

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.place) if self.is_cuda else "CPU"
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"


def choose_device(device: str | None, precision: str = "auto") -> Device:
    name = requested_device(device)
    cuda = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not cuda:
        cause = (
            "no usable NVIDIA GPU was found" if torch.version.cuda else "this PyTorch was built without it"
        )
        raise ZooError(f"CUDA was asked for, but {cause}. Use `--device cpu` to do without.")
    if precision == "auto":
        precision = _fastest_precision(cuda)
    return Device(torch.device("cuda" if cuda else "cpu"), getattr(torch, precision))


def _fastest_precision(cuda: bool) -> str:
    """Half precision only where there are instructions for it: emulated, it is slower than float32."""
    if cuda:
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    # oneDNN also says yes to AVX-512 without the bfloat16 instructions.
    emulated = torch.cpu._is_avx512_supported() and not torch.cpu._is_avx512_bf16_supported()
    usable = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return "bfloat16" if usable and not emulated else "float32"


@contextmanager
def running_on(device: Device, seed: int) -> Iterator[None]:
    """Seed PyTorch and fit its threads to the container, and give the caller's own state back afterwards."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, cpu_count()))
    try:
        with torch.random.fork_rng([device.place] if device.is_cuda else []), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    except torch.OutOfMemoryError as error:
        raise ZooError(
            "The GPU ran out of memory. Lower `--batch-size` or `--size`, freeze more of the network with "
            "`--freeze`, or use `--device cpu`."
        ) from error
    finally:
        torch.set_num_threads(threads)
