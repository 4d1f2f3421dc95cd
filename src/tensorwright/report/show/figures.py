"""The figures of --stats, in columns narrow enough for 80."""

from __future__ import annotations

from collections.abc import Sequence
from math import sqrt
from typing import TYPE_CHECKING

from tensorwright.report import words
from tensorwright.report.page import Cell

if TYPE_CHECKING:
    from tensorwright.inspection.tally import Stats

_WIDTH = 7
_BARS = 8


def cells(members: Sequence[Stats]) -> list[Cell]:
    """Minimum, maximum, mean, deviation and histogram of tensors that share a row, as if they were one."""
    figures = [
        (s.min, s.max, s.mean, s.std, s.histogram)
        for s in members
        if s.histogram and s.min is not None and s.max is not None and s.mean is not None and s.std is not None
    ]
    if not figures:
        return []
    lows, highs, means, deviations, histograms = zip(*figures, strict=True)
    low, high = min(lows), max(highs)
    if low == high:
        return [number(low), number(high), number(low), "0"]
    if len(figures) == 1:
        return [*map(number, (low, high, means[0], deviations[0])), words.sparkline(histograms[0].counts)]
    # In units of the largest value, nothing overflows or vanishes.
    unit, counts = max(-low, high), [sum(histogram.counts) for histogram in histograms]
    mean = sum(n * (m / unit) for n, m in zip(counts, means, strict=True)) / sum(counts)
    squares = sum(
        n * ((d / unit) ** 2 + (m / unit - mean) ** 2) for n, m, d in zip(counts, means, deviations, strict=True)
    )
    bars = [0] * _BARS
    for histogram in histograms:
        for k, count in enumerate(histogram.counts):
            middle = histogram.start / unit + (k + 0.5) * (histogram.width / unit)
            place = (middle - low / unit) / (high / unit - low / unit or 1)
            bars[int(min(_BARS - 1, max(0, place * _BARS)))] += count
    return [*map(number, (low, high, mean * unit, sqrt(squares / sum(counts)) * unit)), words.sparkline(bars)]


def number(value: float) -> str:
    """Three digits, or two where three do not fit."""
    if value == int(value) and len(whole := str(int(value))) <= _WIDTH:
        return whole
    if 100 <= abs(value) < 1e6:
        return f"{value:.0f}"
    fixed = [text for digits in (3, 2) if "e" not in (text := f"{value:#.{digits}g}")]
    powers = [f"{m}e{int(e)}" for m, e in (f"{value:.{digits}e}".split("e") for digits in (2, 1))]
    return next((text for text in (*fixed, *powers) if len(text) <= _WIDTH), powers[-1])
