"""The names and metadata that every exported file has."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from zoo.data.geometry import Geometry
from zoo.data.levels import FULL_WHITE
from zoo.errors import ZooError

FORMAT = 2
"""The version of the model folder and of the ONNX file's metadata."""
OPSET = 18
IR_VERSION = 8
"""The oldest that has this opset, so that older runtimes open the file."""

IMAGE = "image"
FEATURES = "features"
OUTPUTS = ("probabilities", "unknown", "embedding")

MODEL_FILE = "model.onnx"
EXPORT_FILES = {f"model.{kinds}.onnx" for kinds in ("int8", "half", "fixed", "int8.fixed", "half.fixed")}
"""What `zoo export` writes beside it."""
METRICS_FILE = "metrics.json"
RECIPE_FILE = "recipe.toml"
REPORT_FILE = "report.html"
SAMPLES_FILE = "samples.json"


def check_format(version: int, name: str) -> None:
    if version > FORMAT:
        raise ZooError(
            f"{name} has format version {version}, and this zoograft reads up to {FORMAT}. Upgrade zoograft."
        )


@dataclass(frozen=True)
class Metadata:
    labels: tuple[str, ...]
    geometry: Geometry | None
    """None for a table model."""
    columns: tuple[str, ...] = ()
    """A table model's feature names, in order."""
    backbone: str = ""
    licence: str = "unknown"
    """The licence of the backbone's weights."""
    decimal_marks: Mapping[str, str] = field(default_factory=dict)
    """How the training table wrote each column's numbers, for files that don't show it themselves."""

    @property
    def input(self) -> str:
        return IMAGE if self.geometry else FEATURES

    def as_properties(self) -> dict[str, str]:
        table = {"columns": self.columns, "decimal_marks": dict(self.decimal_marks)}
        data = {"geometry": asdict(self.geometry)} if self.geometry else table
        encoded = {key: json.dumps(value) for key, value in {"labels": self.labels, **data}.items()}
        return {"zoo_format": str(FORMAT), **encoded, "backbone": self.backbone, "licence": self.licence}

    @classmethod
    def from_properties(cls, properties: Mapping[str, str], name: str) -> Self:
        if "zoo_format" not in properties:
            raise ZooError(
                f"{name} was not made by zoograft, so its classes and preprocessing are not known. "
                "Give a file that `zoo train` wrote."
            )
        try:
            check_format(int(properties["zoo_format"]), name)
            return cls(
                labels=tuple(json.loads(properties["labels"])),
                geometry=_geometry(json.loads(properties["geometry"])) if "geometry" in properties else None,
                columns=tuple(json.loads(properties.get("columns", "[]"))),
                backbone=properties["backbone"],
                licence=properties["licence"],
                decimal_marks=json.loads(properties.get("decimal_marks", "{}")),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ZooError(f"The metadata of {name} is damaged ({error}). Copy it again.") from error


def _geometry(stored: dict[str, Any]) -> Geometry:
    if "deep" not in stored:  # Format 1 gave ordinary models the same white as those of full 16-bit pictures.
        stored["deep"] = None if stored["white"] == FULL_WHITE else True
    settings: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
    }
    return Geometry(**settings)
