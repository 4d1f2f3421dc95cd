"""Relations that move elements without changing them: a transpose, reordered rows."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice, permutations
from math import prod

import numpy as np

from tensorwright.comparison.measuring import equal
from tensorwright.comparison.results import Relation
from tensorwright.core import blocks, views
from tensorwright.core.elements import Array
from tensorwright.core.gates import NEUTRAL, ORDERS
from tensorwright.core.tensor import Tensor

_MOST_AXES = 6
_MOST_TRIES = 24
_MOST_ROWS = 1 << 19  # each has a digest in memory
_RECURRENT = re.compile(r"lstm|gru|rnn|recurrent|_(ih|hh)($|_)", re.IGNORECASE)


def transposed(a: Tensor, b: Tensor) -> Relation | None:
    if a.shape != b.shape and equal(a, views.reshape(b, a.shape)):
        if a.shape[::-1] == b.shape and a.size in a.shape:  # a row against a column
            return Relation("transposed", "transposed")
        return Relation(None, "the same values in the same order")
    if not 1 < a.ndim == b.ndim <= _MOST_AXES:
        return None
    fitting = (axes for axes in permutations(range(a.ndim)) if tuple(a.shape[k] for k in axes) == b.shape)
    for axes in islice(fitting, _MOST_TRIES):
        if axes != tuple(range(a.ndim)) and equal(views.transpose(a, axes), b):
            return Relation("transposed", "transposed" if a.ndim == 2 else f"transposed with the axes {axes}")
    return None


def reordered(a: Tensor, b: Tensor, framework: str | None) -> Relation | None:
    if a.element is not b.element:
        return None
    for first, last, noun in _axes(a.ndim):
        shape = prod(a.shape[:first]), prod(a.shape[first : last + 1]), -1
        if 1 < shape[1] <= _MOST_ROWS:
            before, after = (_digests(views.transpose(views.reshape(t, shape), (1, 0, 2))) for t in (a, b))
            if before != after and sorted(before) == sorted(after):
                recurrent = bool(_RECURRENT.search(a.name))
                return Relation("reordered", _describe(before, after, noun, recurrent, framework))
    return None


def _axes(rank: int) -> Iterator[tuple[int, int, str]]:
    """Ranges of axes along which things get reordered, and what to call their slices."""
    for axis in range(rank):
        noun = ("values",) if rank == 1 else ("rows", "columns") if rank == 2 else (f"slices of axis {axis}",) * rank
        yield axis, axis, noun[axis]
    if rank == 4:  # a convolution that flips its kernel, against one that does not
        yield 2, 3, "kernel positions"
        yield 0, 1, "kernel positions"


def _digests(tensor: Tensor) -> list[bytes]:
    """One for each row. Equal sets of digests are the confirmation."""
    row_bytes = tensor.size // tensor.shape[0] * tensor.element.itemsize
    digests, digest, filled = [], blake2b(digest_size=16), 0
    for block in blocks.blocks(tensor):
        data = block.data.cast("B")
        while len(data):
            part, data = data[: row_bytes - filled], data[row_bytes - filled :]
            digest.update(part)
            filled += len(part)
            if filled == row_bytes:
                digests.append(digest.digest())
                digest, filled = blake2b(digest_size=16), 0
    return digests


def _describe(before: list[bytes], after: list[bytes], noun: str, recurrent: bool, framework: str | None) -> str:
    if len(before) > 2 and before == after[::-1]:
        return f"{noun} reversed"
    for count in (2, 3, 4, 6, 8):
        if order := _block_order(before, after, count):
            return _describe_blocks(order, len(before) // count, noun, recurrent, framework)
    sources = _sources(before, after)
    for width in range(2, len(sources) // 2 + 1):
        if len(sources) % width == 0 and _repeats_every(sources, width):
            return f"{noun} reordered within heads: {len(sources) // width} heads of {width}"
    moved = int(np.count_nonzero(sources != np.arange(len(sources))))
    return f"{noun} reordered" + (f": {moved:,} of {len(sources):,} moved" if moved < len(sources) / 2 else "")


def _block_order(before: list[bytes], after: list[bytes], count: int) -> list[int] | None:
    size, rest = divmod(len(before), count)
    if rest:
        return None
    old, new = ([b"".join(rows[k : k + size]) for k in range(0, len(rows), size)] for rows in (before, after))
    return _sources(old, new).tolist() if sorted(old) == sorted(new) else None


def _describe_blocks(order: list[int], size: int, noun: str, recurrent: bool, framework: str | None) -> str:
    if len(order) == 2:
        return "halves swapped" if noun in ("rows", "values") else f"halves swapped, by {noun}"
    numbers = ", ".join(str(k + 1) for k in order)
    words = f"{noun} in the order {numbers}" if size == 1 else f"{len(order)} blocks of {noun} in the order {numbers}"
    if len(order) > 4 or (size == 1 and not recurrent):
        return words
    cell = "lstm" if len(order) == 4 else "gru"
    gates = ORDERS.get(framework or "", NEUTRAL)[cell]
    as_gates = f"gates in the order {', '.join(gates[k] for k in order)}"
    return (
        f"{as_gates}, if the first file has {', '.join(gates)}"
        if recurrent
        else f"{words} ({cell.upper()}: {as_gates})"
    )


def _sources(before: list[bytes], after: list[bytes]) -> Array:
    """Where each row of `after` was. Equal rows keep their order."""
    places: dict[bytes, deque[int]] = defaultdict(deque)
    for k, row in enumerate(before):
        places[row].append(k)
    return np.array([places[row].popleft() for row in after])


def _repeats_every(sources: Array, width: int) -> bool:
    within = sources.reshape(-1, width) - np.arange(0, len(sources), width)[:, None]
    return bool((within == within[0]).all())
