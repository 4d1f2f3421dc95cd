"""Reductions over a block, giving one figure for each tensor in it.

A large tensor has blocks to itself. Small ones share a block, so that NumPy's cost per call is shared too.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from tensorwright.core.blocks import scratch
from tensorwright.core.elements import Array

SAMPLE = 4
# One long float32 dot product could drift past 1e-4, and NumPy keeps the interpreter lock for under 500 rows.
_ROW = 512


class Whole:
    slices = (slice(None),)

    def __init__(self, checksums: bool) -> None:
        self._checksums = checksums

    def squares(self, numbers: Array) -> list[float]:
        edge = len(numbers) - len(numbers) % _ROW
        rows = numbers[:edge].reshape(-1, _ROW)
        total = float(np.add.reduce(np.vecdot(rows, rows), dtype=np.float64))
        return [total if edge == len(numbers) else total + float(np.dot(numbers[edge:], numbers[edge:]))]

    def peaks(self, numbers: Array) -> list[float]:
        return [max(float(np.maximum.reduce(numbers)), -float(np.minimum.reduce(numbers)))]

    def counts(self, mask: Array) -> list[int]:
        return [int(np.count_nonzero(mask))]

    def sums(self, bits: Array) -> list[int]:
        return [int(np.add.reduce(bits, dtype=bits.dtype)) if self._checksums else 0]

    def samples(self, numbers: Array) -> list[list[float]]:
        return [numbers[:: len(numbers) // SAMPLE + 1].tolist()]


class Shared:
    def __init__(self, sizes: Sequence[int]) -> None:
        edges = [0, *accumulate(sizes)]
        self.slices = [slice(start, stop) for start, stop in pairwise(edges)]
        self._starts = np.array(edges[:-1])
        self._sampled = self._starts[:, None] + np.outer(sizes, range(SAMPLE)) // SAMPLE

    def squares(self, numbers: Array) -> list[float]:
        squares = np.square(numbers, out=scratch("segments", numbers.dtype, len(numbers)))
        return list(np.add.reduceat(squares, self._starts).tolist())

    def peaks(self, numbers: Array) -> list[float]:
        magnitudes = np.abs(numbers, out=scratch("segments", numbers.dtype, len(numbers)))
        return list(np.maximum.reduceat(magnitudes, self._starts).tolist())

    def counts(self, mask: Array) -> list[int]:
        return list(np.add.reduceat(mask, self._starts, dtype=np.int32).tolist())

    def sums(self, bits: Array) -> list[int]:
        return list(np.add.reduceat(bits, self._starts, dtype=bits.dtype).tolist())

    def samples(self, numbers: Array) -> list[list[float]]:
        return list(numbers[self._sampled].tolist())


Segments = Whole | Shared
