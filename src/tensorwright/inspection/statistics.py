"""Sharing the reading of many tensors, big and small, among threads."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwright.core import blocks
from tensorwright.core.elements import Array, Element
from tensorwright.core.tensor import Tensor
from tensorwright.core.widening import widen
from tensorwright.inspection.tally import Stats, Tally, tally

SMALL = 1 << 13  # elements; up to this, tensors of one size are tallied together
_BATCH = 512  # tensors; each holds a few kB of cells until its batch is done


class _Piece(NamedTuple):
    tensor: Tensor
    start: int
    stop: int


_Batch: TypeAlias = list[_Piece]
_Outcome: TypeAlias = tuple[Tensor, Stats | Tally]  # a tally, for a piece that is not the whole tensor


def measure(tensors: Sequence[Tensor]) -> dict[str, Stats]:
    """The figures of tensors that hold numbers, by name. Each value is read once."""
    done = blocks.run(lambda batch: list(_read(batch)), list(_batches(tensors)), _size)
    blocks.verify(tensors)
    found: dict[str, Stats] = {}
    divided: dict[Tensor, Tally] = {}
    for outcomes in done:
        for tensor, outcome in outcomes:
            if isinstance(outcome, Stats):
                found[tensor.name] = outcome
            else:
                divided.setdefault(tensor, Tally()).add(outcome)
    return found | {tensor.name: whole.stats(tensor.shape) for tensor, whole in divided.items()}


def _batches(tensors: Iterable[Tensor]) -> Iterator[_Batch]:
    batch: _Batch = []
    room = blocks.BLOCK
    for tensor in tensors:
        size = tensor.size
        if batch and (size > room or len(batch) == _BATCH):
            yield batch
            batch, room = [], blocks.BLOCK
        if size > room:
            yield from ([_Piece(tensor, *span)] for span in blocks.spans(tensor))
        else:
            batch.append(_Piece(tensor, 0, size))
            room -= size
    if batch:
        yield batch


def _size(batch: _Batch) -> int:
    return sum(piece.stop - piece.start for piece in batch)


def _read(batch: _Batch) -> Iterator[_Outcome]:
    alike: dict[tuple[int, Element], dict[Tensor, Array]] = {}
    for (small, element), run in groupby(batch, lambda p: (not p.start and p.stop <= SMALL, p.tensor.element)):
        if small:
            pieces, position = list(run), 0
            block = blocks.read_together([piece.tensor for piece in pieces]).copy()
            for tensor, _, size in pieces:
                alike.setdefault((size, element), {})[tensor] = block[position : position + size]
                position += size
        else:
            yield from map(_stream, run)
    for (size, element), rows in alike.items():
        numbers = widen(np.concatenate(list(rows.values())), element).reshape(-1, size)
        for tensor, total in zip(rows, tally(numbers), strict=True):
            yield tensor, total.stats(tensor.shape)


def _stream(piece: _Piece) -> _Outcome:
    tensor, total = piece.tensor, Tally()
    for block in blocks.blocks(*piece):
        total.add(tally(widen(block, tensor.element)[None])[0])
    return tensor, total.stats(tensor.shape) if total.size == tensor.size else total
