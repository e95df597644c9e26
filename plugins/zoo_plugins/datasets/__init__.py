"""Built-in datasets."""

from pathlib import Path

from zoo.hookspecs import hookimpl
from zoo.protocols import DatasetSpec, lazy
from zoo_plugins.datasets.options import FolderOptions


@hookimpl
def zoo_datasets() -> list[DatasetSpec]:
    return [
        DatasetSpec(
            "folder",
            lazy(f"{__name__}.folder:read"),
            accepts=Path.is_dir,
            options=FolderOptions,
            summary="A folder for each class, with or without train, valid and test folders",
        ),
        DatasetSpec(
            "shapes",
            lazy(f"{__name__}.shapes:read"),
            summary="Five kinds of drawn shapes, generated on the spot: 120 training and 40 test pictures",
        ),
    ]
