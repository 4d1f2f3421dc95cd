"""Which recurrent stacks have a packed buffer of a given length."""

from itertools import product
from math import isqrt, log2

from tensorwright.core.errors import RequestError
from tensorwright.core.rnn import CELLS, RNN

# How far the search goes for a size that is not given.
MOST_LAYERS = 16
MOST_HIDDEN = 16384


def candidates(
    length: int,
    cell: str | None,
    input_size: int | None,
    hidden_size: int | None,
    layers: int | None,
    bidirectional: bool | None,
    projection: int,
) -> list[RNN]:
    if length < 1:
        raise RequestError(f"a buffer's length must be 1 or more, not {length}")
    cells = [cell] if cell is not None else ["lstm"] if projection else CELLS
    # Every block has a multiple of the hidden size for one of its axes.
    widest = min(MOST_HIDDEN, length if projection else isqrt(length))
    widths = [n for n in range(1, widest + 1) if length % n == 0] if hidden_size is None else [hidden_size]
    depths = range(1, MOST_LAYERS + 1) if layers is None else [layers]
    ways = (False, True) if bidirectional is None else [bidirectional]
    found = []
    for kind, width, depth, both in product(cells, widths, depths, ways):
        narrowest = RNN(kind, 1, width, depth, both, projection)
        more, rest = divmod(length - narrowest.size, narrowest.directions * len(narrowest.gates) * width)
        if more >= 0 and not rest and input_size in (None, 1 + more):
            found.append(RNN(kind, 1 + more, width, depth, both, projection))
    return sorted(found, key=_oddness)


def _oddness(rnn: RNN) -> float:
    """People choose gated cells, few layers, round sizes, and inputs about as wide as the state."""
    lopsided = abs(log2(rnn.input_size / rnn.hidden_size))
    ragged = sum(_digits(size) for size in (rnn.hidden_size, rnn.hidden_size, rnn.input_size))
    return lopsided + ragged / 2 + log2(rnn.layers) / 2 + (2 if len(rnn.gates) == 1 else 0)


def _digits(size: int) -> float:
    """The bits that it takes to write a size, leaving out its trailing zeros in base 2 or in base 10."""
    return log2(min(size // (size & -size), int(str(size).rstrip("0"))))
