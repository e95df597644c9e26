"""What every exported file says about itself."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from zoo.errors import ZooError
from zoo.inputs.pictures import Pictures
from zoo.inputs.protocol import Input
from zoo.inputs.rows import Rows
from zoo.model_folder import migrations
from zoo.model_folder.contents import FORMAT, check_format


@dataclass(frozen=True)
class Metadata:
    task: str
    labels: tuple[str, ...]
    """A name for each value that the network gives."""
    input: Input
    backbone: str = ""
    licence: str = "unknown"
    """The licence of the backbone's weights."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What else the task must know, as plain data."""
    extra_inputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns that each input after the first takes."""
    features: str = ""
    """In hexadecimal, the cache's key for the float32 features of a frozen backbone. Empty if they are not cached."""

    def as_properties(self) -> dict[str, str]:
        structured = {"labels": self.labels, **self.input.as_properties()}
        structured |= {key: dict(own) for key in ("details", "extra_inputs") if (own := getattr(self, key))}
        plain = {
            "zoo_format": str(FORMAT),
            "task": self.task,
            "backbone": self.backbone,
            "licence": self.licence,
            **({"features": self.features} if self.features else {}),
        }
        return plain | {key: json.dumps(value) for key, value in structured.items()}

    @classmethod
    def from_properties(cls, properties: Mapping[str, str], dtype: type[np.generic], name: str) -> Self:
        """`dtype` is that of the file's input, and `name` is what messages call the file."""
        if "zoo_format" not in properties:
            raise ZooError(
                f"{name} was not made by zoograft, so its labels and preprocessing are not known. "
                "Give a file that `zoo train` wrote."
            )
        try:
            check_format(version := int(properties["zoo_format"]), name)
            stored = migrations.properties_of_format_1(properties) if version == 1 else properties
            model_input: Input
            if "geometry" in stored:
                model_input = Pictures.from_properties(json.loads(stored["geometry"]))
            else:
                model_input = Rows(
                    tuple(json.loads(stored["columns"])), json.loads(stored["decimal_marks"]), dtype
                )
            labels = tuple(json.loads(stored["labels"]))
            details, extra_inputs = (json.loads(stored.get(key, "{}")) for key in ("details", "extra_inputs"))
            return cls(
                stored["task"],
                labels,
                model_input,
                stored["backbone"],
                stored["licence"],
                details,
                extra_inputs,
                bytes.fromhex(stored.get("features", "")).hex(),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ZooError(f"The metadata of {name} is damaged ({error}). Copy it again.") from error
