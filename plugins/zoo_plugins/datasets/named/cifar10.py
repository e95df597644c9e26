"""CIFAR-10 (Krizhevsky, Nair and Hinton), from its binary version."""

from pathlib import Path

import numpy as np

from zoo.data.remote.downloads import Download, downloaded
from zoo.data.samples import Dataset, Sample
from zoo.data.sources.archives import is_archive
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError, ZooError
from zoo.options import Options
from zoo.progress import notice
from zoo_plugins.datasets.sources import holder_of, read_either

_ARCHIVE = "cifar-10-binary.tar.gz"
FILES = [Download(f"https://www.cs.toronto.edu/~kriz/{_ARCHIVE}", "md5:c32a1d4ab5d03f1284b67883e8d87530")]
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_TRAIN = [f"data_batch_{number}.bin" for number in range(1, 6)]
_TEST = ["test_batch.bin"]
_RECORD = np.dtype([("label", np.uint8), ("pixels", np.uint8, (3, 32, 32))])


def accepts(path: Path) -> bool:
    # The pickled version is accepted too, to be refused by name.
    return path.is_dir() and holder_of(Folder.at(path), "data_batch_1", *_TRAIN, *_TEST) is not None


def read(_options: Options, path: Path | None) -> Dataset:
    path = path or downloaded("cifar10", FILES)
    if not accepts(path) and is_archive(path / _ARCHIVE):
        path /= _ARCHIVE
    return read_either(path, read_layout)


def read_layout(root: Folder) -> Dataset:
    folder = holder_of(root, *_TRAIN, *_TEST)
    if folder is None:
        raise UsageError(
            f"{root} does not hold CIFAR-10's binary version, data_batch_1.bin to test_batch.bin. "
            "Its Python version is made of pickles, which can run code and are never loaded. "
            "`zoo train cifar10` downloads the binary one."
        )
    if missing := [name for name in _TRAIN + _TEST if not (folder.path / name).is_file()]:
        notice(f"{folder} is only a part of CIFAR-10: it lacks {', '.join(missing)}.")
    train, test = (
        [sample for name in names if name not in missing for sample in _read_batch(folder, name)]
        for names in (_TRAIN, _TEST)
    )
    return Dataset(train, test=test, labelled_by="CIFAR-10's batches")


def _read_batch(folder: Folder, name: str) -> list[Sample]:
    path, shown = folder.path / name, folder.show(name)
    records = np.fromfile(path, _RECORD)
    if not len(records) or records.nbytes != path.stat().st_size or records["label"].max() >= len(CLASSES):
        raise ZooError(f"{shown} is damaged or cut short. Copy or download it again.")
    pictures = np.ascontiguousarray(records["pixels"].transpose(0, 2, 3, 1))
    return [
        Sample(f"{shown}:{number}", picture, CLASSES[label])
        for number, (picture, label) in enumerate(zip(pictures, records["label"].tolist(), strict=True), 1)
    ]
