"""Reads the tensors of a PyTorch file that `torch.load` refuses with `weights_only`.

Such a file also holds objects, such as a checkpoint's hyper-parameters, or has the format from before PyTorch 1.6.
Nothing that the file names is imported or called: each class and function gives way to an inert stand-in.
"""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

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
    def __init__(self, file: IO[bytes], read_storage: Callable[[str, torch.dtype, int], Tensor]) -> None:
        """`read_storage` takes a storage's key, type and length."""
        super().__init__(file, encoding="utf-8")  # for the strings of Python 2
        self._read_storage = read_storage
        self.storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        # The functions and the class are new each time, since a pickle can set attributes on what it gets.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch" | "torch.cuda", _ if name in _STORAGES:
                return _STORAGES[name]
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: Tensor.as_strided(
                    storage, size, stride, offset
                )
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
        return type("Inert", (_Inert,), {})

    def persistent_load(self, pid: Any) -> Tensor:
        if pid[0] != "storage" or any(pid[5:]):
            raise pickle.UnpicklingError("It holds a whole module, or a view of a storage.")
        _, dtype, key, _, length, *_ = pid
        if key not in self.storages:
            kind = dtype if isinstance(dtype, torch.dtype) else torch.uint8
            self.storages[key] = self._read_storage(key, kind, length)
        return self.storages[key]


def load_without_objects(path: Path) -> Any:
    """What `torch.save` wrote, with an empty dictionary in place of each object."""
    return _load_zip(path) if zipfile.is_zipfile(path) else _load_legacy(path)


def _load_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]

        def read_storage(key: str, dtype: torch.dtype, _length: int) -> Tensor:
            data = bytearray(archive.read(f"{folder}/data/{key}"))
            return torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)

        return _Unpickler(archive.open(f"{folder}/data.pkl"), read_storage).load()


def _load_legacy(path: Path) -> Any:
    """The format from before PyTorch 1.6: five pickles, and then each storage's length and bytes."""
    room = path.stat().st_size

    def reserve(_key: str, dtype: torch.dtype, length: int) -> Tensor:
        nonlocal room
        if (room := room - length * dtype.itemsize) < 0:
            raise EOFError("it is cut short")
        return torch.zeros(length, dtype=dtype)

    with path.open("rb") as file:
        if _Unpickler(file, reserve).load() != torch.serialization.MAGIC_NUMBER:
            raise pickle.UnpicklingError("torch.save did not write it.")
        for _ in ("protocol", "system"):
            _Unpickler(file, reserve).load()
        saved = (unpickler := _Unpickler(file, reserve)).load()
        for key in _Unpickler(file, reserve).load():
            storage = unpickler.storages[key]
            is_announced = file.read(8) == len(storage).to_bytes(8, "little")
            if not is_announced or file.readinto(storage.view(torch.uint8).numpy().data) < storage.nbytes:
                raise EOFError("it is cut short")
    return saved
