"""A recurrent stack's sizes, and where cuDNN's packed buffer keeps each of its weights.

The buffer has no header and no padding. It holds the matrices of every layer and direction, and only then
their biases, so cutting it in the order of PyTorch's state dict uses up every value and is wrong.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorwright.core.elements import Array
from tensorwright.core.errors import RequestError
from tensorwright.core.gates import NEUTRAL
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import narrow, reshape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from tensorwright.core.rnn_init import Initializer

CELLS = tuple(NEUTRAL)


class Block(NamedTuple):
    """One of PyTorch's parameters, as a range of the buffer. Its gates share its rows equally, in order."""

    name: str  # "weight_ih_l0_reverse"
    kind: str  # "weight_ih", "weight_hh", "weight_hr", "bias_ih" or "bias_hh"
    layer: int
    reverse: bool
    gates: str  # a letter for each; none for a projection
    offset: int  # in elements
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class RNN:
    """The sizes of a stack of LSTM, GRU, tanh or ReLU layers. Weights go by PyTorch's names and shapes."""

    cell: str
    input_size: int
    hidden_size: int
    layers: int = 1
    bidirectional: bool = False
    projection: int = 0  # the size that an LSTM's output is projected to; 0 for none

    def __post_init__(self) -> None:
        if self.cell not in CELLS:
            raise RequestError(f"the cell must be one of {', '.join(CELLS)}, not {self.cell!r}")
        for field, least in (("input_size", 1), ("hidden_size", 1), ("layers", 1), ("projection", 0)):
            value = getattr(self, field)
            if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
                raise RequestError(f"an RNN's {field} must be a whole number, {least} or more, not {value!r}")
            object.__setattr__(self, field, int(value))  # NumPy's integers overflow, and TensorFlow wants an int
        if self.bidirectional not in (False, True):
            raise RequestError(f"bidirectional must be True or False, not {self.bidirectional!r}")
        object.__setattr__(self, "bidirectional", bool(self.bidirectional))
        if self.projection and self.cell != "lstm":
            raise RequestError(f"only an LSTM has a projection, and this cell is {self.cell}")

    def __str__(self) -> str:
        cell = self.cell.upper() if self.cell in ("lstm", "gru") else f"{self.cell} RNN"
        sizes = f"input {self.input_size}, hidden {self.hidden_size}"
        sizes += f", projection {self.projection}" if self.projection else ""
        return f"{self.layers}-layer {'bidirectional ' if self.bidirectional else ''}{cell} ({sizes})"

    @property
    def gates(self) -> str:
        return NEUTRAL[self.cell]

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def output_size(self) -> int:
        """What one direction of one layer gives at each step."""
        return self.projection or self.hidden_size

    @property
    def size(self) -> int:
        """The number of values in the buffer."""
        inputs = self.input_size + (self.layers - 1) * self.directions * self.output_size
        columns = inputs + self.layers * (self.output_size + 2)
        return self.directions * self.hidden_size * (len(self.gates) * columns + self.layers * self.projection)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """Every block, in the buffer's order."""
        blocks, offset = [], 0
        for block in sorted(self._parameters(), key=lambda block: len(block.shape) == 1):
            blocks.append(block._replace(offset=offset))
            offset += block.size
        return tuple(blocks)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every block's shape, in the order of PyTorch's state dict."""
        return {block.name: block.shape for block in self._parameters()}

    def _parameters(self) -> Iterator[Block]:
        rows = len(self.gates) * self.hidden_size
        for layer in range(self.layers):
            inputs = self.directions * self.output_size if layer else self.input_size
            shapes: dict[str, tuple[int, ...]] = {"weight_ih": (rows, inputs), "weight_hh": (rows, self.output_size)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
            if self.projection:
                shapes["weight_hr"] = (self.projection, self.hidden_size)
            for reverse in (False, True)[: self.directions]:
                for kind, shape in shapes.items():
                    name = f"{kind}_l{layer}{'_reverse' if reverse else ''}"
                    yield Block(name, kind, layer, reverse, "" if kind == "weight_hr" else self.gates, 0, shape)

    def views(self, buffer: Tensor) -> dict[str, Tensor]:
        """The blocks of a buffer as lazy tensors, in the order of PyTorch's state dict."""
        self._check_buffer(buffer.shape, f"tensor {buffer.name!r}")
        flat = reshape(buffer, (self.size,))
        views = {b.name: reshape(narrow(flat, 0, b.offset, b.offset + b.size), b.shape) for b in self.blocks}
        return {name: views[name] for name in self.shapes}

    def unpack(self, buffer: ArrayLike | Tensor) -> dict[str, Array]:
        """The blocks of a buffer as arrays of its own type, which share no memory with it."""
        import numpy as np

        array = np.asarray(buffer)
        self._check_buffer(array.shape, "the buffer")
        flat = array.reshape(-1)
        arrays = {b.name: flat[b.offset : b.offset + b.size].reshape(b.shape).copy() for b in self.blocks}
        return {name: arrays[name] for name in self.shapes}

    def pack(self, weights: Mapping[str, Any]) -> Array:
        """The buffer that holds these weights: exactly the names of `shapes`, all of one type."""
        import numpy as np

        arrays = {name: np.asarray(weight) for name, weight in weights.items()}
        self.check({name: array.shape for name, array in arrays.items()})
        if len(types := sorted({array.dtype.name for array in arrays.values()})) > 1:
            raise RequestError(f"a buffer has one type, and these weights have {' and '.join(types)}; cast them first")
        return np.concatenate([arrays[block.name].reshape(-1) for block in self.blocks])

    def check(self, found: Mapping[str, tuple[int, ...]]) -> None:
        """Refuse weights, given by their shapes, that are not exactly this stack's."""
        expected = self.shapes
        for name in expected | dict(found):
            if name not in expected:
                raise RequestError(f"a {self} has no weight {name!r}")
            if name not in found:
                raise RequestError(f"a {self} needs {name} of shape {expected[name]}, which is missing")
            if found[name] != expected[name]:
                raise RequestError(f"a {self} needs {name} of shape {expected[name]}, not {found[name]}")

    def _check_buffer(self, shape: tuple[int, ...], what: str) -> None:
        # PyTorch's own flat buffer is (N, 1), and cuDNN describes one as (N, 1, 1).
        if prod(shape) != self.size or self.size not in shape:
            raise RequestError(f"a {self} needs a flat buffer of {self.size:,} values, and {what} has shape {shape}")

    def initialize(
        self,
        init: str | Initializer = "glorot",
        *,
        recurrent_init: str | Initializer | None = None,
        bias_init: str | Initializer = "zeros",
        forget_bias: float = 0.0,
        seed: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> Array:
        """A new buffer in which every gate's matrix and bias is drawn on its own, with its own fans.

        An initializer is a name, or a function of a shape (rows are outputs) and, if it has such a parameter,
        of `rng`. `recurrent_init` is `init` unless given. `forget_bias` is added to one of an LSTM's two biases.
        """
        from tensorwright.core.rnn_init import initialize

        return initialize(self, init, recurrent_init or init, bias_init, forget_bias, seed, dtype)

    @staticmethod
    def candidates(
        length: int,
        *,
        cell: str | None = None,
        input_size: int | None = None,
        hidden_size: int | None = None,
        layers: int | None = None,
        bidirectional: bool | None = None,
        projection: int = 0,
    ) -> list[RNN]:
        """The stacks whose buffer has this length and that agree with whatever is given, the likeliest first."""
        from tensorwright.core.rnn_search import candidates

        return candidates(length, cell, input_size, hidden_size, layers, bidirectional, projection)
