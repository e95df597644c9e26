"""Parquet files as Hugging Face's `datasets` writes them, with the pictures' bytes in a column."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.data.sources.store import stored_for
from zoo.progress import bar
from zoo_plugins.datasets.exports.entries import File, Picture
from zoo_plugins.datasets.exports.locating import NoPictures
from zoo_plugins.datasets.exports.parsing import Damage, at

_BATCH = 64


def read_parquet(file: File) -> tuple[list[tuple[str, dict[str, Any]]], list[str]]:
    """Each row's place and values, with classes by name and its picture in the cache; and the columns of classes."""
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise NoPictures(
            f"{file} is a Parquet file. To read it, run `pip install 'zoograft[parquet]'`."
        ) from None
    # pyarrow would take some paths for addresses, so it is given the open file.
    with at(file), file.path.open("rb") as stream:
        try:
            table = parquet.ParquetFile(stream)
            schema = table.schema_arrow
            features = (
                json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
                .get("info", {})
                .get("features", {})
            )
            pictures = [field.name for field in schema if _holds_pictures(field, features.get(field.name))]
            if not pictures and not any(name.endswith("file_name") for name in schema.names):
                raise NoPictures(f"{file} has no column of pictures. Save a table of numbers as CSV.")
            rows = table.read([name for name in schema.names if name not in pictures]).to_pylist()
            column = "image" if "image" in pictures else next(iter(pictures), None)
            folder = column and stored_for(
                file.path, "parquet", lambda folder: _unpack(table, column, folder)
            )
        except pyarrow.ArrowException as error:
            raise Damage(
                file, "", f"the Parquet data is broken or cut short ({str(error).partition('.')[0]})"
            ) from None
    paths = json.loads((folder / "paths.json").read_bytes()) if folder else []
    records = []
    for index, row in enumerate(rows):
        with at(file, place := f"row {index}"):
            record = {name: _named(value, features.get(name)) for name, value in row.items()}
        if folder:
            name, is_held = paths[index]
            record["file_name"] = Picture(f"{file}#row={index}", folder / name) if is_held else name
        records.append((place, record))
    return records, [name for name, feature in features.items() if "names" in _element(feature)]


def _holds_pictures(field: Any, feature: Any) -> bool:
    if isinstance(feature, Mapping):
        return feature.get("_type") == "Image"
    return "bytes: binary" in str(field.type) or str(field.type).endswith("binary")


def _unpack(table: Any, column: str, folder: Path) -> None:
    """`paths.json` has each row's file in `folder`, or else the path that stands in place of its bytes."""
    paths: list[tuple[str, bool]] = []
    with bar("Unpacking", table.metadata.num_rows) as advance:
        for batch in table.iter_batches(_BATCH, columns=[column]):
            for value in batch.column(0).to_pylist():
                picture = value if isinstance(value, dict) else {"bytes": value}
                if picture.get("bytes") is None:
                    paths.append((picture.get("path") or "(no picture)", False))
                else:
                    (folder / str(len(paths))).write_bytes(picture["bytes"])
                    paths.append((str(len(paths)), True))
            advance(len(batch))
    (folder / "paths.json").write_text(json.dumps(paths), "ascii")


def _element(feature: Any) -> Mapping[str, Any]:
    """The feature of one value, where `feature` may be that of a list of them."""
    if isinstance(feature, list):
        return _element(feature[0])
    if isinstance(feature, Mapping) and feature.get("_type") in ("Sequence", "List", "LargeList"):
        return _element(feature["feature"])
    return feature or {}


def _named(value: Any, feature: Any) -> Any:
    """A value with each class's number replaced by its name. -1 stands for no label."""
    own = _element(feature)
    if isinstance(value, list):
        return [_named(each, own) for each in value]
    if isinstance(value, dict):
        return {key: _named(each, own.get(key)) for key, each in value.items()}
    if own.get("_type") != "ClassLabel" or value is None or not own.get("names"):
        return value
    if not -1 <= value < len(own["names"]):
        raise ValueError(f"the class {value} is not among its {len(own['names'])} names")
    return None if value == -1 else own["names"][value]
