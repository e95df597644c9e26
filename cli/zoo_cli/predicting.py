"""`zoo predict`, which never imports torch."""

from contextlib import nullcontext
from pathlib import Path

import click

import zoo
from zoo_cli import options
from zoo_cli.answers import answers_file
from zoo_cli.output import say, say_json
from zoo_cli.pipes import reader_is_gone

_JSON_TOP = 5


@click.command()
@click.argument("model", type=click.Path())
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--top", type=click.IntRange(1), help="How many classes to rank. [default: 1; 5 in JSON and CSV]"
)
@click.option("--csv", "table", type=options.FILE, help="Also write the answers to this file.")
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
