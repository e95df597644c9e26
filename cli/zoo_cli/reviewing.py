"""`zoo review`, which never imports torch."""

from typing import Any

import click

import zoo
from zoo.text import counted
from zoo_cli import options
from zoo_cli.output import say, say_json


@click.command()
@click.argument("model", type=click.Path())
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=click.Path())
@click.option("-o", "--output", type=options.FILE, help="[default: review.html]")
@click.option(
    "--count", type=click.IntRange(1), default=200, show_default=True, help="The most pictures to show."
)
@click.option(
    "--random", is_flag=True, help="Draw the unlabelled pictures at random, so that they can measure a model."
)
@click.option(
    "--corrections",
    type=click.Path(),
    metavar="FILE",
    multiple=True,
    help="Go on from these, beside those that the model was trained with.",
)
@options.dataset_option
@options.label_option
@options.force_option
@options.device_option
@options.json_option
def review(as_json: bool, **named: Any) -> None:
    """Write a page for labelling what is most worth your time.

    It has unlabelled pictures that the model is unsure of, then labels that may be wrong.

    \b
    Example:
      zoo review model photos/ more/
      zoo train photos/ --corrections corrections.json
    """
    result = zoo.review(**named)
    if as_json:
        say_json(result.as_dict())
    elif result.unlabelled or result.suspects:
        parts = (
            counted(len(result.unlabelled), "unlabelled picture"),
            counted(len(result.suspects), "suspect label"),
        )
        rest = f", and leaves {result.left:,} for later" if result.left else ""
        say(f"{result.path} has {' and '.join(parts)}{rest}.")
        say(f"Open it in a browser and save your corrections. Then run: {result.command}")
    else:
        say(
            f"There is nothing to review: every picture has a label, and none looks wrong. {result.path} says so."
        )
