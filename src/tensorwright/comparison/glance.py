"""A look at a few values while they are at hand, in plain Python. Most tensors need no search for a relation."""

from collections.abc import Sequence
from math import frexp, isfinite


def looks_regular(xs: Sequence[float], ys: Sequence[float], error: float) -> bool:
    """Whether `ys` could be `xs` shifted, scaled or rounded, in types whose epsilon is `error`."""
    x0 = max(xs, key=abs, default=0.0)
    if not x0 or not isfinite(x0):
        return True
    y0 = ys[xs.index(x0)]
    shift, scale, slack = y0 - x0, y0 / x0, 4 * error * (abs(x0) + abs(y0))
    bits = 2.0**11 if error > 1e-10 else 2.0**24
    shifted, scaled, rounded = shift != 0, abs(shift) > slack / 2, error < 1e-6
    for x, y in zip(xs, ys, strict=True):
        # Each test is for a clear failure, so that a NaN rules nothing out.
        shifted = shifted and not abs(y - x - shift) > slack
        scaled = scaled and not abs(y - x * scale) > slack
        rounded = rounded and not frexp(y)[0] * bits % 1 > 0
    return shifted or scaled or rounded
