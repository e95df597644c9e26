"""`zoo explain`, which never imports torch."""

from typing import Any

import click

import zoo
from zoo_cli import options
from zoo_cli.output import say


@click.command()
@click.argument("model", type=click.Path())
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=click.Path())
@click.option(
    "-o", "--output", type=click.Path(), help="A folder or, for one picture, a file. [default: this folder]"
)
@click.option("--label", help="The class, tag or column to explain. [default: the model's answer]")
@options.force_option
@options.device_option
def explain(images: tuple[str, ...], **named: Any) -> None:
    """Draw a heat map of what drove each answer.

    \b
    Examples:
      zoo explain model new.jpg
      zoo explain model new/*.jpg -o maps/
    """
    for image, explanation in zip(images, zoo.explain(image=images, **named), strict=True):
        say(f"{image}: " * (len(images) > 1) + explanation.prediction.text())
        say(f"The evidence for {explanation.label}: {explanation.path}")
