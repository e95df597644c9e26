"""A folder or an archive that the user has."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from zoo.data.archives import is_archive, unpacked
from zoo.data.samples import Dataset
from zoo.data.walking import Folder, is_junk
from zoo.errors import UsageError


def read_either(path: Path, reader: Callable[[Folder], Dataset], encoding: str | None = None) -> Dataset:
    """Apply a reader of folders to a folder or to an archive."""
    if path.is_dir():
        return reader(Folder.at(path))
    if not is_archive(path):
        raise UsageError(f"{path} is neither a folder nor a .zip or .tar archive.")
    folder, left_out = unpacked(path, encoding)
    dataset = reader(folder)
    left_out = [member for member in left_out if not is_junk(Path(member.path).name)]
    return dataclasses.replace(dataset, skipped=[*dataset.skipped, *left_out])


def holder_of(root: Folder, *patterns: str) -> Folder | None:
    """The folder, or its only subfolder, if it holds a file that matches one of the patterns."""
    for _ in range(3):
        if any(any(root.path.glob(pattern)) for pattern in patterns):
            return root
        if len(root.contents.folders) != 1:
            break
        root = root.contents.folders[0]
    return None
