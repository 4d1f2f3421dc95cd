"""Whether two arrays differ by more than rounding explains.

No fixed tolerance fits both a model that magnifies rounding and a faint fault. So the model is rerun with every value
nudged by a few roundings, and the distance that a tensor then moves, its drift, is what it is allowed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.runtimes.process import Arrays

Drift: TypeAlias = "float | Array"  # a distance; for indices and flags, which of them rounding can flip

HUGE = 1e9  # masks hold such values in place of infinity; they must not set the scale for the rest
_HUGE_ERROR = 0.01
_SLICE = 8  # fewer values may all be small by chance
_SLICE_ERROR = 0.25


class Precision(NamedTuple):
    name: str
    nudge: float  # a few times the type's relative rounding error
    serious: float = 0.05  # drift never excuses an error beyond this share of a tensor's largest value


# float32 gets the widest margin, since kernels also differ in their order of summation and their approximations.
FLOAT32 = Precision("float32", 16 * 2.0**-23)
FLOAT16 = Precision("float16", 4 * 2.0**-11)
BFLOAT16 = Precision("bfloat16", 4 * 2.0**-8)
INT8 = Precision("int8", 4 * 2.0**-7, 0.25)
PRECISIONS = {precision.name: precision for precision in (FLOAT32, FLOAT16, BFLOAT16, INT8)}


def coarsest(precisions: Iterable[Precision]) -> Precision:
    return max(precisions, key=lambda precision: precision.nudge, default=FLOAT32)


@dataclass(frozen=True)
class Gap:
    """How far an array is from the one expected."""

    severity: float  # in tolerances; infinite for another shape, a wrong index or a new NaN
    relative: float = inf  # as a share of the largest expected value
    max_abs: float = inf
    count: int = 0  # values beyond tolerance
    first: int | None = None  # the flat index of the first of them

    @property
    def wrong(self) -> bool:
        return self.severity > 1


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f"


def scale_of(array: Array) -> float:
    sizes = np.abs(array)
    return float(sizes.max(initial=0, where=sizes < min(HUGE, float(np.finfo(array.dtype).max))))


def tolerance_of(expected: Array, precision: Precision, drift: Drift) -> float:
    scale = scale_of(expected)
    # Some runtimes flush denormal numbers to zero.
    return precision.nudge * scale + min(float(drift), precision.serious * scale) + float(np.finfo(np.float32).tiny)


def _ceiling(expected: Array) -> Array:
    """The most that float16 explains of each value: a share of the scale of any slice that it lies in.

    A detector's scores lie beside boxes in pixels, and the rounding of those would excuse any score.
    """
    sizes = np.abs(expected)
    ceiling = np.array(inf, sizes.dtype)
    for axis in range(sizes.ndim):
        others = tuple(k for k in range(sizes.ndim) if k != axis)
        # A channel that a Relu has all but shut is small, and the rounding before the Relu is not.
        is_full = np.count_nonzero(sizes, others, keepdims=True) >= max(_SLICE, sizes.size / sizes.shape[axis] / 2)
        ceiling = np.minimum(ceiling, np.where(is_full, sizes.max(others, keepdims=True), inf))
    return np.asarray(_SLICE_ERROR * ceiling + tolerance_of(expected, FLOAT32, 0.0))


def compare(expected: Array, found: Array, precision: Precision = FLOAT32, drift: Drift = 0.0) -> Gap:
    if expected.shape != found.shape and not expected.size == found.size == 1:  # some runtimes have no scalars
        return Gap(inf)
    found = found.reshape(expected.shape)
    if not is_float(expected) or found.dtype.kind not in "fiub":
        flipped = expected != found
        tied = drift if isinstance(drift, np.ndarray) else np.False_
        return _gap(np.where(flipped & ~tied, inf, 0), inf if flipped.any() else 0, 1)
    with np.errstate(all="ignore"):
        wide = np.result_type(expected, found, np.float32)
        a, b = np.atleast_1d(expected.astype(wide, copy=False), found.astype(wide, copy=False))
        errors = np.abs(a - b)
        errors[np.isnan(errors)] = inf
        errors[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
        huge = np.isfinite(a) & (np.abs(a) >= HUGE)
        severities = errors / np.where(huge, np.abs(a) * _HUGE_ERROR, tolerance_of(expected, precision, drift))
        if precision == FLOAT16 and a.size:
            severities = np.fmax(severities, errors / _ceiling(a))
        counted = ~huge | (severities > 1)
    return _gap(severities, float(errors.max(initial=0, where=counted)), scale_of(expected))


def _gap(severities: Array, max_abs: float, scale: float) -> Gap:
    wrong = severities.reshape(-1) > 1
    count = int(np.count_nonzero(wrong))
    relative = max_abs / scale if scale else inf if max_abs else 0.0
    return Gap(float(severities.max(initial=0)), relative, max_abs, count, int(wrong.argmax()) if count else None)


def is_chaotic(gap: Gap, drift: Drift) -> bool:
    """Whether rounding alone moves a tensor that far, serious though it is. No node can be blamed for that."""
    return isinstance(drift, float) and gap.first is not None and gap.max_abs <= drift


def is_rounded(array: Array) -> bool:
    """Whole numbers, as in masks and counts, are exact everywhere, and a nudge would flip a Floor or a Cast."""
    if not is_float(array) or (array != np.rint(array)).any():
        return is_float(array)
    large = array[np.isfinite(array) & (np.abs(array) > 1 / np.finfo(array.dtype).eps)]  # whole for want of digits
    return bool(large.size and large.min() < large.max())


def measure_drift(
    run: Callable[[Arrays], Arrays], values: Arrays, base: Arrays, precision: Precision, thorough: bool
) -> dict[str, Drift]:
    """How far each of `base` moves when `run` is given factors close to 1 for the rounded among `values`.

    `thorough` is for indices and flags, since a near tie flips only now and then and in one direction, and for
    outputs so small that a few runs may move them little by chance.
    """
    values = {name: value for name, value in values.items() if is_rounded(value)}
    random = np.random.default_rng(0)
    drift: dict[str, Drift] = dict.fromkeys(base, 0.0)
    for _ in range(5 if thorough else 3):
        nudges = {name: _nudges(value, precision, random) for name, value in values.items()}
        for sign in (1, -1) if thorough else (1,):
            for name, moved in run({name: 1 + sign * nudge for name, nudge in nudges.items()}).items():
                if name in base and moved.shape == base[name].shape:
                    drift[name] = _widened(drift[name], base[name], moved)
    return drift


def _nudges(value: Array, precision: Precision, random: np.random.Generator) -> Array:
    nudges = (random.random(value.shape, np.float32) - np.float32(0.5)) * np.float32(3 * precision.nudge)
    return np.where(np.abs(value) < np.finfo(value.dtype).max / 2, nudges, 0).astype(value.dtype)


def _widened(drift: Drift, base: Array, moved: Array) -> Drift:
    if not is_float(base):
        return np.asarray(np.asarray(drift, bool) | (base != moved))
    with np.errstate(all="ignore"):
        distances = np.abs(moved - base)
        return float(distances.max(initial=drift, where=np.isfinite(distances) & (np.abs(base) < HUGE)))
