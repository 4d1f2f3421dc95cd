"""Range, mean, deviation and histogram from one look at each value.

The range is not known until the end, so values are counted on a grid of about 256 cells whose width is a power of
two: such grids merge exactly. Moments are taken in the grid's own units, between 0 and 257, so that no magnitude
overflows and no offset cancels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import floor, frexp, isfinite, ldexp, sqrt, ulp

import numpy as np

from tensorwright.core.blocks import scratch
from tensorwright.core.elements import Array

BINS = 8


@dataclass(slots=True)
class Histogram:
    """Bin k counts the values from start + k * width up to the next bin."""

    start: float
    width: float
    counts: tuple[int, ...]


@dataclass(slots=True)
class Stats:
    """The figures cover the finite values, and are None if there is none. Complex values count by magnitude."""

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    histogram: Histogram | None = None
    nan: int = 0
    posinf: int = 0
    neginf: int = 0
    first_nonfinite: tuple[int, ...] | None = None


@dataclass(slots=True)
class _Finite:
    count: int
    low: float
    high: float
    exponent: int  # a cell is 2 ** exponent wide
    first: int  # the lowest cell, counted from zero
    mean: float  # in cells, from the lowest
    squares: float  # the sum of squared distances from the mean, in cells
    cells: list[int]


@dataclass(slots=True)
class Tally:
    """What is known of a run of values. Runs are added in their order."""

    size: int = 0
    parts: list[_Finite] = field(default_factory=list)
    nan: int = 0
    posinf: int = 0
    neginf: int = 0
    first_nonfinite: int | None = None

    def add(self, later: "Tally") -> None:
        if self.first_nonfinite is None and later.first_nonfinite is not None:
            self.first_nonfinite = self.size + later.first_nonfinite
        self.size += later.size
        self.nan += later.nan
        self.posinf += later.posinf
        self.neginf += later.neginf
        self.parts += later.parts
        if len(self.parts) >= 16:
            self.parts = [_merge(self.parts)]

    def stats(self, shape: tuple[int, ...]) -> Stats:
        stats = _figures(_merge(self.parts)) if self.parts else Stats()
        if self.first_nonfinite is not None:
            stats.nan, stats.posinf, stats.neginf = self.nan, self.posinf, self.neginf
            stats.first_nonfinite = tuple(map(int, np.unravel_index(self.first_nonfinite, shape)))
        return stats


def tally(rows: Array) -> list[Tally]:
    """A tally of each row. Many small tensors are taken at once, as NumPy's cost per call would swamp each alone."""
    if rows.dtype.kind == "c":
        rows = np.abs(rows.astype(np.complex128))
    elif rows.dtype.kind == "b":
        rows = rows.astype(np.uint8)
    lows, highs = rows.min(1).tolist(), rows.max(1).tolist()
    if all(map(isfinite, lows + highs)):
        return [Tally(part.count, [part]) for part in _measure(rows, lows, highs)]
    return [_with_nonfinite(rows[0])] if len(rows) == 1 else [tally(row[None])[0] for row in rows]


def _with_nonfinite(row: Array) -> Tally:
    finite = np.isfinite(row)
    parts = tally(row[finite][None])[0].parts if finite.any() else []
    nan, posinf, neginf = (int(np.count_nonzero(found)) for found in (row != row, row == np.inf, row == -np.inf))
    return Tally(len(row), parts, nan, posinf, neginf, int(finite.argmin()))


def _exponent(low: float, high: float) -> int:
    """Of the finest cells of which 256 span the range, but none finer than the numbers themselves."""
    if isinstance(low, int) and isinstance(high, int):
        return max(0, (high - low).bit_length() - 8)
    return frexp(max(ulp(max(-low, high)), (high / 2 - low / 2) / 64))[1] - 1


def _measure(rows: Array, lows: list[float], highs: list[float]) -> list[_Finite]:
    count = rows.shape[1]
    exponents = list(map(_exponent, lows, highs))
    widths = np.ldexp(1.0, exponents)[:, None]
    places = scratch("places", np.float64, rows.size).reshape(rows.shape)
    if rows.dtype.kind == "f":
        firsts = [floor(ldexp(low, -exponent)) for low, exponent in zip(lows, exponents, strict=True)]
        np.divide(rows, widths, out=places)
        places -= np.array(firsts, np.float64)[:, None]
    else:
        # Subtracting first keeps the low bits of integers past 2 ** 53; wrapping around does no harm.
        firsts = [int(low) >> exponent for low, exponent in zip(lows, exponents, strict=True)]
        origins = np.array([first << exponent for first, exponent in zip(firsts, exponents, strict=True)], rows.dtype)
        np.divide((rows - origins[:, None]).view(f"u{rows.itemsize}"), widths, out=places)
    # Not BLAS, whose own threads would fight ours for the cores.
    sums, squares = np.einsum("ij->i", places).tolist(), np.einsum("ij,ij->i", places, places).tolist()
    return [
        _Finite(count, low, high, exponent, first, total / count, max(0.0, square - total * total / count), cells)
        for low, high, exponent, first, total, square, cells in zip(
            lows, highs, exponents, firsts, sums, squares, _count_cells(places), strict=True
        )
    ]


def _count_cells(places: Array) -> list[list[int]]:
    index = scratch("cells", np.intp, places.size).reshape(places.shape)
    np.copyto(index, places, casting="unsafe")
    if len(index) == 1:
        return [np.bincount(index[0]).tolist()]
    lengths = index.max(1) + 1
    ends = lengths.cumsum()
    index += (ends - lengths)[:, None]
    cells = np.bincount(index.reshape(-1)).tolist()
    return [cells[end - length : end] for end, length in zip(ends.tolist(), lengths.tolist(), strict=True)]


def _merge(parts: Sequence[_Finite]) -> _Finite:
    if len(parts) == 1:
        return parts[0]
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    exponent = _exponent(low, high)
    shifts = [exponent - part.exponent for part in parts]
    first = min(part.first >> shift for part, shift in zip(parts, shifts, strict=True))
    last = max((part.first + len(part.cells) - 1) >> shift for part, shift in zip(parts, shifts, strict=True))
    whole = _Finite(0, low, high, exponent, first, 0.0, 0.0, [0] * (last - first + 1))
    for part, shift in zip(parts, shifts, strict=True):
        for cell, count in enumerate(part.cells, part.first):
            whole.cells[(cell >> shift) - first] += count
        gap = (part.first - (first << shift)) / (1 << shift) + ldexp(part.mean, -shift) - whole.mean
        share = part.count / (whole.count + part.count)
        whole.squares += ldexp(part.squares, -2 * shift) + gap * gap * whole.count * share
        whole.mean += gap * share
        whole.count += part.count
    return whole


def _figures(finite: _Finite) -> Stats:
    width, cells = ldexp(1.0, finite.exponent), finite.cells
    step = -(-len(cells) // BINS)
    margin = -len(cells) % step // 2  # the bins are equal, so they overhang the range a little, at both ends
    counts = tuple([sum(cells[max(0, start) : start + step]) for start in range(-margin, len(cells), step)])
    histogram = Histogram((finite.first - margin) * width, step * width, counts)
    mean, deviation = (finite.first + finite.mean) * width, sqrt(finite.squares / finite.count) * width
    return Stats(finite.low, finite.high, mean, deviation, histogram)
