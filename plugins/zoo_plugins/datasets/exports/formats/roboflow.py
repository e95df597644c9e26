"""Roboflow's `_classes.csv`, which has a column of 0s and 1s for each class. The reader of lists takes it from here."""

import re
from collections.abc import Sequence

from zoo.data.sources.walking import Folder
from zoo_plugins.datasets.exports.entries import Export, File, Format
from zoo_plugins.datasets.exports.parsing import Damage
from zoo_plugins.datasets.exports.tables import read_rows


def read(files: Sequence[File], _root: Folder) -> Export:
    """The classes that all the files have, once each is known to be whole."""
    tables = [read_rows(file, "filename") for file in files]
    headers = [list(rows[0][1]) for rows in tables if rows]
    if not headers:
        raise Damage(files[0], "line 2", "no row follows the header")
    is_alike = all(own[0] == "filename" and set(own) == set(headers[0]) for own in headers)
    return Export([], headers[0][1:] if is_alike else ())


FORMAT = Format("roboflow", "Roboflow", {}, read, re.compile(r"_classes\.csv"))
