"""cuDNN's packed buffer, to and from a neutral recurrent layer. The layout itself is in `core.rnn`."""

import re
from collections.abc import Collection

from tensorwright.core.errors import RequestError
from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate, reshape

_BUFFER_NAME = re.compile(r"opaque_kernel|(cudnn|rnn|lstm|gru)\w*[./_](params|weights?|Variable)(_\d+)?$", re.I)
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
    flat = [name for name in loose if is_flat(model[name])]
    sides = {n for tensor in model.values() if tensor.size not in tensor.shape for n in tensor.shape}

    def plausible(name: str) -> bool:
        if _BUFFER_NAME.search(name) or framework == "cudnn":
            return True
        unexplained = model[name].size not in sides and not _VECTOR_NAME.search(name.rpartition("/")[2])
        if len(model) > 1 and not (framework == "tensorflow" and unexplained):
            return False
        return any(rnn.hidden_size >= _FEWEST_UNITS for rnn in RNN.candidates(model[name].size))

    return [name for name in flat if plausible(name)]
