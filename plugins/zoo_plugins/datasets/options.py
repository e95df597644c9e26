"""The built-in datasets' options, apart from their readers so that listing them is instant."""

import re

from pydantic import field_validator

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
