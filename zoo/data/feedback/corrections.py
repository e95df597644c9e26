"""The file that the review page saves, and `zoo train --corrections` applies."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from zoo.data.samples import Target, label_text
from zoo.data.sources.names import LABEL
from zoo.errors import UsageError

FILE_NAME = "corrections.json"
_Name = Annotated[str, Field(pattern=r"\S")]


class Correction(BaseModel):
    """What a person decided about one picture, and about its exact copies."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    path: str
    """Where it lay when it was reviewed."""
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    bytes: int
    label: _Name | None = None
    tags: list[_Name] | None = None
    values: Annotated[dict[str, FiniteFloat], Field(min_length=1)] | None = None
    leave_out: bool = False
    was: list[str] = []
    """The labels that it overrules. Any other label in the data is newer, and stands."""
    picked: bool = False
    """Whether it got its first label because it is hard."""
    relabels: bool = False
    """Whether the reviewed data had a label for it. Such a picture never joins other data: it may be a test's."""

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if [self.label, self.tags, self.values, self.leave_out or None].count(None) != 3:
            raise ValueError("give one of label, tags, values and leave_out")
        return self

    @property
    def targets(self) -> Mapping[str, Target]:
        """Empty for a picture that is left out."""
        if self.tags is not None:
            return {LABEL: frozenset(self.tags)}
        return {LABEL: self.label} if self.label else self.values or {}


class _File(BaseModel):
    zoo_corrections: Literal[1]
    corrections: list[Correction]


def read_corrections(paths: Iterable[str | os.PathLike[str]]) -> dict[str, Correction]:
    """By SHA-256. A later file wins over an earlier, and overrules all that the earlier one did."""
    found: dict[str, Correction] = {}
    for path in paths:
        for correction in _read(Path(path).expanduser()):
            if earlier := found.get(correction.sha256):
                was = dict.fromkeys([*earlier.was, label_text(earlier.targets), *correction.was])
                correction = correction.model_copy(update={"was": list(filter(None, was))})
            found[correction.sha256] = correction
    return found


def _read(path: Path) -> list[Correction]:
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Give the corrections that the page of `zoo review` saved.")
    try:
        return _File.model_validate_json(path.read_text("utf-8-sig", "replace")).corrections
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        raise UsageError(
            f"{path} is damaged, or is not a file that the page of `zoo review` saved "
            f"({place and f'{place}: '}{first['msg']}). Save it again from the page."
        ) from None
