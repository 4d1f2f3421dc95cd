"""tensorwright edit"""

from pathlib import Path
from typing import Any

import click

from tensorwright.cli.common import PATH, deliver, force_option, json_option
from tensorwright.editing import edit


@click.command("edit")
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="OUT", help="Where to write the edited model.")
@click.option("--remove", multiple=True, metavar="NODE", help="Take a node out: what read its output reads its input.")
@click.option("--insert", multiple=True, metavar="'OP ARG=VALUE...'", help="Put a node in, as in 'MulScalar val=2'.")
@click.option("--after", multiple=True, metavar="NODE", help="Insert after this node, or after an input of the graph.")
@click.option("--before", multiple=True, metavar="NODE", help="Insert before this node, or before an output.")
@click.option("--network", multiple=True, metavar="NAME", help="Edit only this network. By default, every one.")
@force_option
@json_option
def command(model: Path, output: Path, as_json: bool, **options: Any) -> int:
    """Remove or insert nodes of an NNabla network.

    NODE is a name, a glob over names, or op:TYPE; `show --graph` lists them. Options other than -o can be repeated.
    """
    return deliver(lambda: edit(model, output, **options), as_json)
