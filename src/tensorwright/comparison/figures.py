"""What one block holds, and how two blocks differ.

The fast path works in float32. Wherever that could be wrong (NaN, infinity, squares that overflow or vanish,
64-bit integers, complex numbers, strings) the careful path does that tensor's part of the block again.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import hypot, isnan, nan, sqrt
from typing import NamedTuple

import numpy as np

from tensorwright.comparison.glance import looks_regular
from tensorwright.comparison.segments import Segments
from tensorwright.core.blocks import scratch
from tensorwright.core.elements import Array, Element
from tensorwright.core.floats import epsilon
from tensorwright.core.widening import widen

_SMALLEST, _LARGEST = 1e-14, 1e15  # magnitudes whose squares a block of float32 can add up


class Tolerance(NamedTuple):
    rtol: float = 0.0  # of the earlier value
    atol: float = 0.0


EXACT = Tolerance()


class Contents(NamedTuple):
    """One tensor in one file."""

    norm: float = 0.0  # of the finite values
    checksum: int = 0  # the sum of the elements' bits, which no reordering changes; 0 for a large pair
    nans: int = 0
    infinities: int = 0

    @staticmethod
    def total(parts: Sequence[Contents], element: Element) -> Contents:
        norms, checksums, nans, infinities = zip(*parts, strict=True)
        return Contents(hypot(*norms), sum(checksums) % 256**element.itemsize, sum(nans), sum(infinities))


class Change(NamedTuple):
    """One tensor from one file to the next."""

    changed: int = 0
    l2: float = 0.0
    max_abs: float = 0.0
    gained: int = 0  # NaNs and infinities that were not there before
    regular: bool = True  # False once a few values have ruled out a shift, a scale and a rounding

    @staticmethod
    def total(parts: Sequence[Change]) -> Change:
        changed, l2s, peaks, gained, regular = zip(*parts, strict=True)
        l2, peak = (nan, nan) if any(map(isnan, peaks)) else (hypot(*l2s), max(peaks))
        return Change(sum(changed), l2, peak, sum(gained), all(regular))


SAME = Change()


class Block:
    """Elements as read, widened at most once, and only if their values are needed."""

    __slots__ = ("_numbers", "_slot", "bits", "element", "raw")

    def __init__(self, raw: Array, element: Element, slot: str) -> None:
        self.raw, self.element, self._slot = raw, element, slot
        self.bits = raw if element.kind == "string" else raw.view(_BITS[raw.itemsize])
        self._numbers: Array | None = None

    @property
    def numbers(self) -> Array:
        """As floating point; exact but for 64-bit integers."""
        if self._numbers is None:
            numbers = widen(self.raw, self.element, self._slot)
            if numbers.dtype.kind in "biu":
                numbers = scratch(self._slot, np.float32 if numbers.itemsize <= 2 else np.float64, len(numbers))
                np.copyto(numbers, self.raw)
            self._numbers = numbers
        return self._numbers


_BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("V16")}
_BOOL = np.dtype(bool)


def contents(block: Block, segments: Segments) -> list[Contents]:
    if block.element.kind == "string":
        return [Contents(checksum=sum(map(hash, block.raw[part]))) for part in segments.slices]
    if block.element.kind == "complex":
        return [_careful_contents(block.raw[part].view(block.raw.real.dtype), 0) for part in segments.slices]
    numbers = block.numbers
    return [
        Contents(sqrt(squares), checksum)
        if _SMALLEST**2 < squares < _LARGEST**2 or not np.count_nonzero(block.bits[part])
        else _careful_contents(numbers[part], checksum)
        for squares, checksum, part in zip(
            segments.squares(numbers), segments.sums(block.bits), segments.slices, strict=True
        )
    ]


def _careful_contents(numbers: Array, checksum: int) -> Contents:
    finite, nans = numbers[np.isfinite(numbers)], int(np.count_nonzero(np.isnan(numbers)))
    return Contents(_norm(np.abs(finite, dtype=np.float64))[0], checksum, nans, len(numbers) - len(finite) - nans)


def _norm(magnitudes: Array) -> tuple[float, float]:
    """The L2 norm and the largest, scaled so that no square overflows."""
    peak = float(magnitudes.max(initial=0))
    return (peak * sqrt(np.square(magnitudes / peak).sum()) if 0 < peak < np.inf else peak), peak


def changes(a: Block, b: Block, segments: Segments, tolerance: Tolerance) -> list[Change]:
    if not (_is_fast(a.element) and _is_fast(b.element)):
        return [_careful_change(a, b, part, tolerance) for part in segments.slices]
    # Bits, not values: a NaN equals itself, and zero differs from minus zero.
    left, right = (a.bits, b.bits) if a.element is b.element else (a.numbers, b.numbers)
    differs = np.not_equal(left, right, out=scratch("differs", _BOOL, len(left)))
    counts = segments.counts(differs)
    if not any(counts):
        return [SAME] * len(counts)
    x, y = a.numbers, b.numbers
    gap = np.subtract(y, x, out=scratch("gap", x.dtype if x.itemsize >= y.itemsize else y.dtype, len(x)))
    beyond = counts if tolerance == EXACT else segments.counts(_is_beyond(np.abs(gap), x, tolerance))
    error = max(epsilon(a.element), epsilon(b.element))
    samples = zip(segments.samples(x), segments.samples(y), strict=True)
    figures = zip(counts, beyond, segments.squares(gap), segments.peaks(gap), samples, segments.slices, strict=True)
    return [
        Change(changed, sqrt(squares), peak, 0, looks_regular(xs, ys, error))
        if _SMALLEST < peak < _LARGEST
        else (_careful_change(a, b, part, tolerance) if count else SAME)
        for count, changed, squares, peak, (xs, ys), part in figures
    ]


def _is_fast(element: Element) -> bool:
    return element.kind in ("float", "bool") or (element.kind == "int" and element.bits < 64)


def _is_beyond(magnitudes: Array, before: Array, tolerance: Tolerance) -> Array:
    beyond: Array = ~(magnitudes <= tolerance.atol + tolerance.rtol * np.abs(before))
    return beyond


def _careful_change(a: Block, b: Block, part: slice, tolerance: Tolerance) -> Change:
    if "string" in (a.element.kind, b.element.kind):
        changed = int(np.count_nonzero(a.raw[part].astype(object) != b.raw[part].astype(object)))
        return Change(changed, nan, nan) if changed else SAME
    x, y = (block.raw[part] if block.element.kind == "int" and block.element.bits == 64 else block.numbers[part]
            for block in (a, b))  # fmt: skip
    differs = a.bits[part] != b.bits[part] if a.element is b.element else _values_differ(x, y)
    if not differs.any():
        return SAME
    x, y = x[differs], y[differs]
    if x.dtype == y.dtype and x.dtype.kind in "iu":
        magnitudes = (np.maximum(x, y) - np.minimum(x, y)).view(np.uint64).astype(np.float64)
    else:
        magnitudes = np.abs(np.subtract(y, x, dtype=np.result_type(x, y, np.float64)))
    gained = (np.isnan(y) & ~np.isnan(x)) | (np.isinf(y) & np.isfinite(x))
    changed = len(x) if tolerance == EXACT else int((_is_beyond(magnitudes, x, tolerance) | np.isinf(x)).sum())
    return Change(changed, *_norm(magnitudes), int(np.count_nonzero(gained)))


def _values_differ(x: Array, y: Array) -> Array:
    differs: Array = (x != y) & ~(np.isnan(x) & np.isnan(y))
    for integers, other in ((x, y), (y, x)):
        if integers.dtype.kind in "iu" and other.dtype.kind == "f":
            differs |= other.astype(integers.dtype) != integers  # `!=` alone rounds them to float64
    return differs
