"""The command that compares models. It never imports torch."""

from typing import TYPE_CHECKING, Any

import click

import zoo
from zoo.text import counted
from zoo_cli import options
from zoo_cli.output import say, say_json, say_table

if TYPE_CHECKING:
    from zoo import Ranking

_LISTED = 20


@click.command()
@click.argument("models", metavar="MODEL MODEL...", nargs=-1, required=True, type=click.Path())
@click.option("--data", required=True, type=click.Path(), help="The labelled samples to score them on.")
@click.option(
    "--split", type=click.Choice(["train", "valid", "test"]), help="[default: test, else valid, else all]"
)
@options.dataset_option
@options.label_option
@click.option(
    "--group",
    metavar="COLUMN|subfolder|PATTERN",
    help="Samples that share this are not independent. [default: as in training]",
)
@options.device_option
@options.json_option
def compare(as_json: bool, **named: Any) -> None:
    """Say which model is better, on data that none has seen.

    All are scored on the same samples, and a paired test tells a real difference from chance.

    \b
    Example:
      zoo compare small large --data photos/test
    """
    ranking = zoo.compare(**named)
    if as_json:
        say_json(ranking.as_dict())
    else:
        say(ranking.headline)
        _say_samples(ranking)
        say()
        _say_standings(ranking)
        say()
        _say_disagreements(ranking)


def _say_samples(ranking: "Ranking") -> None:
    noun, left_out = ranking.noun, ranking.left_out
    if ranking.split in ("test", "valid", "train"):
        say(f"The {noun}s are from the `{ranking.split}` split.")
    if ranking.groups < ranking.count:
        say(
            f"Related {noun}s are tested together, which leaves {counted(ranking.groups, 'independent group')}."
        )
    if left_out.seen:
        say(f"Left out: {counted(left_out.seen, noun)} that a model has seen, in this or a related form.")
    if left_out.unknown_label:
        say(f"Left out: {counted(left_out.unknown_label, noun)} without a label that all models know.")
    if left_out.unreadable:
        say(f"Left out: {counted(left_out.unreadable, noun)} that could not be read.")
        for item in ranking.skipped[:_LISTED]:
            say(f"  {item.path}: {item.reason}")
        _say_rest(len(ranking.skipped))


def _say_standings(ranking: "Ranking") -> None:
    from zoo.tasks.ranking import p_value_text

    rows = (
        (
            each.model,
            each.score.text(),
            each.score.interval_text(each.interval),
            f"{each.megabytes:,.1f}" if each.megabytes >= 1 else f"{each.megabytes:.2g}",
            *(
                ("",) * 3
                if each.p_value is None
                else (f"{each.wins:,}", f"{each.losses:,}", p_value_text(each.p_value))
            ),
        )
        for each in sorted(
            ranking.models, key=lambda each: (each is not ranking.leader, each.losses - each.wins)
        )
    )
    score = ranking.leader.score.words
    say_table(
        ("model", score, "95% interval", "MB", "beats the first on", "loses on", "p"), rows, numbers_from=1
    )


def _say_disagreements(ranking: "Ranking") -> None:
    if not ranking.disagreements:
        say(f"The models give the same answer for every {ranking.noun}.")
        return
    say(f"They differ on {counted(len(ranking.disagreements), ranking.noun)}:")
    say_table(
        ("true label", *(each.model for each in ranking.models), ranking.noun),
        ((each.label, *each.answers, each.path) for each in ranking.disagreements[:_LISTED]),
    )
    _say_rest(len(ranking.disagreements))


def _say_rest(count: int) -> None:
    if count > _LISTED:
        say(f"`--json` also lists the other {count - _LISTED:,}.")
