"""`zoo export`, which never imports torch."""

from typing import Any

import click

import zoo
from zoo_cli import options
from zoo_cli.output import say_json
from zoo_cli.results import say_export


@click.command()
@click.argument("model", type=click.Path())
@click.option("--int8", is_flag=True, help="A quarter of the size. On many CPUs it speeds up large networks.")
@click.option("--half", is_flag=True, help="Float16, for a GPU.")
@click.option("--fixed-size", is_flag=True, help="Take one picture, at the network's size.")
@click.option("--data", type=click.Path(), help="What to calibrate and measure on. [default: the run's own]")
@click.option("--max-loss", default=0.005, metavar="SHARE", show_default=True, help="Of the score.")
@click.option("-o", "--output", type=click.Path(), help="The file. [default: beside model.onnx]")
@options.device_option
@options.force_option
@options.json_option
def export(as_json: bool, **named: Any) -> None:
    """Write a model's file in int8, in float16 or at a fixed size.

    The new file is measured beside the original, and refused if it loses too much.

    \b
    Example:
      zoo export model --int8
    """
    exported = zoo.export(**named)
    if as_json:
        say_json(exported.as_dict())
    else:
        say_export(exported)
