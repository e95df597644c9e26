"""The command group. Commands import the library only when they run, so that `--help` is instant."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Any

import click

from zoo.errors import UsageError, ZooError
from zoo.text import one_line
from zoo_cli import comparing, evaluating, explaining, exporting, inspecting, predicting, reviewing, training
from zoo_cli.memory import keep_freed_memory
from zoo_cli.pipes import outlive_readers


class Group(click.Group):
    """Shows progress, and turns a failure into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        from zoo.progress import shown

        try:
            with shown():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ZooError, OSError) as error:
            click.echo(f"Error: {one_line(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="zoograft")
def zoo() -> None:
    """Turn a folder of pictures into one verified ONNX classifier.

    \b
    Example:
      zoo train photos/ -o model
      zoo predict model new.jpg
    """


for command in (
    training.train,
    predicting.predict,
    reviewing.review,
    evaluating.evaluate,
    comparing.compare,
    exporting.export,
    training.check,
    explaining.explain,
    training.summary,
    inspecting.list_,
    inspecting.recipe,
    inspecting.plugins,
    inspecting.cache,
    inspecting.doctor,
):
    zoo.add_command(command)


def main() -> None:
    outlive_readers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal can't show is no error
    warnings.filterwarnings("ignore", module="PIL")  # of flaws in files that decode all the same
    gc.set_threshold(50_000)  # the default makes hundreds of useless collections while torch is imported
    if sys.argv[1:2] == ["train"]:
        keep_freed_memory()
    # Taking PyTorch's modules down again would cost a second. This handler is the first, so it runs after all others.
    atexit.register(_leave, status := [1])
    try:
        zoo()
    except SystemExit as end:
        status[0] = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise


def _leave(status: list[int]) -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(status[0])
