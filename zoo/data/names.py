"""What the names of classes and splits mean."""

import re
import unicodedata

STRAY = "-1"
"""The label of a sample that belongs to no class."""

LABEL_COLUMNS = (
    *("label", "labels", "labelname", "classname", "class", "classlabel", "classid", "target", "category"),
    *("species", "breed", "diagnosis", "outcome"),
)
"""What a label column is usually called, likeliest first."""

_SPLITS = {
    "train": "train|training|trn",
    "valid": "val|valid|validate|validation|dev",
    "test": "test|testing|tst|holdout",
    "eval": "eval|evaluation",
    "unlabelled": "unlabell?ed|pred|predict|predictions?|inference",
}
_FILLER = r"(?:[\W_\d]|seg|single|data|sets?|split|images?|imgs?|pictures|photos|files|dir|folder|list|map)*"


def class_name(text: str) -> str:
    """One spelling for a name: macOS decomposes accents, and a file name may hold bytes that are not text."""
    return unicodedata.normalize("NFC", text).encode(errors="backslashreplace").decode()


def label_of(text: str) -> str | None:
    return None if text == STRAY else class_name(text)


def cell_label(cell: str) -> str:
    """A class's name from a list or a table, where a spreadsheet may have made `1.0` of `1`."""
    number = cell.replace("\u2212", "-").replace(",", ".")
    if re.fullmatch(r"[-+]\d+|[-+]?\d+(\.0+|(\.\d+)?[eE]\+0\d)", number):
        return f"{float(number):.15g}"
    return class_name(cell.replace("\u00a0", " "))


def split_of(name: str) -> str | None:
    """`train`, `valid`, `test`, `eval` or `unlabelled`, for names such as `Training_Set` and `test1`."""
    for split, words in _SPLITS.items():
        if re.fullmatch(f"{_FILLER}(?:{words}){_FILLER}", name.lower()):
            return split
    return None


def settle_eval(split: str, present: set[str]) -> str:
    """An `eval` split is the test split, or the validation split where a test split lies beside it."""
    if split != "eval":
        return split
    return "valid" if "test" in present else "test"
