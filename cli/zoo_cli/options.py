"""Options that several commands share, and how their text is read."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from zoo.devices import DEVICES

FILE = click.Path(dir_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
device_option = click.option("--device", type=click.Choice(DEVICES), help="[default: ZOO_DEVICE, else auto]")


def read_value(text: str) -> Any:
    """A TOML value, or else the text itself."""
    import tomllib

    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    except RecursionError:
        raise click.BadParameter("The value is nested too deeply.") from None


def read_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """From KEY=VALUE."""
    values = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} has no '='.")
        values[key.strip()] = read_value(value.strip())
    return values


class PluginChoice(click.ParamType):  # type: ignore[type-arg]
    """NAME, or NAME:KEY=VALUE,KEY=VALUE. The name may be a path with a colon in it."""

    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, Any]:
        if not (match := re.fullmatch(r"(.+?):(\w+=.*)", value)):
            return {"name": value}
        return {**read_pairs(re.split(r",\s*(?=\w+=)", match[2])), "name": match[1]}

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        kinds = {"source": "backbones", "preprocess": "preprocessors"}
        return _completions(kinds.get(param.name or "", f"{param.name}s"), incomplete)


def _completions(kind: str, incomplete: str) -> list[CompletionItem]:
    """The plugins whose names begin so, or else files."""
    from zoo.protocols import BackboneFamily
    from zoo.registry import registry

    specs = (entry.spec for entry in registry().entries(kind) if not isinstance(entry.spec, BackboneFamily))
    values = [
        CompletionItem(spec.name, help=spec.summary) for spec in specs if spec.name.startswith(incomplete)
    ]
    return values or [CompletionItem(incomplete, type="file")]


PLUGIN = PluginChoice()

dataset_option = click.option(
    "--dataset", type=PLUGIN, help="The plugin that reads DATA, as in list:encoding=cp949."
)


label_option = click.option(
    "--label",
    metavar="COLUMN",
    multiple=True,
    help="The column that holds the labels. Repeat it for several.",
)
task_option = click.option(
    "--task",
    type=click.Choice(["classification", "multilabel", "regression", "anomaly"]),
    metavar="TASK",
    help="classification, multilabel, regression or anomaly. [default: as the data shows]",
)
bands_option = click.option(
    "--bands", metavar="R,G,B|GREY", help="Which bands of each picture to use, from 1."
)
page_option = click.option("--page", type=int, help="Which page or frame of each file to use, from 1.")
force_option = click.option("--force", is_flag=True, help="Replace a file that is not an earlier output.")
backbone_option = click.option(
    "--backbone", type=PLUGIN, help="A name or a path. [default: dinov2-small; `train` may find a better one]"
)
head_option = click.option("--head", type=PLUGIN, help="[default: linear]")
size_option = click.option("--size", metavar="PX|WxH", help="[default: the backbone's own]")
recipe_option = click.option(
    "--recipe",
    metavar="NAME|FILE",
    help="Settings from a recipe. Other options win.",
    shell_complete=lambda _context, _parameter, text: _completions("recipes", text),
)
group_option = click.option(
    "--group",
    metavar="COLUMN|subfolder|PATTERN",
    help="Keep samples that share this on one side of every split.",
)
freeze_option = click.option(
    "--freeze", metavar="VERTEX|none", multiple=True, help="Freeze up to here, and train the rest."
)
set_option = click.option(
    "--set",
    "extra",
    metavar="KEY=VALUE",
    multiple=True,
    callback=lambda _context, _parameter, pairs: read_pairs(pairs),
    help="Any key of a recipe, as in optimizer=sgd or augment.flip=true.",
)


def settings(named: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as a recipe's keys."""
    return {key: value for key, value in named.items() if value not in (None, (), {})} | extra
