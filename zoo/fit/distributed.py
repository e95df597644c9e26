"""The processes that `torchrun` starts. Each function also serves a lone process, for which it does nothing."""

import atexit
import io
import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.nn import functional as differentiable
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from zoo.errors import UsageError, ZooError
from zoo.progress import hushed

_PATIENCE = timedelta(hours=12)
"""The others wait while the first process exports and evaluates."""
_PART_BYTES = 2**28


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, of which only the first prints.

    The group lasts as long as the process, since a second one hangs on the first one's addresses. After a failure
    it is not closed at all: NCCL would wait for processes that are themselves waiting.
    """
    if int(os.environ.get("WORLD_SIZE", "1")) > world_size():
        nccl = torch.cuda.is_available() and dist.is_nccl_available()
        dist.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=_PATIENCE)
        # Gloo's threads need Python's lock to drop their last tensors, and abort the process if it has begun to exit.
        atexit.register(time.sleep, 0.2)
        atexit.register(_leave)
    try:
        with hushed(not is_main()):
            yield
    except BaseException:
        atexit.unregister(_leave)
        raise


def _leave() -> None:
    _on_cpus.cache_clear()
    if world_size() > 1:
        dist.destroy_process_group()


@cache
def _on_cpus() -> Any:
    """A group for tensors on the CPU, which one that the caller made for NCCL can't carry."""
    return dist.new_group(timeout=_PATIENCE, backend="gloo")


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def is_main() -> bool:
    return rank() == 0


def from_main[Result](work: Callable[[], Result]) -> Result:
    """Only the first process does the work. All get its result, which is plain data and tensors, or its error."""
    if world_size() == 1:
        return work()
    file = io.BytesIO()
    if is_main():
        try:
            torch.save((work(), None, None), file)
        except ZooError as error:
            torch.save((None, str(error), isinstance(error, UsageError)), file)
    size = torch.tensor(file.tell())
    dist.broadcast(size, 0, _on_cpus())
    data = bytearray(file.getvalue() if is_main() else int(size))
    dist.broadcast(torch.frombuffer(data, dtype=torch.uint8), 0, _on_cpus())
    result, problem, is_misuse = torch.load(io.BytesIO(data), "cpu", weights_only=True)
    if problem:
        raise (UsageError if is_misuse else ZooError)(problem)
    return result


def check_alike(data_key: str) -> None:
    if data_key != from_main(lambda: data_key):
        raise ZooError(f"Process {rank()} found other data than the first. Give every machine the same copy.")


def all_reduce(tensor: Tensor) -> Tensor:
    """Replace a tensor by the sum of all processes'."""
    if world_size() > 1:
        for part in tensor.view(-1).split(_PART_BYTES // tensor.element_size()):
            dist.all_reduce(part, group=None if part.is_cuda else _on_cpus())
    return tensor


def all_gather(rows: Tensor, positions: Sequence[int], total: int) -> Tensor:
    """All processes' rows, each at its position. Every position must belong to exactly one process."""
    if world_size() == 1:
        return rows
    whole = rows.new_zeros(total, *rows.shape[1:])
    whole[list(positions)] = rows
    return all_reduce(whole)


def data_parallel(module: nn.Module) -> nn.Module:
    if world_size() == 1:
        return module
    group = None if next(module.parameters()).is_cuda else _on_cpus()
    with warnings.catch_warnings(
        action="ignore", category=FutureWarning
    ):  # older torch has no other spelling
        return nn.parallel.DistributedDataParallel(
            module, process_group=group, broadcast_buffers=False, static_graph=True
        )


class SyncBatchNormMode(TorchFunctionMode):
    """Inside this mode, batch-norm takes its statistics from all processes' samples.

    PyTorch's `SyncBatchNorm` needs a GPU, and swapping it in drops the activation of timm's norms.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_batch_norm if func is functional.batch_norm else func)(*args, **kwargs or {})


def _batch_norm(
    values: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not training:
        return functional.batch_norm(values, running_mean, running_var, weight, bias, False, momentum, eps)
    shape = (-1, *[1] * (values.dim() - 2))
    variance, mean = torch.var_mean(values.float(), (0, *range(2, values.dim())), correction=0)
    # In float64, since the variance is a difference of these sums.
    moments = torch.stack([torch.ones_like(mean), mean, variance + mean.double().square()])
    sums = moments * (values.numel() // values.shape[1])
    number, total, squares = differentiable.all_reduce(
        sums, group=dist.group.WORLD if sums.is_cuda else _on_cpus()
    )
    mean, variance = (total / number).float(), (squares / number - (total / number).square()).float()
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_((variance * number / (number - 1)).detach().float(), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    return torch.addcmul(shift.view(shape), values, scale.view(shape)).to(values.dtype)
