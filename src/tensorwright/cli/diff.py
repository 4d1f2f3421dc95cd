from pathlib import Path

import click

from tensorwright.cli.common import PATH, deliver, json_option


@click.command("diff", short_help="Say what changed between checkpoints, and why.")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="A B [C ...] | FOLDER")
@click.option("--only", multiple=True, metavar="PATTERN", help="Compare only these tensors. May be repeated.")
@click.option("--rtol", type=float, default=0.0, help="Allow a difference of this share of the earlier value.")
@click.option("--atol", type=float, default=0.0, help="Allow a difference of this size.")
@click.option("--fail-on", multiple=True, metavar="VERDICT,...", help="Exit 1 only for these verdicts.")
@click.option("--all", "list_all", is_flag=True, help="List every tensor, folding none.")
@json_option
def command(
    paths: tuple[Path, ...],
    only: tuple[str, ...],
    rtol: float,
    atol: float,
    fail_on: tuple[str, ...],
    list_all: bool,
    as_json: bool,
) -> int:
    """Compare two or more models, or the checkpoints in a folder. Exact unless a tolerance is given.

    Given a base model, a LoRA adapter and a merged model, say whether the adapter was applied.

    Verdicts: added, removed, reshaped, nonfinite, unchanged, reverted, stalled, duplicate, changed.
    """
    from tensorwright.comparison import diff

    return deliver(lambda: diff(*paths, only=only, rtol=rtol, atol=atol, fail_on=fail_on, all=list_all), as_json)
