"""Every setting of a run."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from zoo.graph.specs.edits import Edit
from zoo.options import Choice, Options
from zoo.protocols import Rung
from zoo.recipe.budget import Duration
from zoo.recipe.methods import Share, Training

ENTRANT_KEYS = ("backbone", "size", "depths", "freeze", "weight_bits", "int8", "teacher")
"""The keys of a recipe that a search fills in for each candidate."""
SEARCH_KEYS = ("budget", "candidates", "licences", "max_mb", "max_ms")
_ColumnTask = Literal["classification", "multilabel", "regression"]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | Mapping | Choice) else value)


def _one_as_itself(value: Any) -> Any:
    return next(iter(value), None) if isinstance(value, list | tuple) and len(value) < 2 else value


def _as_names(value: Any) -> Any:
    """A label such as 1 or true is typed without quotes."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(each).lower() if isinstance(each, int | float) else each for each in values]


def _read_bands(value: Any) -> Any:
    bands = value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value
    if isinstance(bands, list | tuple) and len(bands) not in (0, 1, 3):
        raise ValueError("give three bands, as in 3,2,1, or one")
    return bands


class Entrant(Rung):
    """A rung with its backbone: a member of a recipe's `candidates`. A bare name stands for that backbone, frozen."""

    backbone: Choice
    weight_bits: Literal[8, 32] | None = None
    int8: bool | None = None
    teacher: str | None = None
    """A backbone's name. A model teaches only as the recipe's own `teacher`, which is checked for what it has seen."""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, data: Any) -> Any:
        return {"backbone": data} if isinstance(data, str) else data


class Recipe(Options):
    description: str = ""
    data: Annotated[str | tuple[str, ...] | None, BeforeValidator(_one_as_itself)] = None
    """A path, relative to the recipe file, or a dataset's name, or several of these."""
    dataset: Choice | None = None
    """The plugin that reads `data`. By default it is chosen by what `data` looks like."""
    label: Annotated[str | tuple[str, ...] | None, BeforeValidator(_one_as_itself)] = None
    """The column of a list or a table that holds the labels, or several."""
    corrections: Annotated[tuple[str, ...], _OneOrMore] = ()
    """Files that the review page saved. Their labels win over the data's, and a later file over an earlier."""
    inputs: dict[str, Annotated[tuple[str, ...], _OneOrMore]] | None = None
    """The columns that a network's further inputs take. By default each takes the one of its own name."""
    reader: dict[str, Any] | None = None
    """How the run's own data was read. Its options apply to other data wherever they can."""
    task: _ColumnTask | Literal["anomaly"] | dict[str, _ColumnTask] | None = None
    """One for all, or one for each column. Without it, the labels must leave no doubt."""
    normal: Annotated[tuple[str, ...], BeforeValidator(_as_names)] | None = None
    """For anomaly detection, the classes of good pictures."""
    false_alarms: Annotated[float, Field(gt=0, le=0.5)] | None = None
    """For anomaly detection, the share of good pictures that may be called anomalous."""
    bands: Annotated[tuple[PositiveInt, ...], BeforeValidator(_read_bands)] = ()
    """Three bands, as red, green and blue, or one, as grey."""
    page: PositiveInt | None = None
    limit: Annotated[int, Field(ge=2)] | None = None
    """Use at most this many samples of each split."""
    holdout: Share | None = None
    """The share that is set aside to measure accuracy, for data with no `test` or `valid` split."""
    join_valid: bool = False
    """Treat `valid` as part of `train`."""
    group: str | None = None
    find_related: bool = True
    """False looks for copies alone, as published figures on a benchmark's own splits do."""
    backbone: Choice | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None
    """Width and height."""
    preprocess: Annotated[tuple[Choice, ...], _OneOrMore] = ()
    edits: tuple[Edit, ...] = ()
    depths: Annotated[int, Field(ge=1, le=16)] | None = None
    """The head also reads so many earlier places of the backbone."""
    head: Choice | None = None
    freeze: Annotated[tuple[str, ...], _OneOrMore] = ()
    """Vertices that are frozen with all that comes before them, or "none"."""
    budget: Duration | None = None
    """How long the whole run may take."""
    candidates: Annotated[tuple[Entrant, ...], _OneOrMore] = ()
    """What the search tries, in this order, in place of its own ladder."""
    licences: Annotated[tuple[str, ...], _OneOrMore] = ()
    """The search tries only backbones that have one of these, with no further terms."""
    max_mb: PositiveFloat | None = None
    max_ms: PositiveFloat | None = None
    """Limits on the file: its megabytes, and its milliseconds for one picture on one core of this machine."""
    weight_bits: Literal[8, 32] | None = None
    """How the file stores weights. By default it takes 8 only where `max_mb` needs that."""
    int8: bool | None = None
    """Whether the frozen backbone computes in int8. By default it does only where `max_ms` needs that."""
    teacher: str | None = None
    """A model folder or a backbone's name. The network also learns to give its features."""
    unlabelled: str | Literal[False] | None = None
    """A folder of further pictures to learn those on. False leaves out the data's own unlabelled pictures too."""
    seed: NonNegativeInt = Field(default=0, lt=2**32)
    unknown_share: Annotated[float, Field(ge=0, le=0.5)] = 0.025
    """The share of ordinary samples that may be called unknown."""
    min_recall: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=dict)
    training: Training = Training()

    @field_validator("size", mode="before")
    @classmethod
    def _read_size(cls, size: Any) -> Any:
        if not isinstance(size, str | int):
            return size
        if not (match := re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+))?\s*(?:px)?", str(size))):
            raise ValueError(
                f"{size!r} is not a size. Give pixels, as in 224, or width and height, as in 320x240"
            )
        return match[1], match[2] or match[1]

    @property
    def sources(self) -> tuple[str, ...]:
        """Each path or name in `data`."""
        return self.data if isinstance(self.data, tuple) else (self.data,) if self.data else ()

    @property
    def source(self) -> str:
        """What messages call the data."""
        return " + ".join(self.sources) or self.run_name

    @property
    def run_name(self) -> str:
        """What the run's folder is called, going by its data."""
        first = next(iter(self.sources), self.dataset.name if self.dataset else "model")
        path = Path(first).expanduser().resolve()
        return (path.name if path.is_dir() else path.name.split(".")[0]).lstrip(".") or "model"
