"""Pairing two sides' inputs and outputs, and saying how each output differs."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.runtimes.judging import Gap, is_float, scale_of
from tensorwright.verification.results import Output, Verdict

_ABOUT_ZERO = 1e-5
_TELLING = 8  # a shorter run of zeros, or a smaller index that equals an axis, may well be chance
_NUMBERED = re.compile(r"(input|output)?[_.]?\d+")


def paired(ours: Sequence[str], theirs: Sequence[str], fit: Callable[[str, str], bool]) -> dict[str, str]:
    """By name. If as many are left on each side, by shape where that pairs them all, and else by position."""
    shared = {*ours} & {*theirs}
    if len(shared) < len(ours) == len(theirs):  # an exporter's numbers count for nothing once they have shifted
        shared = {name for name in shared if not _NUMBERED.fullmatch(name)}
    left, right = ([name for name in names if name not in shared] for names in (ours, theirs))
    pairs: dict[str, str] = {}
    if len(left) == len(right):
        for name in left:
            if other := next((x for x in right if x not in pairs.values() and fit(name, x)), None):
                pairs[name] = other
        pairs = pairs if len(pairs) == len(left) else dict(zip(left, right, strict=True))
    return {name: pairs.get(name, name) for name in ours if name in pairs or name in shared}


def guessed(kind: str, pairs: dict[str, str]) -> list[str]:
    """A note on the pairs that names did not settle."""
    listed = ", ".join(f"{ours} with {theirs}" for ours, theirs in pairs.items() if ours != theirs)
    return [f"These {kind} were paired by shape and position: {listed}."] if listed else []


def has_numbers(array: Array) -> bool:
    return bool(np.isfinite(array).any() if is_float(array) else array.size)


def weakness(name: str, array: Array) -> list[str]:
    """A note on an output whose agreement says little."""
    if not has_numbers(array):
        return [f"{name} is empty or has no finite value on these inputs, so its match says nothing."]
    if is_float(array) and (nans := np.isnan(array).sum()):
        return [f"{nans:,} values of {name} are NaN on both sides."]
    if array.size >= _TELLING and (array == array.flat[0]).all():
        return [f"{name} is {array.flat[0]} throughout on these inputs, so its match says little."]
    return []


def described(
    name: str, against: Literal["candidate", "recording"], verdict: Verdict, expected: Array, found: Array, gap: Gap
) -> Output:
    output = Output(name, against, verdict, expected.shape, found.shape, gap.max_abs, gap.relative, gap.count)
    if verdict == "mismatch" and (first := gap.first) is not None:
        output.first_wrong, output.zeros_from = first, (zeros := _zeros_from(expected, found))
        # A run of zeros that is most of the error is what people see. Lesser errors may come before it.
        onset = max(first, zeros) if zeros is not None and expected.size - zeros > gap.count / 2 else first
        output.first_index = onset
        output.first_position = tuple(map(int, np.unravel_index(onset, expected.shape)))
        output.equals_axis = expected.shape.index(onset) if onset >= _TELLING and onset in expected.shape else None
    return output


def _zeros_from(expected: Array, found: Array) -> int | None:
    if not (is_float(expected) and is_float(found)):
        return None
    wanted, got = (~(np.abs(x.reshape(-1)) <= _ABOUT_ZERO * scale_of(expected)) for x in (expected, found))
    start = int(np.flatnonzero(got)[-1]) + 1 if got.any() else 0
    return start if np.count_nonzero(wanted[start:]) >= _TELLING else None
