from pathlib import Path

import click

from tensorwright.cli.common import PATH, deliver, json_option
from tensorwright.inspection import show


@click.command()
@click.argument("file", type=PATH)
@click.option("--all", "everything", is_flag=True, help="List optimizer state, gradients and work buffers too.")
@json_option
def command(file: Path, everything: bool, as_json: bool) -> int:
    """Say what is in a model file."""
    return deliver(lambda: show(file, all=everything), as_json)
