"""An export may lie among class folders, or beside a list, that label the same pictures."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from zoo.data.sources.names import LABEL_COLUMNS, meaning, split_of, words
from zoo.data.sources.sheets import SAMPLE_ROWS, plain, read_cells
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import some
from zoo_plugins.datasets.exports.entries import Entry, Format, folder_split
from zoo_plugins.datasets.lists.paths import PathSearch
from zoo_plugins.datasets.options import ExportOptions

_OF_EXPORTS = set(
    "ann annotations data image images img imgs jpeg jpegimages label labels mask masks media obj photos pictures "
    "segmentation upload".split()
)
"""Words in the names of folders that are part of an export's own layout."""
_BOX_COLUMNS = {"xmin", "x1", "x", "left", "bbox", "bboxx", "xcenter", "annotationid"}


def has_class_folders(root: Folder) -> bool:
    return any(_class_folders(root))


def _class_folders(folder: Folder) -> Iterator[Folder]:
    """Those that the reader of folders may take for classes: two or more, side by side."""
    filled = [child for child in folder.contents.folders if child.has_pictures]
    named = [child for child in filled if _OF_EXPORTS.isdisjoint(words(child.name))]
    if len(classes := [child for child in named if not folder_split(child, folder)]) > 1:
        yield from classes
    else:
        for child in filled:
            if split_of(child.name) or (child in named and len(filled) == 1):
                yield from _class_folders(child)


def labelled_otherwise(root: Folder, entries: Sequence[Entry], kind: Format, options: ExportOptions) -> bool:
    """Whether the folder is to be read as if it held no export. Where that is in doubt, the user is asked."""
    instead = f"To read its {kind.title} export instead, give `--dataset {kind.name}`."
    if not (options.label and kind.has_columns) and (name := _list_of_labels(root, options)):
        notice(f"{root} is labelled by {name}. {instead}")
        return True
    folders = {folder.path: folder.name for folder in _class_folders(root)}
    classes = {
        entry: name
        for entry in (entries if folders else ())
        if entry.picture and (name := next(filter(None, map(folders.get, entry.picture.path.parents)), None))
    }
    if not classes or (options.label and kind.has_columns):
        return False
    unlike = [
        entry for entry, name in classes.items() if _names(entry) and meaning(name) not in _names(entry)
    ]
    if not unlike or options.models_reader in ("folder", "archive"):
        notice(f"{root} is labelled by its class folders. {instead}")
        return True
    raise UsageError(
        f"{root} has folders that may be classes ({some(sorted(set(folders.values())))}), and a {kind.title} export "
        f"with other labels, as at {unlike[0].where}. To learn the export's, give `--dataset {kind.name}`. To learn "
        "the folders', give `--dataset folder`."
    )


def _names(entry: Entry) -> set[str]:
    cells = [name for cell in entry.cells.values() for name in (cell if isinstance(cell, tuple) else [cell])]
    return {
        meaning(name) for name in (*cells, *(box.label for box in entry.boxes)) if name and entry.labelled
    }


def _list_of_labels(root: Folder, options: ExportOptions) -> str | None:
    """A CSV file at the top that has pictures, a column that is named like a label, and no boxes."""
    wanted = set(map(plain, options.label_names or LABEL_COLUMNS))
    for name in root.contents.others:
        if name.lower().endswith((".csv", ".tsv")):
            with suppress(UsageError):
                rows, _ = read_cells(root.path / name, limit=SAMPLE_ROWS)
                header = set(map(plain, rows[0].cells))
                if (
                    header & wanted
                    and not header & _BOX_COLUMNS
                    and PathSearch(deep=True).find(rows, root, None)
                ):
                    return name
    return None
