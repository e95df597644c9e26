"""The built-in datasets' options, apart from their readers so that listing them is instant."""

import codecs
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, field_validator

from zoo.errors import UsageError
from zoo.options import Options

# These answer a question that the data raised.
_ANSWERS = ("crops", "labels", "layout", "lone", "masks", "na", "spellings", "strays")
_OF_THE_RUN = ("task", "inputs")
"""These hints are no options: the task, or each column's, and the columns of a network's further inputs."""


class ListOptions(Options):
    reader: ClassVar[str] = "list"

    label: Annotated[str, Field(coerce_numbers_to_str=True)] | tuple[str, ...] | None = None
    """The label column's name, or several. With no header, columns are called `column 1`, `column 2` and so on."""
    separator: str | None = None
    """What stands between the tags of one cell. It is detected if not given."""
    split: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The column that says train, valid or test."""
    encoding: str | None = None
    """Of a list, a table or an archive's names, such as `cp949`. It is detected if not given."""
    decimal: Literal[".", ","] | None = None
    strays: bool | None = None
    """Whether the label -1 marks a stray."""
    na: Literal["missing", "class"] | None = None
    """What a label such as `NA` or `?` is."""
    spellings: Literal["merge", "keep"] | None = None
    """What becomes of labels that are spelt alike, such as `a` and `A`."""

    _hints: dict[str, Any] = PrivateAttr(default_factory=dict)

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(str(error)) from None

    def following(self, like: Mapping[str, Any], decimal_marks: Mapping[str, str]) -> Self:
        """These options, then what was settled for other data: its answers outright, and the rest as hints."""
        usable = {}
        for key in like.keys() & type(self).model_fields.keys():
            with suppress(UsageError):
                usable[key] = getattr(self.parse({key: like[key]}, key), key)
        # `labels` also overrules and demands lists, which is more than other data should be held to.
        answers = {key: usable[key] for key in _ANSWERS if key in usable and key != "labels"}
        options = self.model_copy(update=answers | self.answers())
        usable |= {key: like[key] for key in _OF_THE_RUN if like.get(key)}
        options._hints = self._hints | usable | ({"decimal_marks": decimal_marks} if decimal_marks else {})
        return options

    def loosened(self, *keys: str) -> Self:
        """These options, with some of them as hints only."""
        given = {key: getattr(self, key) for key in keys if getattr(self, key)}
        options = self.model_copy(update={key: type(self).model_fields[key].default for key in given})
        options._hints = self._hints | given
        return options

    def hint(self, key: str) -> Any:
        """An option's value for other data, which holds here if it fits. None if there is none."""
        return self._hints.get(key)

    @property
    def label_names(self) -> tuple[str, ...]:
        """The label columns that the user named, or else those of the model's data."""
        names = self.label or self.hint("label") or ()
        return (names,) if isinstance(names, str) else tuple(names)

    def answers(self) -> dict[str, Any]:
        return {key: value for key in _ANSWERS if (value := getattr(self, key, None)) is not None}

    def flag(self, **answer: str) -> str:
        """How to add an answer on the command line, with the earlier ones."""
        earlier = {key: str(value).lower() for key, value in self.answers().items()}
        return f"`--dataset {self.reader}:{','.join(f'{k}={v}' for k, v in (earlier | answer).items())}`"


class TableOptions(ListOptions):
    reader: ClassVar[str] = "table"

    features: tuple[str, ...] = ()
    """The columns to learn from. By default, all that hold numbers and are not ids."""


class FolderOptions(TableOptions):
    """A folder may hold lists or tables, so it takes their options too."""

    reader: ClassVar[str] = "folder"

    pattern: str = r"^([^.]*[^\W\d][^.]*)\.\d+(?:\.\w+)?$"
    """Where there are no class folders, its group finds the class in a file's name, as in `cat.1.jpg`."""
    labels: Literal["folders", "list"] | None = None
    """Which wins where folders and a list both label the pictures."""
    layout: Literal["classes", "splits", "class-splits"] | None = None
    """Whether a doubtful folder such as `pred` is a class or a split, or each class holds its own splits."""
    lone: Literal["class", "wrapper"] | None = None
    """What a folder is that lies alone and holds only subfolders."""
    masks: Literal["skip", "keep"] | None = None
    """`skip` leaves out doubtful masks too, and `keep` takes nothing for a mask."""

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


class ExportOptions(ListOptions):
    """An export's labels may lie in columns, so it takes a list's options too."""

    reader: ClassVar[str] = "export"

    crops: bool | None = None
    """Whether classification learns the boxes, cut out, or the whole pictures."""

    _like: tuple[Mapping[str, Any], Mapping[str, str]] = PrivateAttr(default=({}, {}))

    def following(self, like: Mapping[str, Any], decimal_marks: Mapping[str, str]) -> Self:
        options = super().following(like, decimal_marks)
        options._like = like, decimal_marks
        return options

    @property
    def models_reader(self) -> str | None:
        """The name of the plugin that read the model's own data."""
        return self._like[0].get("name")

    def for_folder(self) -> FolderOptions:
        """These options, for data that turns out to be an ordinary folder or list."""
        return FolderOptions(**self.model_dump(exclude={"crops"}, exclude_none=True)).following(*self._like)


class PointsOptions(Options):
    train: int = Field(20_000, ge=2, le=10_000_000)
    test: int = Field(10_000, ge=0, le=10_000_000)
    seed: int = Field(0, ge=0)
