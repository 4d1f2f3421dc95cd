"""Running the code that a port prints."""

import textwrap

import numpy as np


def run(port):
    """The names that the printed lines define, once torch has run them."""
    import safetensors.torch
    import torch

    names = {"torch": torch, "nn": torch.nn, "np": np, "safetensors": safetensors}
    exec(textwrap.dedent("\n".join(line for line in str(port).splitlines() if line.startswith("  "))), names)
    return names
