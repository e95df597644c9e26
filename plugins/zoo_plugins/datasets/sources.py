"""A folder or an archive that the user has."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from zoo.data.samples import Dataset, Skipped
from zoo.data.sources.archives import is_archive, unpacked
from zoo.data.sources.walking import Folder, is_junk
from zoo.errors import NoColumns, UsageError, ZooError
from zoo_plugins.datasets.options import FolderOptions


def read_either(
    path: Path, reader: Callable[[Folder], Dataset], options: FolderOptions | None = None
) -> Dataset:
    """Apply a reader of folders to a folder or to an archive."""
    if path.is_dir():
        return reader(Folder.at(path))
    if not is_archive(path):
        raise UsageError(f"{path} is neither a folder nor a .zip or .tar archive.")
    folder, left_out = _unpacked(path, options or FolderOptions())
    dataset = reader(folder)
    left_out = [member for member in left_out if not is_junk(Path(member.path).name)]
    return dataclasses.replace(dataset, skipped=[*dataset.skipped, *left_out])


def _unpacked(path: Path, options: FolderOptions) -> tuple[Folder, list[Skipped]]:
    if (likely := options.hint("encoding")) and not options.encoding:
        for encoding in ("utf-8", likely) if path.suffix.lower() == ".zip" else (likely,):
            with suppress(ZooError):
                return unpacked(path, encoding)
    return unpacked(path, options.encoding)


def no_columns(folder: Folder) -> NoColumns:
    return NoColumns(
        f"{folder} holds no list or table, so it has no column to name. Leave out `--label` and `split`."
    )


def holder_of(root: Folder, *patterns: str) -> Folder | None:
    """The folder, or its only subfolder, if it holds a file that matches one of the patterns."""
    for _ in range(3):
        if any(any(root.path.glob(pattern)) for pattern in patterns):
            return root
        if len(root.contents.folders) != 1:
            break
        root = root.contents.folders[0]
    return None
