"""tensorwright rnn"""

import os
from pathlib import Path
from typing import Any

import click

from tensorwright.cli.common import PATH, deliver, force_option, json_option
from tensorwright.cli.rnn_options import rnn_options
from tensorwright.core.errors import RequestError
from tensorwright.core.rnn import RNN
from tensorwright.porting.buffer import Layout, NewBuffer, fits, write_buffer

_INITIALIZERS = "glorot (the default), glorot_normal, he, he_normal, orthogonal, uniform or zeros"


@click.command("rnn")
@rnn_options
@click.option("--length", type=click.IntRange(min=1), metavar="N", help="List the stacks whose buffer has N values.")
@click.option("--all", "everything", is_flag=True, help="With --length, list every stack, not only the likeliest.")
@click.option("-o", "--output", type=PATH, metavar="BUFFER.npy", help="Write a new buffer.")
@click.option("--init", metavar="NAME", help=f"How to draw each gate's matrix: {_INITIALIZERS}.")
@click.option("--recurrent-init", metavar="NAME", help="The same for the recurrent matrices, if it differs.")
@click.option("--forget-bias", type=float, metavar="X", help="The bias of an LSTM's forget gates. Others are 0.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="By default one is drawn, and printed.")
@force_option
@json_option
def command(
    length: int | None,
    everything: bool,
    output: Path | None,
    init: str | None,
    recurrent_init: str | None,
    forget_bias: float | None,
    seed: int | None,
    force: bool,
    as_json: bool,
    **sizes: Any,
) -> int:
    """Size, lay out or initialize a packed cuDNN RNN buffer, with no GPU."""
    given = {field: value for field, value in sizes.items() if value is not None}
    if output is None and any(option is not None for option in (init, recurrent_init, forget_bias, seed)):
        raise RequestError("--init, --recurrent-init, --forget-bias and --seed make a buffer; give -o BUFFER.npy too")
    if length is not None:
        if output is not None:
            raise RequestError("--length only lists the stacks that fit; to write a buffer, give its sizes instead")
        return deliver(lambda: fits(length, given, everything), as_json)
    if missing := [f"--{f.replace('_', '-')}" for f in ("cell", "input_size", "hidden_size") if f not in given]:
        raise RequestError(f"give {' and '.join(missing)}, or --length N to list the stacks that fit a buffer")
    rnn = RNN(**given)
    if output is None:
        return deliver(lambda: Layout(rnn), as_json)
    seed = int.from_bytes(os.urandom(4)) if seed is None else seed
    new = NewBuffer(output, init or "glorot", recurrent_init, forget_bias or 0.0, seed)
    return deliver(lambda: write_buffer(rnn, new, force), as_json)
