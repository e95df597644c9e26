"""Reads the tensors of a PyTorch file that also holds objects, such as a checkpoint's hyper-parameters.

Nothing that the file names is imported or called: each class and function gives way to an inert stand-in.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

_STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _Inert(dict[Any, Any]):
    """Takes whatever a pickle does to an object. It keeps only the entries of a dictionary."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        pass

    def _ignore(self, *_args: Any, **_kwargs: Any) -> None:
        pass

    __setstate__ = __call__ = append = extend = add = _ignore


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._folder = archive, archive.namelist()[0].partition("/")[0]
        self._storages: dict[str, Tensor] = {}
        super().__init__(archive.open(f"{self._folder}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        # The functions and the class are new each time, since a pickle can set attributes on what it gets.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch", _ if name in _STORAGES:
                return _STORAGES[name]
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: Tensor.as_strided(
                    storage, size, stride, offset
                )
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
        return type("Inert", (_Inert,), {})

    def persistent_load(self, pid: Any) -> Tensor:
        _, dtype, key, *_ = pid
        if key not in self._storages:
            data = bytearray(self._archive.read(f"{self._folder}/data/{key}"))
            kind = dtype if isinstance(dtype, torch.dtype) else torch.uint8
            self._storages[key] = torch.frombuffer(data, dtype=kind) if data else torch.empty(0, dtype=kind)
        return self._storages[key]


def load_without_objects(path: Path) -> Any:
    """What `torch.save` wrote, with an empty dictionary in place of each object."""
    with zipfile.ZipFile(path) as archive:
        return _Unpickler(archive).load()
