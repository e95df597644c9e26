"""Archives of anything that can be read from a folder."""

from pathlib import Path

from zoo.data.samples import Dataset
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError
from zoo_plugins.datasets.folders.folder import read_folder
from zoo_plugins.datasets.named import cifar10, flowers102
from zoo_plugins.datasets.options import FolderOptions
from zoo_plugins.datasets.sources import no_columns, read_either


def read(options: FolderOptions, path: Path | None) -> Dataset:
    if path is None:
        raise UsageError("Give the archive to read, as in `zoo train photos.zip`.")

    def read_contents(folder: Folder) -> Dataset:
        for known in (cifar10, flowers102):
            if known.accepts(folder.path):
                if options.label:
                    raise no_columns(folder)
                return known.read_layout(folder)
        # An archive's encoding is that of its names, and its lists may have another.
        return read_folder(folder, options.loosened("encoding"))

    return read_either(path, read_contents, options)
