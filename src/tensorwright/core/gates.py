"""Gate orders, as rows of one table, and the one function that applies them.

LSTM: input i, forget f, candidate g, output o. GRU: reset r, update z, new n.
"""

from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate, split

NEUTRAL = {"lstm": "ifgo", "gru": "rzn", "tanh": "h", "relu": "h"}  # cuDNN's and PyTorch's
ORDERS = {
    "keras": NEUTRAL | {"gru": "zrn"},
    "tensorflow": NEUTRAL | {"lstm": "igfo"},
    "onnx": NEUTRAL | {"lstm": "iofg", "gru": "zrn"},
    "openvino": NEUTRAL | {"lstm": "figo", "gru": "zrn"},
    "torch-rnn": NEUTRAL | {"lstm": "ifog"},
}


def reorder(tensor: Tensor, source: str, target: str) -> Tensor:
    """A tensor whose first axis holds the gates `source`, with them in the order `target`."""
    if source == target:
        return tensor
    gates = dict(zip(source, split(tensor, len(source)), strict=True))
    return concatenate([gates[gate] for gate in target])
