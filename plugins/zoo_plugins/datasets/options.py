"""The built-in datasets' options, apart from their readers so that listing them is instant."""

import codecs
import re
from typing import Literal

from pydantic import Field, field_validator

from zoo.options import Options


class FolderOptions(Options):
    pattern: str = r"^([^.]*[^\W\d][^.]*)\.\d+(?:\.\w+)?$"
    """Where there are no class folders, its group finds the class in a file's name, as in `cat.1.jpg`."""

    @field_validator("pattern")
    @classmethod
    def _has_one_group(cls, pattern: str) -> str:
        try:
            groups = re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if groups != 1:
            raise ValueError(r"needs one group, around the class, as in '(.+)_\d+'")
        return pattern


class TextOptions(Options):
    encoding: str | None = None
    """Of a list, a table or an archive's names, such as `cp949`. It is detected if not given."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(str(error)) from None


class ArchiveOptions(FolderOptions, TextOptions):
    pass


class ListOptions(TextOptions):
    label: str | None = None
    """The label column's name. With no header, columns are called `column 1`, `column 2` and so on."""
    split: str | None = None
    """The column that says train, valid or test."""


class TableOptions(ListOptions):
    features: tuple[str, ...] = ()
    """The columns to learn from. By default, all that hold numbers and are not ids."""
    decimal: Literal[".", ","] | None = None
    strays: bool | None = None
    """Whether the label -1 marks a stray. By default it does, unless the labels are just -1 and 1."""


class PointsOptions(Options):
    train: int = Field(20_000, ge=2, le=10_000_000)
    test: int = Field(10_000, ge=0, le=10_000_000)
    seed: int = Field(0, ge=0)
