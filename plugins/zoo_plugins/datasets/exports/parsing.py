"""Opens an export's files, and says where one is damaged."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

from zoo.data.sources.names import split_of
from zoo_plugins.datasets.exports.entries import File


class Damage(Exception):
    """A fault at one place. The reader adds the format's name."""

    def __init__(self, file: File, place: str, problem: str) -> None:
        super().__init__(f"{file}{place and f', {place}'}: {problem}")


@contextmanager
def at(file: File, place: str = "") -> Iterator[None]:
    """Turn what goes wrong with a record that lacks its format's shape into `Damage`."""
    try:
        yield
    except KeyError as error:
        raise Damage(file, place, f"it has no {error.args[0]!r}") from None
    except UnicodeError:
        raise Damage(file, place, "it is not UTF-8 text") from None
    except OSError as error:
        raise Damage(file, place, f"it can't be read ({error.strerror or error})") from None
    except json.JSONDecodeError as error:
        place = place or f"line {error.lineno}, column {error.colno}"
        raise Damage(
            file, place, f"the JSON is broken or cut short ({error.msg.removesuffix(' at')})"
        ) from None
    except ElementTree.ParseError as error:
        place, problem = f"line {error.position[0]}", str(error).partition(":")[0]
        raise Damage(file, place, f"the XML is broken or cut short ({problem})") from None
    except (ValueError, OverflowError) as error:
        raise Damage(
            file, place, str(error).replace("could not convert string to float", "not a number")
        ) from None
    except (TypeError, AttributeError, LookupError, RecursionError) as error:
        raise Damage(file, place, f"a value is of the wrong kind ({error})") from None


def read_json(file: File) -> Any:
    with at(file):
        return json.loads(file.path.read_bytes())


def read_xml(file: File) -> ElementTree.Element:
    """The standard parser fetches no entity, and limits how far one expands."""
    with at(file):
        return ElementTree.fromstring(file.path.read_bytes().lstrip())


def read_lines(file: File) -> list[str]:
    with at(file):
        return file.path.read_text("utf-8-sig").split("\n")


def name_in(value: Any) -> str:
    """A class's or a file's name, which a program may have written as a number."""
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"{value!r:.60} is not a name")
    return str(value)


def listed_splits(files: Iterable[File]) -> dict[str, str]:
    """From lists such as `train.txt` and `val.txt`, each picture's split by its name without a suffix."""
    lists = [(split, file) for file in files if file.name.endswith(".txt") and (split := split_of(file.stem))]
    splits: dict[str, str] = {}
    # A picture that is listed for training can measure nothing, so that list comes last.
    for split, file in sorted(lists, key=lambda pair: pair[0] == "train"):
        for line in filter(None, map(str.strip, read_lines(file))):
            name = line.replace("\\", "/").rpartition("/")[2]
            splits |= dict.fromkeys([name, name.rpartition(".")[0] or name], split)
    return splits
