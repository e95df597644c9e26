"""`zoo predict`, which never imports torch."""

from typing import Any

import click

import zoo
from zoo_cli import options
from zoo_cli.output import say, say_json
from zoo_cli.pipes import reader_is_gone

_JSON_TOP = 5


@click.command()
@click.argument("model", type=click.Path())
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--top", type=click.IntRange(1), help="How many classes to rank. [default: 1; 5 in JSON and CSV]"
)
@click.option("--csv", type=options.FILE, help="Also write the answers to this file, which `train` can read.")
@click.option(
    "--sort-into", metavar="DIR", type=click.Path(), help="Also copy each picture into its class's folder."
)
@click.option("--link", is_flag=True, help="Sort symbolic links in place of copies.")
@click.option(
    "--min-confidence",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    help="Sort less confident answers into _unsure. [default: 0.8]",
)
@options.force_option
@options.device_option
@options.json_option
def predict(
    model: str, inputs: tuple[str, ...], top: int | None, device: str | None, as_json: bool, **named: Any
) -> None:
    """Answer for pictures, or whole folders of them.

    An unreadable picture gets an error line. The rest are finished, and the exit status is 1.

    \b
    Example:
      zoo predict model new.jpg more/ --csv answers.csv
      zoo predict model more/ --sort-into sorted/
    """
    if not named["sort_into"] and (named["link"] or named["min_confidence"] is not None):
        raise click.UsageError("--link and --min-confidence go with --sort-into.")
    failed, writes_files = False, named["csv"] or named["sort_into"]
    for answer in zoo.Predictor(model, device).stream(
        inputs, top or _JSON_TOP, **options.settings(named, {})
    ):
        if not writes_files and reader_is_gone():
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
