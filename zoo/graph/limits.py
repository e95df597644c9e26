"""How large a network may be. What is larger is refused before its memory is taken."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from zoo.errors import UsageError
from zoo.progress import setting

MAX_SIDE = 8192
MAX_SQUARE = 2048
"""The side of the largest square picture. Other shapes may have as many pixels."""
MAX_WEIGHTS = 500_000_000
"""In float32 they fill the 2 GB that an ONNX file can hold."""
MAX_VALUES = 300_000_000
"""In one tensor, for one sample."""
MAX_TOKENS = 8192
"""Attention's work grows with the square of their number."""

_slack = ContextVar("slack", default=1)
_FILLED = frozenset({"empty", "zeros", "ones", "rand", "randn", "full"})
_PER_SAMPLE = frozenset(
    {"linear", "interpolate", "pad", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d"}
)


class TooLarge(UsageError):
    """A request past one of the limits."""


@contextmanager
def relaxed() -> Iterator[None]:
    """Widen the limits for a network that has been trained already, and so is known to have fitted."""
    with setting(_slack, 16):
        yield


def _exceeds(count: int, limit: int) -> bool:
    return count > limit * _slack.get()


def check_input(shape: Sequence[int]) -> None:
    """`shape` is that of one sample."""
    if len(shape) == 3:
        _, height, width = shape
        if _exceeds(max(height, width), MAX_SIDE) or _exceeds(height * width, MAX_SQUARE**2):
            raise TooLarge(
                f"A size of {width}x{height} is too large. The limit is {MAX_SIDE:,} pixels for a side, and as many "
                f"pixels in all as {MAX_SQUARE}x{MAX_SQUARE} has. Use a smaller size."
            )
    check_values("The input", math.prod(shape))


def check_weights(what: str, count: int) -> None:
    if _exceeds(count, MAX_WEIGHTS):
        raise TooLarge(
            f"{what} would need at least {count:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use a smaller width or size."
        )


def check_values(what: str, count: int) -> None:
    if _exceeds(count, MAX_VALUES):
        raise TooLarge(
            f"{what} would need a tensor of {count:,} values for each sample, and the limit is {MAX_VALUES:,}. "
            "Use a smaller size or width."
        )


def building(what: str) -> AbstractContextManager[Any]:
    """A block in which no tensor of too many weights is made. `what` begins the error."""
    return _Guard(what, lambda count: check_weights(what, count))


def running(what: str, batch: int = 1) -> AbstractContextManager[Any]:
    """A block that runs a batch through a network, and stops before an operation that is too large."""
    return _Guard(what, lambda count: check_values(what, count // batch))


def built_within_limit[T](what: str, build: Callable[[], T]) -> T:
    """What `build` makes. A large module is first rehearsed with no memory, to add up its weights."""
    random_state, rehearsal = torch.get_rng_state(), _Rehearsal(what)
    try:
        with rehearsal:
            built = build()
        if rehearsal.is_real:
            return built
    except Exception as error:
        # Some code can't do without values. A true fault comes again in the real build.
        if rehearsal.is_real or isinstance(error, TooLarge):
            raise
    torch.set_rng_state(random_state)
    with building(what):
        return build()


class _Guard(TorchFunctionMode):
    """Checks the size of each operation's result before the operation runs."""

    def __init__(self, what: str, check: Callable[[int], None]) -> None:
        super().__init__()
        self.what, self.check = what, check

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("scaled_dot_product_attention", "multi_head_attention_forward") and len(args) > 1:
            axis = -2 if name.startswith("scaled") else 0
            queries, keys = args[0].shape[axis], args[1].shape[axis]
            if _exceeds(queries * keys, MAX_TOKENS**2):
                raise TooLarge(
                    f"{self.what} would attend over {max(queries, keys):,} tokens, and the limit is "
                    f"{MAX_TOKENS:,}. Use a smaller size."
                )
        self.check(_made(name, args, kwargs) or _computed(name, func, args, kwargs))
        return func(*args, **kwargs)


class _Rehearsal(TorchFunctionMode):
    """Counts the values of new tensors. Once they are many, it makes the rest on the meta device."""

    def __init__(self, what: str) -> None:
        super().__init__()
        self.what, self.count = what, 0

    @property
    def is_real(self) -> bool:
        return self.count <= 2**24

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if count := _made(name, args, kwargs):
            self.count += count
            check_weights(self.what, self.count)
            if not self.is_real:
                return torch.empty(_shape(name, args, kwargs), dtype=kwargs.get("dtype"), device="meta")
        target = args[0] if args else kwargs.get("tensor")
        # Filling a meta tensor changes nothing, but would import seconds' worth of compiler.
        is_fill = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        if is_fill and isinstance(target, Tensor) and target.is_meta:
            return target
        return func(*args, **kwargs)


def _shape(name: str, args: Any, kwargs: Any) -> Sequence[int]:
    """The shape that a call such as `torch.zeros` or `x.new_empty` asks for."""
    sizes = args[1:] if name.startswith("new_") else args
    return kwargs.get("size") or (sizes[0] if sizes and isinstance(sizes[0], Sequence) else sizes)


def _made(name: str, args: Any, kwargs: Any) -> int:
    """The values in a tensor that is made from its shape. 0 for any other operation."""
    return math.prod(map(int, _shape(name, args, kwargs))) if name.removeprefix("new_") in _FILLED else 0


def _computed(name: str, func: Any, args: Any, kwargs: Any) -> int:
    """The values in the result of an operation that can far outgrow its inputs. 0 for any other."""
    try:
        if name in _PER_SAMPLE and args[0].ndim > 1:
            return len(args[0]) * math.prod(func(args[0][:0], *args[1:], **kwargs).shape[1:])
        if name in ("matmul", "bmm"):
            return math.prod(args[0].shape[:-1]) * (args[1].shape[-1] if args[1].ndim > 1 else 1)
        if name in ("add", "sub", "mul") and isinstance(args[1], Tensor):
            sides = zip_longest(reversed(args[0].shape), reversed(args[1].shape), fillvalue=1)
            return math.prod(map(max, sides))
    except (RuntimeError, ValueError, LookupError, AttributeError):
        pass  # The operation itself will say what is wrong with its arguments.
    return 0
