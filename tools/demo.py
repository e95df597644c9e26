"""`make demo`: train on DATA, or else on drawn shapes, and show some predictions."""

import random
from pathlib import Path

import click

import zoo
from zoo.preparation.reading import read_dataset
from zoo_cli.main import Group
from zoo_cli.predicting import predict
from zoo_cli.results import say_model

_SHOWN = 8


@click.group(cls=Group, invoke_without_command=True)
@click.argument("data", default="")
@click.pass_context
def demo(context: click.Context, data: str) -> None:
    model = zoo.train(data or "shapes")
    say_model(model)
    dataset = read_dataset(data or "shapes")
    files = [s.source for s in dataset.test or dataset.valid or dataset.train if isinstance(s.source, Path)]
    skipped = {item["path"] for item in model.metrics["skipped"]}
    files = [file for file in files if str(file) not in skipped]
    if files:
        click.echo(f"\n$ zoo predict {model.folder} ...")
        context.invoke(
            predict, model=str(model.folder), inputs=random.Random(0).sample(files, min(_SHOWN, len(files)))
        )


if __name__ == "__main__":
    demo()
