"""Typed settings: the base of recipes, edits and plugins' options."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from zoo.errors import UsageError, did_you_mean


class Options(BaseModel):
    """Subclass it and declare fields. Unknown keys and values out of range are errors that name the key."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_config["extra"] == "forbid":
            for key in data:
                if key not in cls.model_fields:
                    known = f" It takes {', '.join(cls.model_fields) or 'no options'}."
                    raise ValueError(f"unknown key {key!r}.{did_you_mean(key, cls.model_fields) or known}")
        return data

    @classmethod
    def parse(cls, data: Any, where: str) -> Self:
        """Validate plain data. `where` begins the error message, as in "recipe.toml"."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problems = [
                ": ".join(
                    filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")])
                )
                for e in error.errors()
            ]
            raise UsageError(f"{where}: {'; '.join(problems)}") from None


class Choice(Options):
    """A plugin's name with its options: `"pad"`, or `{name = "pad", fill = 0}`."""

    model_config = ConfigDict(extra="allow")

    name: str

    @model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})
