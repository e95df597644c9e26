"""Built-in datasets."""

from functools import partial
from pathlib import Path

from zoo.hookspecs import hookimpl
from zoo.protocols import DatasetSpec, lazy
from zoo_plugins.datasets.options import (
    ExportOptions,
    FolderOptions,
    ListOptions,
    PointsOptions,
    TableOptions,
)

_EXPORTS = {
    "roboflow": "Roboflow's _classes.csv",
    "coco": "COCO JSON",
    "cvat": "CVAT's XML for images",
    "label_studio": "Label Studio's JSON, JSON-MIN or CSV",
    "createml": "Create ML JSON",
    "voc": "Pascal VOC XML",
    "yolo": "YOLO text files",
    "huggingface": "Hugging Face's metadata.jsonl or Parquet",
}


@hookimpl
def zoo_datasets() -> list[DatasetSpec]:
    """A bare path goes to the first that accepts it, so the particular come before the general."""
    return [
        DatasetSpec(
            "flowers102",
            lazy(f"{__name__}.named.flowers102:read"),
            lazy(f"{__name__}.named.flowers102:accepts"),
            summary="Oxford Flowers-102: 8,189 photographs in the official splits (downloaded)",
            classes=102,
        ),
        DatasetSpec(
            "cifar10",
            lazy(f"{__name__}.named.cifar10:read"),
            lazy(f"{__name__}.named.cifar10:accepts"),
            summary="CIFAR-10: 50,000 training and 10,000 test pictures of 32 px (downloaded)",
            classes=10,
        ),
        DatasetSpec(
            "flower_photos",
            lazy(f"{__name__}.named.photos:flower_photos"),
            summary="3,670 photographs of five flowers (downloaded)",
            classes=5,
        ),
        DatasetSpec(
            "cats_dogs",
            lazy(f"{__name__}.named.photos:cats_dogs"),
            summary="Asirra: 25,000 photographs of cats and dogs (downloaded)",
            classes=2,
        ),
        DatasetSpec(
            "shapes",
            lazy(f"{__name__}.named.shapes:read"),
            summary="Five drawn shapes: 120 training and 40 test pictures (generated)",
            classes=5,
        ),
        DatasetSpec(
            "points",
            lazy(f"{__name__}.named.points:read"),
            options=PointsOptions,
            summary="Two features and two classes, for logistic regression (generated)",
        ),
        DatasetSpec(
            "export",
            lazy(f"{__name__}.exports.reader:read_any"),
            lazy(f"{__name__}.exports.reader:accepts_any"),
            options=ExportOptions,
            summary="A labelling tool's export, in whichever format its content shows",
        ),
        DatasetSpec(
            "folder",
            lazy(f"{__name__}.folders.folder:read"),
            Path.is_dir,
            options=FolderOptions,
            general=True,
            summary="A folder for each class, with or without train, valid and test folders",
        ),
        DatasetSpec(
            "archive",
            lazy(f"{__name__}.folders.archive:read"),
            lazy("zoo.data.sources.archives:is_archive"),
            options=FolderOptions,
            general=True,
            summary="Such a folder in a .zip, .tgz or .tar file",
        ),
        DatasetSpec(
            "answers",
            lazy(f"{__name__}.answers:read"),
            lazy(f"{__name__}.answers:accepts"),
            options=ListOptions,
            summary="The file of `zoo predict --csv`, whose labels are the model's until they are checked",
        ),
        DatasetSpec(
            "list",
            lazy(f"{__name__}.lists.listed:read"),
            lazy(f"{__name__}.lists.listed:accepts"),
            options=ListOptions,
            general=True,
            summary="A text or CSV file of pictures' paths and labels",
        ),
        DatasetSpec(
            "table",
            lazy(f"{__name__}.lists.table:read"),
            lazy("zoo.data.sources.sheets:is_sheet"),
            options=TableOptions,
            general=True,
            summary="A CSV file of numbers, with a label column",
        ),
        *(
            DatasetSpec(
                name,
                partial(lazy(f"{__name__}.exports.reader:read"), name),
                partial(lazy(f"{__name__}.exports.reader:accepts"), name),
                options=ExportOptions,
                summary=f"An export in {title}",
            )
            for name, title in _EXPORTS.items()
        ),
    ]
