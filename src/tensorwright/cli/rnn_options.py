"""The options that describe a recurrent stack, named as the fields of `RNN`. One that is not given is None."""

from collections.abc import Callable
from typing import Any

import click

from tensorwright.core.rnn import CELLS

_SIZE: dict[str, Any] = {"type": click.IntRange(min=1), "metavar": "N"}
_OPTIONS = (
    click.option("--cell", type=click.Choice(CELLS, case_sensitive=False), help="The kind of recurrent cell."),
    click.option("--input-size", **_SIZE, help="Features in each step of the input."),
    click.option("--hidden-size", **_SIZE, help="Units in each layer and direction."),
    click.option("--layers", **_SIZE, help="Layers in the stack."),
    click.option("--bidirectional/--no-bidirectional", default=None, help="Whether each layer also runs backwards."),
    click.option("--projection", **_SIZE, help="The size that an LSTM's output is projected to."),
)


def rnn_options(function: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function
