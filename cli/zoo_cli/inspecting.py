"""The commands that show what is installed and what is cached."""

from dataclasses import asdict
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import click

from zoo.text import counted
from zoo_cli import options
from zoo_cli.output import say, say_json, say_lines, say_table

if TYPE_CHECKING:
    from zoo.registry import Entry


@click.command("list")
@click.argument("kind", type=click.Choice(["backbones", "heads", "datasets", "preprocessors", "recipes"]))
@click.argument("pattern", required=False)
@options.json_option
def list_(kind: str, pattern: str | None, as_json: bool) -> None:
    """List what the plugins offer, with its options.

    PATTERN is part of a name, with * for anything. For backbones it also searches all of timm and torchvision.

    \b
    Examples:
      zoo list heads
      zoo list backbones 'convnext*in22k'
    """
    from zoo.protocols import BackboneFamily
    from zoo.registry import registry

    entries = registry().entries(kind, members=pattern is not None)
    families = [entry.spec for entry in entries if isinstance(entry.spec, BackboneFamily)]
    items = [
        _described(entry)
        for entry in entries
        if not isinstance(entry.spec, BackboneFamily)
        and fnmatchcase(entry.spec.name.lower(), f"*{(pattern or '').lower()}*")
    ]
    if as_json:
        say_json(items)
        return
    for item in items:
        item["options"] = " ".join(
            name if option["default"] is None else f"{name}={option['default']}"
            for name, option in item.get("options", {}).items()
        )
    columns = [
        key
        for key in ("name", "size", "megabytes", "gmacs", "summary", "options", "licence", "package")
        if any(i.get(key) for i in items)
    ]
    if items:
        say_table(columns, ([item.get(key) or "" for key in columns] for item in items))
    else:
        say(f"No {kind} match {pattern!r}.")
    if families:
        say_lines("\nAlso (give a PATTERN to search them):")
        for family in families:
            say(f"  {family.summary or family.name}")


def _described(entry: "Entry") -> dict[str, Any]:
    spec = entry.spec
    keys = ("name", "summary", "size", "megabytes", "gmacs", "licence")
    item = {key: getattr(spec, key) for key in keys if hasattr(spec, key)}
    if hasattr(spec, "options"):
        item["options"] = {
            name: {
                "default": None if field.is_required() else field.get_default(call_default_factory=True),
                "description": field.description,
            }
            for name, field in spec.options.model_fields.items()
        }
    return {**item, "package": entry.package}


@click.command()
@click.argument("name")
def recipe(name: str) -> None:
    """Print a recipe, to edit and run.

    NAME is one from `zoo list recipes`, or a model folder.

    \b
    Example:
      zoo recipe cats-dogs-vgg16 > mine.toml
    """
    from zoo.recipe.files import recipe_file

    say_lines(recipe_file(name).read_text("utf-8-sig").rstrip())


@click.command()
@options.json_option
def plugins(as_json: bool) -> None:
    """List the plugin packages, and any faults in them.

    \b
    Example:
      zoo plugins
    """
    from zoo.registry import registry

    packages = registry().packages.values()
    if as_json:
        say_json([asdict(package) for package in packages])
        return
    for package in packages:
        say(f"{package.name} {package.version}")
        for kind, names in package.provides.items():
            say(f"  {kind}: {', '.join(names)}")
        for problem in package.problems:
            say(f"  fault: {problem}")


@click.command()
@click.argument("action", metavar="[clear]", type=click.Choice(["clear"]), required=False)
@options.json_option
def cache(action: str | None, as_json: bool) -> None:
    """Show the cache of features and datasets, or clear it.

    ZOO_CACHE moves it, and ZOO_CACHE_LIMIT sets its size.

    \b
    Example:
      zoo cache clear
    """
    from rich.filesize import decimal

    from zoo import cache as store

    usage = store.clear() if action else store.usage()
    if as_json:
        say_json({**asdict(usage), "folder": str(usage.folder)})
        return
    say(f"{'Cleared' if action else 'The cache is in'} {usage.folder}")
    entries = counted(usage.entries, "entry", "entries")
    say(f"  features: {decimal(usage.store_bytes)} of {decimal(usage.limit)}, {entries}")
    say(f"  datasets: {decimal(usage.dataset_bytes)}")
    say(f"  unfinished runs: {decimal(usage.checkpoint_bytes)}")


@click.command()
def doctor() -> None:
    """Check the installation, and say how to mend each problem.

    \b
    Example:
      zoo doctor
    """
    from zoo.doctor import examine

    findings = examine()
    for topic, text, is_problem in findings:
        say(f"{topic}: {'PROBLEM: ' if is_problem else ''}{text}")
    if any(finding.is_problem for finding in findings):
        raise SystemExit(1)
