"""What the names of classes, columns and splits mean."""

import re
import unicodedata
from functools import lru_cache

STRAY = "-1"
"""The label of a sample that belongs to no class."""
LABEL = "label"
"""Stands for the name of a column, where labels come from none."""

LABEL_COLUMNS = (
    *("label", "labels", "labelname", "classname", "class", "classlabel", "classid", "target", "category"),
    *("species", "breed", "diagnosis", "outcome"),
)
"""What a label column is usually called, likeliest first."""

YES = {"1", "1.0", "1,0", "true", "yes", "y", "x"}
NO = {"0", "0.0", "0,0", "false", "no", "n"}
_SPLITS = {
    "train": "train|training|trn",
    "valid": "val|valid|validate|validation|dev|public_?test",
    "test": "test|testing|tst|holdout|private_?test",
    "eval": "eval|evaluation",
    "unlabelled": "unlabell?ed|pred|predict|predictions?|inference",
}
_FILLER = r"(?:[\W_\d]|seg|single|data|sets?|split|images?|imgs?|pictures|photos|files|dir|folder|list|map)*"
_SPLIT_NAME = re.compile(
    f"{_FILLER}(?:{'|'.join(f'(?P<{split}>{names})' for split, names in _SPLITS.items())}){_FILLER}"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def class_name(text: str) -> str:
    """One spelling for a name, without stray spaces.

    macOS decomposes accents, and a file name may hold bytes that are not text.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
        text = text.encode(errors="backslashreplace").decode()
    return " ".join(text.split()) or text


def meaning(label: str) -> str:
    """The same for two spellings of one class: `Sea Lake` and `sea_lake`, or `07` and `7`."""
    text = class_name(unicodedata.normalize("NFKC", label)).casefold()
    if re.fullmatch(r"[1-9]\d{0,2}( \d{3})+", text):
        return text.replace(" ", "")
    if number := re.fullmatch(r"0*(\d+)(?:[.,]0{1,2}|[.,](\d{1,2}))?", text):
        return ".".join(filter(None, number.groups()))
    return re.sub(
        r"(?<=[^\W\d_])[ _-]+(?=[^\W\d_])|(?<=[^\W\d_])[ _]+(?=\d)|(?<=\d)[ _]+(?=[^\W\d_])", "", text
    )


def words(name: str) -> list[str]:
    """The words of a name in lower case, as `patient` and `id` of `PatientID2`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())


@lru_cache(maxsize=4096)
def split_of(name: str) -> str | None:
    """`train`, `valid`, `test`, `eval` or `unlabelled`, for names such as `Training_Set` and `test1`."""
    match = _SPLIT_NAME.fullmatch(name.lower())
    return match.lastgroup if match else None


def split_within(name: str) -> str | None:
    """The split that one word of a name gives, as in `instances_val2017.json` and `train-00000-of-00002`."""
    splits = set(map(split_of, words(name))) - {None, "unlabelled"}
    return splits.pop() if len(splits) == 1 else None


def settle_eval(split: str, present: set[str]) -> str:
    """An `eval` split is the test split, or the validation split where a test split lies beside it."""
    if split != "eval":
        return split
    return "valid" if "test" in present else "test"
