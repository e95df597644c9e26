"""Hashes Python values by their content, so that equal values get one digest in every process."""

import copyreg
import dis
import hashlib
import logging
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo import private_api
from zoo.graph.modules import DROPOUTS, Layer
from zoo.graph.structure import LIBRARIES

_BOOKKEEPING = frozenset(vars(nn.Module()))
_TIMM_IDLE = ("attention_bias_cache", "pretrained_cfg", "default_cfg")
"""What timm computes from its weights on the first pass, and its notes on where they came from."""


class Digests:
    """Call it with a value. It raises an error, of any kind, if the value's content can't be read."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}
        """Each value is kept beside its digest, so that no other gets its id."""

    def __call__(self, value: Any) -> bytes:
        if type(value) in (str, bytes, int, float, complex, bool) or value is None:
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) not in self._known:
            self._known[id(value)] = value, b"a value that holds itself"
            digest = hashlib.sha256()
            for part in self._parts(value):
                digest.update(part if isinstance(part, memoryview) else self(part))
            self._known[id(value)] = value, digest.digest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        """The values, and the raw bytes, that make up a value."""
        if type(value) in (tuple, list):
            yield from (type(value).__name__, *value)
        elif type(value) is dict:
            yield from ("dict", *value.items())
        elif isinstance(value, set | frozenset):
            yield from ("set", *sorted(map(self, value)))
        elif isinstance(value, Tensor):
            yield from (f"{value.dtype} {list(value.shape)}", tensor_bytes(value))
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            yield from (f"{value.dtype.descr} {value.shape}", memoryview(value.tobytes()))
        elif isinstance(value, nn.Module):
            yield from _module_parts(value)
        elif isinstance(value, type):
            yield from _class_parts(value)
        elif isinstance(value, FunctionType):
            yield from _function_parts(value)
        else:
            yield from _object_parts(value)


def tensor_bytes(tensor: Tensor) -> memoryview:
    """The same whatever the device and memory format."""
    flat = tensor.detach().cpu().reshape(-1).contiguous()
    # One value counts as contiguous whatever its stride, but only a stride of 1 can be viewed as bytes.
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy().data


def _module_parts(module: nn.Module) -> Iterator[Any]:
    """All that decides what a module computes in inference mode."""
    idle = set(_BOOKKEEPING)
    if type(module) in DROPOUTS:
        idle.add("p")
    elif type(module) is Layer:
        idle.add("dropout")
    elif any(base.__module__.startswith("timm.") for base in type(module).__mro__):
        idle.update(_TIMM_IDLE)
    yield type(module)
    for name in sorted(vars(module).keys() - idle):
        yield from (name, vars(module)[name])
    yield from (private_api.members(module), private_api.forward_hooks(module))


def _class_parts(kind: type) -> Iterator[Any]:
    yield from (kind.__qualname__, *kind.__bases__)
    edition = _edition(kind.__module__)
    yield edition
    for name, member in vars(kind).items():
        if edition:
            # The edition stands for a library's own code, but not for what the caller has put in its place.
            counts = isinstance(member, FunctionType) and not _edition(member.__globals__.get("__name__"))
            counts = counts or name == "forward"
        else:
            # What `__init__` does shows in the attributes.
            is_internal = name.startswith(("__", "_abc_")) and not isinstance(member, FunctionType)
            counts = name != "__init__" and not is_internal
        if counts:
            yield from (name, member)


def _function_parts(function: FunctionType) -> Iterator[Any]:
    code, scope = function.__code__, function.__globals__
    yield from (code, function.__defaults__, function.__kwdefaults__)
    edition = _edition(scope.get("__name__"))
    for cell in function.__closure__ or ():
        yield cell.cell_contents
    if edition:
        yield edition
        return
    yield vars(function)
    instructions = [step for inner in _nested(code) for step in dis.get_instructions(inner)]
    attributes = sorted({step.argval for step in instructions if step.opname in ("LOAD_ATTR", "LOAD_METHOD")})
    for step in instructions:
        if step.opname == "LOAD_GLOBAL" and step.argval in scope:
            yield from _reached(scope[step.argval], attributes, set())
        elif step.opname == "IMPORT_NAME" and not _edition(step.argval):
            raise LookupError("What a function imports as it runs is not known beforehand.")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _reached(value: Any, attributes: list[str], seen: set[ModuleType]) -> Iterator[Any]:
    """A global value or, for a Python module of the caller's, what a function may read from it."""
    if not isinstance(value, ModuleType) or _edition(value.__name__):
        yield value
    elif value not in seen:
        seen.add(value)
        for name in attributes:
            if name in vars(value):
                yield from _reached(vars(value)[name], attributes, seen)


def _object_parts(value: Any) -> Iterator[Any]:
    match value:
        case CodeType():
            yield from (value.co_code, value.co_names, value.co_varnames, value.co_consts)
        case MethodType():
            yield from (value.__func__, value.__self__)
        case BuiltinFunctionType():
            yield from (value.__module__, value.__qualname__, value.__self__)
        case ModuleType() if edition := _edition(value.__name__):
            yield edition
        case property():
            yield value.fget
        case cached_property():
            yield value.func
        case staticmethod() | classmethod():
            yield value.__func__
        case logging.Logger():
            yield value.name
        case MappingProxyType():
            yield dict(value)
        case _:
            yield from _pickled_parts(value)


def _pickled_parts(value: Any) -> Iterator[Any]:
    """What pickle would save, which covers dataclasses, partial functions, paths, enums and most else."""
    reducer = copyreg.dispatch_table.get(type(value))
    recipe: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    yield type(value)
    if isinstance(recipe, str):  # It is saved by name, as a function with a cache is.
        yield from (recipe, getattr(value, "__wrapped__", None))
        return
    yield from (list(part) if isinstance(part, Iterator) else part for part in recipe)
    if not _edition(type(value).__module__):
        yield getattr(value, "__dict__", None)  # Its `__getstate__` may leave something out.


@cache
def _edition(name: str | None) -> str | None:
    """What stands for the code of a Python module that is installed. None for the caller's own code."""
    package = (name or "").partition(".")[0]
    file = getattr(sys.modules.get(name or ""), "__file__", None)
    home = getattr(sys.modules.get(package), "__file__", None)
    if package not in LIBRARIES:
        if package in sys.stdlib_module_names and (
            home is None or Path(home).is_relative_to(sysconfig.get_path("stdlib"))
        ):
            return f"{name} {sys.version_info[:2]}"
        if home is None or not _is_installed(Path(home)):
            return None
    source = Path(file).read_bytes() if file and file.endswith(".py") and Path(file).is_file() else b""
    version = vars(sys.modules[package]).get("__version__") if package in sys.modules else None
    return f"{name} {version} {hashlib.sha256(source).hexdigest()}"


def _is_installed(file: Path) -> bool:
    """Whether a package lies beside the records that an installer keeps."""
    folder = file.parents[1] if file.stem == "__init__" else file.parent
    return any(folder.glob("*.dist-info"))
