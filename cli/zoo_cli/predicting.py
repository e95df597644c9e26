"""The commands that run an exported file. They never import torch."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import zoo
from zoo_cli import options
from zoo_cli.answers import answers_file
from zoo_cli.output import say, say_json
from zoo_cli.pipes import reader_is_gone
from zoo_cli.results import say_evaluation, say_export

_FILE = click.Path(dir_okay=False, path_type=Path)
_JSON_TOP = 5


@click.command()
@click.argument("model", type=click.Path())
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--top", type=click.IntRange(1), help="How many classes to rank. [default: 1; 5 in JSON and CSV]"
)
@click.option("--csv", "table", type=_FILE, help="Also write the answers to this file.")
@options.force_option
@options.device_option
@options.json_option
def predict(
    model: str,
    inputs: tuple[str, ...],
    top: int | None,
    table: Path | None,
    force: bool,
    device: str | None,
    as_json: bool,
) -> None:
    """Answer for pictures, or whole folders of them.

    An unreadable picture gets an error line. The rest are finished, and the exit status is 1.

    \b
    Example:
      zoo predict model new.jpg more/ --csv answers.csv
    """
    predictor = zoo.Predictor(model, device)
    ranks, failed = min(top or _JSON_TOP, len(predictor.labels)), False
    with answers_file(table, predictor, ranks, inputs, force) if table else nullcontext() as write_row:
        for answer in predictor.stream(inputs, ranks):
            if write_row:
                write_row(answer)
            elif reader_is_gone():
                break
            if isinstance(answer, zoo.Skipped):
                failed = True
                if as_json:
                    say_json({"path": answer.path, "error": answer.reason})
                else:
                    say(f"{answer.path}  error: {answer.reason}")
            elif as_json:
                say_json(answer.as_dict())
            else:
                say(f"{answer.path}  {answer.text(top or 1)}")
    if failed:
        raise SystemExit(1)


@click.command()
@click.argument("model", type=click.Path())
@click.argument("data", type=click.Path())
@click.option(
    "--split", type=click.Choice(["train", "valid", "test"]), help="[default: test, else valid, else all]"
)
@options.dataset_option
@options.label_option
@click.option("--report", type=_FILE, help="Also write an HTML page to this file.")
@options.force_option
@options.device_option
@options.json_option
def evaluate(as_json: bool, **named: Any) -> None:
    """Measure a model on the labelled data that it has not seen.

    \b
    Example:
      zoo evaluate model/model.onnx photos/test --report test.html
    """
    evaluation = zoo.evaluate(**named)
    if as_json:
        say_json(evaluation.as_dict())
    else:
        say_evaluation(evaluation)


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


@click.command()
@click.argument("model", type=click.Path())
@click.option(
    "--int8", is_flag=True, help="A quarter of the size. On a CPU it speeds up all but small networks."
)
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
