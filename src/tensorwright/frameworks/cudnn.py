"""cuDNN's packed buffer, to and from a neutral recurrent layer. The layout itself is in `core.rnn`."""

import re
from collections.abc import Collection

from tensorwright.core.errors import FormatError, RequestError
from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate, reshape

_BUFFER_NAME = re.compile(r"(opaque_kernel|(cudnn|rnn|lstm|gru)\w*[./_](params|Variable))(_\d+)?(:0)?$", re.I)
_VECTOR_NAME = re.compile(r"bias|beta|gamma|mean|var(?!iable)|scale|offset|alpha|diag|state|(\b|_)b\d*(_|$)", re.I)
_FEWEST_UNITS = 4  # nearly every length fits some stack that is narrower


def unpack(name: str, buffer: Tensor, rnn: RNN) -> Layer:
    return Layer(name, "recurrent", rnn.views(buffer), (buffer.name,), "cuDNN buffer", rnn=rnn)


def pack(rnn: RNN, weights: dict[str, Tensor], name: str) -> Tensor:
    """The buffer of a stack whose every weight is given."""
    if len(types := sorted({weight.element.name for weight in weights.values()})) > 1:
        raise RequestError(f"a buffer has one type, and the weights of {name!r} have {' and '.join(types)}")
    return concatenate([reshape(weights[block.name], (block.size,)) for block in rnn.blocks])


def is_flat(tensor: Tensor) -> bool:
    """Whether it has the type and shape of a buffer."""
    return (
        tensor.element.kind == "float" and tensor.role == "weight" and tensor.size > 1 and tensor.size in tensor.shape
    )


def suspects(model: Model, loose: Collection[str], framework: str | None) -> list[str]:
    """Those of the tensors that no layer claims which may be packed buffers.

    Nothing in a buffer says that it is one. Its name may; otherwise it must be a file's only tensor, or a
    TensorFlow variable that is neither named like a bias nor as long as a side of any matrix, as a bias is.
    """
    sides = {n for tensor in model.values() if tensor.size not in tensor.shape for n in tensor.shape}

    def unexplained(name: str) -> bool:
        like_a_bias = model[name].size in sides or _VECTOR_NAME.search(name.rpartition("/")[2])
        return framework in ("tensorflow", "cudnn") and not like_a_bias

    flat = [name for name in loose if is_flat(model[name])]
    unnamed = {name for name in flat if (len(model) == 1 or unexplained(name)) and _fits(model[name].size)}
    if unnamed and _runs_without_cudnn(model):
        unnamed.clear()
    return [name for name in flat if name in unnamed or _BUFFER_NAME.search(name)]


def _fits(length: int) -> bool:
    return any(rnn.hidden_size >= _FEWEST_UNITS for rnn in RNN.candidates(length))


def _runs_without_cudnn(model: Model) -> bool:
    try:
        ops = {node.op for graph in model.graphs for node in graph.walk()}
    except FormatError:  # a damaged graph beside sound variables shows nothing
        return False
    return bool(ops) and not any(op.startswith("CudnnRNN") for op in ops)
