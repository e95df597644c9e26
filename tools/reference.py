"""Prints docs/commands.md, from the commands' own help."""

import click

from zoo_cli.main import zoo

_START = """# Commands

`make docs/commands.md` writes this page from each command's `--help`.

Results go to standard output, and progress and notices to standard error. Piped output has no colour and no bars.
The exit status is 0 for success, 1 for a failure and 2 for misuse.

| Variable | Sets |
|---|---|
| `ZOO_DEVICE` | The default `--device` |
| `ZOO_CACHE`, `ZOO_CACHE_LIMIT` | [The cache's](pictures.md#the-cache) folder and size |

For completion, add `eval "$(_ZOO_COMPLETE=bash_source zoo)"` to `~/.bashrc`. zsh takes `zsh_source`, and fish
`_ZOO_COMPLETE=fish_source zoo | source`.
"""


def reference() -> str:
    root = click.Context(zoo, info_name="zoo", terminal_width=110, help_option_names=[])
    helps = {name: click.Context(command, root, name).get_help() for name, command in zoo.commands.items()}
    return _START + "".join(f"\n## zoo {name}\n\n```text\n{text}\n```\n" for name, text in helps.items())


if __name__ == "__main__":
    click.echo(reference(), nl=False)
