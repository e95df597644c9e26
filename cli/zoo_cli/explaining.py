"""`zoo explain`, which never imports torch."""

from typing import Any

import click

import zoo
from zoo_cli import options
from zoo_cli.output import say


@click.command()
@click.argument("model", type=click.Path())
@click.argument("image", type=click.Path())
@click.option("-o", "--output", type=click.Path(), help="A picture file or a folder. [default: this folder]")
@click.option("--label", help="The class, tag or column to explain. [default: the model's answer]")
@options.force_option
@options.device_option
def explain(**named: Any) -> None:
    """Draw a heat map of what drove the answer.

    \b
    Example:
      zoo explain model new.jpg
    """
    explanation = zoo.explain(**named)
    say(explanation.prediction.text())
    say(f"The evidence for {explanation.label}: {explanation.path}")
