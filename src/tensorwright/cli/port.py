"""tensorwright port"""

from pathlib import Path
from typing import Any

import click

from tensorwright import porting
from tensorwright.cli.common import PATH, deliver, force_option, json_option
from tensorwright.cli.rnn_options import rnn_options


@click.command("port")
@click.argument("source", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="A .pt, .pth, .safetensors, .npz or .npy file.")
@click.option(
    "--from", "from_", type=click.Choice(porting.SOURCES), help="Whose layouts the source has, if it does not say."
)
@click.option("--to", type=click.Choice(porting.TARGETS), help="Whose names and layouts to write. .pt implies pytorch.")
@click.option("--raw", is_flag=True, help="Copy every tensor as it is stored.")
@click.option("--only", multiple=True, metavar="PATTERN", help="Port only these tensors or layers.")
@click.option("--copy", multiple=True, metavar="PATTERN", help="Copy these as stored, and translate the rest.")
@click.option("--optimizer", is_flag=True, help="Keep optimizer state, as it is stored.")
@rnn_options
@click.option("--forget-bias", type=float, metavar="X", help="What a TensorFlow 1 LSTM cell added at run time.")
@click.option(
    "--gate-activation",
    type=click.Choice(["sigmoid", "hard_sigmoid"]),
    help="What a Keras LSTM or GRU used, for a file of weights alone.",
)
@force_option
@json_option
def command(source: Path, output: Path, as_json: bool, **options: Any) -> int:
    """Move weights to another format or framework.

    The RNN options describe a packed cuDNN buffer whose sizes the file does not record.
    """
    return deliver(lambda: porting.port(source, output, **options), as_json)
