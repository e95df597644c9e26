"""`zoo evaluate`, which never imports torch."""

from typing import Any

import click

import zoo
from zoo_cli import options
from zoo_cli.output import say_json
from zoo_cli.results import say_evaluation


@click.command()
@click.argument("model", type=click.Path())
@click.argument("data", type=click.Path())
@click.option(
    "--split", type=click.Choice(["train", "valid", "test"]), help="[default: test, else valid, else all]"
)
@options.dataset_option
@options.label_option
@click.option("--report", type=options.FILE, help="Also write an HTML page to this file.")
@click.option("--csv", type=options.FILE, help="Also write every sample's label and answer to this file.")
@options.force_option
@options.device_option
@options.json_option
def evaluate(as_json: bool, **named: Any) -> None:
    """Measure a model on the labelled data that it has not seen.

    \b
    Example:
      zoo evaluate model/model.onnx photos/test --report test.html --csv answers.csv
    """
    evaluation = zoo.evaluate(**named)
    if as_json:
        say_json(evaluation.as_dict())
    else:
        say_evaluation(evaluation)
