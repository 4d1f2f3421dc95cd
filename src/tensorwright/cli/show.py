"""tensorwright show"""

from pathlib import Path

import click

from tensorwright.cli.common import PATH, deliver, json_option
from tensorwright.inspection import show


@click.command()
@click.argument("file", type=PATH)
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@click.option("--stats", is_flag=True, help="Add range, mean, deviation and a histogram; exit 1 for ill health.")
@click.option("--values", is_flag=True, help="Print the values; of a big tensor, its corners.")
@click.option("--graph", is_flag=True, help="List the nodes in running order.")
@click.option("--all", is_flag=True, help="List optimizer state, gradients and work buffers too, and shorten nothing.")
@json_option
def command(file: Path, patterns: tuple[str, ...], as_json: bool, **options: bool) -> int:
    """Say what is in a model file.

    FILE is a file, a folder or a checkpoint prefix. A PATTERN picks tensors by name, by whole parts of a name
    (dense_1) or by a glob ('*.bias').
    """
    return deliver(lambda: show(file, *patterns, **options), as_json)
