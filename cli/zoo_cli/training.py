"""The commands that need PyTorch."""

import os
import re
from pathlib import Path
from typing import Any

import click

import zoo
from zoo.text import counted
from zoo_cli import options
from zoo_cli.output import say, say_json, say_lines
from zoo_cli.results import say_model


def _read_recalls(
    _context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("Give a class or a tag, and a share, as in defect=0.99.")
    return dict(pair.rsplit("=", 1) for pair in pairs)


@click.command()
@click.argument("data", nargs=-1, type=click.Path())
@click.option("-o", "--output", type=click.Path(), help="The model folder. [default: a new one under runs/]")
@options.recipe_option
@options.dataset_option
@options.label_option
@options.task_option
@click.option(
    "--corrections", type=click.Path(), metavar="FILE", multiple=True, help="Labels saved from `zoo review`."
)
@options.bands_option
@options.page_option
@click.option("--budget", metavar="TIME", help="Search for this long, as in 90s, 15m or 2h.")
@click.option("--max-mb", type=float, metavar="N", help="The most megabytes that the file may take.")
@click.option(
    "--max-ms", type=float, metavar="N", help="The most milliseconds for a picture, on one core here."
)
@click.option(
    "--teacher", metavar="MODEL", help="A model folder or a backbone, for a small network to learn from."
)
@click.option(
    "--unlabelled", type=click.Path(), metavar="DIR", help="More pictures to learn from the teacher on."
)
@options.backbone_option
@options.head_option
@click.option("--preprocess", type=options.PLUGIN, multiple=True, help="[default: stretch, normalise]")
@options.size_option
@options.freeze_option
@click.option("--epochs", type=int, help="Train by minibatches for so many epochs.")
@click.option("--batch-size", type=int, help="Halved if the device runs out of memory.")
@click.option("--learning-rate", type=float)
@options.group_option
@click.option("--limit", type=int, help="Use at most so many samples of each split.")
@click.option("--holdout", type=float, metavar="SHARE", help="Measure on this share, if DATA has no splits.")
@click.option(
    "--unknown-share", type=float, metavar="SHARE", help="Of known samples called unknown. [default: 0.025]"
)
@click.option(
    "--min-recall",
    metavar="CLASS=SHARE",
    multiple=True,
    callback=_read_recalls,
    help="Catch this share of a class or a tag.",
)
@click.option(
    "--false-alarms", type=float, metavar="SHARE", help="Of good pictures called anomalous. [default: 0.05]"
)
@options.set_option
@options.device_option
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--force", is_flag=True, help="Replace an existing model, or repeat a finished run.")
@options.json_option
def train(extra: dict[str, Any], as_json: bool, **named: Any) -> None:
    """Train a model, and write it as a verified ONNX file.

    DATA is a folder with a subfolder for each class, an archive, a list of paths and labels, a labelling
    tool's export, a table, or a dataset's name. Several are learnt together. Plugins take options after a colon.

    Several candidates may be tried, and the best is kept. Naming a backbone, a head, --freeze or --epochs trains
    just that.

    \b
    Examples:
      zoo train photos/ -o model
      zoo train photos/ --budget 10m
      zoo train photos/ export.zip --task classification
      zoo train photos/ --max-mb 5 --max-ms 3
      zoo train counts.csv --task regression --label cells
      zoo train good-parts/ --task anomaly
      zoo train photos/ --backbone resnet18 --freeze layer3 --epochs 5
      zoo train scans/ --preprocess pad:fill=255 --size 224 --min-recall defect=0.99
    """
    model = zoo.train(**options.settings(named, extra))
    if os.environ.get("RANK", "0") != "0" and "WORLD_SIZE" in os.environ:
        return  # under torchrun, the first process speaks
    if as_json:
        say_json({"model": str(model.path), **model.metrics})
    else:
        say_model(model)


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path())
@options.dataset_option
@options.label_option
@options.task_option
@options.bands_option
@options.page_option
@options.backbone_option
@options.size_option
@options.group_option
@options.set_option
@options.device_option
@options.json_option
def check(extra: dict[str, Any], as_json: bool, **named: Any) -> None:
    """Find unreadable files, copies, related pictures and probably wrong labels.

    No file is changed.

    \b
    Example:
      zoo check photos/
    """
    audit = zoo.check(**options.settings(named, extra)).as_dict()
    if as_json:
        say_json(audit)
        return
    sections = {
        ("unreadable file", None): [f"{item['path']}: {item['reason']}" for item in audit["unreadable"]],
        ("set of copies", "sets of copies"): [" = ".join(paths) for paths in audit["duplicates"]],
        ("set with two labels", "sets with two labels"): [" = ".join(paths) for paths in audit["conflicts"]],
        ("set of related pictures", "sets of related pictures"): [
            " ~ ".join(paths) for paths in audit["related"]
        ],
        ("set in two splits", "sets in two splits"): [" = ".join(paths) for paths in audit["leaks"]],
        ("suspect label", None): [
            f"{item['path']}: {item['label']}, but looks like {item['suggested']}"
            + (f" ({item['confidence']:.0%})" if item["confidence"] else "")
            for item in audit["suspect_labels"]
        ],
    }
    for nouns, lines in sections.items():
        say(counted(len(lines), *nouns))
        for line in lines:
            say(f"  {line}")


def _is_drawing(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(rb"<svg [^>]*>\s*<title>[\d,]+ parameters?: ", file.read(1024)) is not None


@click.command()
@click.argument("source", metavar="[BACKBONE|DIR|KERAS_FILE]", required=False, type=options.PLUGIN)
@options.recipe_option
@options.head_option
@options.size_option
@options.freeze_option
@click.option("--classes", type=click.IntRange(2), help="Show the head for so many classes.")
@click.option("--data", type=click.Path(), help="Take the number of classes from this data.")
@click.option("--depth", type=click.IntRange(1), help="Fold containers this many levels down into one row.")
@click.option(
    "--svg", "drawing", type=click.Path(dir_okay=False, path_type=Path), help="Draw the graph to this file."
)
@options.force_option
@options.set_option
@options.json_option
def summary(
    source: dict[str, Any] | None,
    depth: int | None,
    drawing: Path | None,
    extra: dict[str, Any],
    force: bool,
    as_json: bool,
    **named: Any,
) -> None:
    """List a network's vertices, with their shapes and frozen marks.

    \b
    Examples:
      zoo summary resnet18 --depth 1
      zoo summary --recipe surgery.toml --svg network.svg
    """
    from zoo.api.preview import preview
    from zoo.graph.drawing import svg
    from zoo.outputs import Kind, Output

    network = preview(source, **options.settings(named, extra))
    if drawing:
        inputs = [source and source["name"], named["recipe"], named["data"]]
        with Output(drawing, Kind("an earlier drawing", _is_drawing), force).written(inputs) as partial:
            partial.write_text(svg(network, depth), "utf-8")
    if as_json:
        say_json(network.summary(depth).as_dict())
    else:
        say_lines(str(network.summary(depth)))
