"""Pairing two sides' inputs and outputs, and saying how each output differs."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.runtimes.judging import Gap, is_float, scale_of
from tensorwright.verification.results import Output, Verdict

_ABOUT_ZERO = 1e-5
_TELLING = 8  # a shorter run of zeros, or a smaller index that equals an axis, may well be chance


def paired(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """By name; then the rest by position, if as many are left on each side."""
    left, right = [name for name in ours if name not in theirs], [name for name in theirs if name not in ours]
    pairs = dict(zip(left, right, strict=True)) if len(left) == len(right) else {}
    return {name: pairs.get(name, name) for name in ours if name in pairs or name in theirs}


def described(
    name: str, against: Literal["candidate", "recording"], verdict: Verdict, expected: Array, found: Array, gap: Gap
) -> Output:
    output = Output(name, against, verdict, expected.shape, found.shape, gap.max_abs, gap.relative, gap.count)
    if verdict == "mismatch" and (first := gap.first) is not None:
        output.first_index = first
        output.first_position = tuple(map(int, np.unravel_index(first, expected.shape)))
        output.zeros_from = _zeros_from(expected, found)
        onset = first if output.zeros_from is None else output.zeros_from
        output.equals_axis = expected.shape.index(onset) if onset >= _TELLING and onset in expected.shape else None
    return output


def _zeros_from(expected: Array, found: Array) -> int | None:
    if not (is_float(expected) and is_float(found)):
        return None
    wanted, got = (~(np.abs(x.reshape(-1)) <= _ABOUT_ZERO * scale_of(expected)) for x in (expected, found))
    start = int(np.flatnonzero(got)[-1]) + 1 if got.any() else 0
    return start if np.count_nonzero(wanted[start:]) >= _TELLING else None
