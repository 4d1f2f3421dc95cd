"""Finding a tensor among another model's by its values. Converters rename tensors, and reuse names for others."""

from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.runtimes.judging import HUGE, Drift, Precision, compare, is_float, tolerance_of
from tensorwright.runtimes.process import Arrays

_MOST_AXES = 6
_DISTINCT = 20  # tolerances that a tensor's values must span for a match to mean something


class Match(NamedTuple):
    name: str
    severity: float


def arrangements(array: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """An array in a shape: in its own order, then with its axes in each other order that gives that shape."""
    if array.size != np.prod(shape):
        return
    yield array.reshape(shape)
    array, lengths = array.squeeze(), tuple(n for n in shape if n != 1)
    if array.ndim == len(lengths) <= _MOST_AXES:
        for order in list(permutations(range(array.ndim)))[1:]:
            if tuple(array.shape[axis] for axis in order) == lengths:
                yield array.transpose(order).reshape(shape)


def _extremes(array: Array) -> tuple[float, float]:
    """They do not depend on layout, and rule out nearly every wrong pair."""
    ordinary = array[np.abs(array, dtype=np.float64) < HUGE]
    return (float(ordinary.min()), float(ordinary.max())) if ordinary.size else (0.0, 0.0)


def is_telling(array: Array, precision: Precision, drift: Drift) -> bool:
    """Masks, saturated gates and tensors full of NaN are the same after a fault as before it."""
    if not is_float(array):
        return False
    low, high = _extremes(array)
    spread = abs(high) if array.size == 1 else high - low
    wanted = min(_DISTINCT * tolerance_of(array, precision, drift), max(abs(low), abs(high)) / 2)
    return spread > wanted and bool((array != np.rint(array))[np.isfinite(array)].any())


class Pool:
    def __init__(self, values: Arrays, precision: Precision) -> None:
        self.values, self._precision = values, precision
        self._by_size: dict[int, list[tuple[str, float, float]]] = defaultdict(list)
        for name, value in values.items():
            if is_float(value):
                self._by_size[value.size].append((name, *_extremes(value)))

    def find(self, value: Array, drift: Drift, among: Container[str] | None = None) -> list[Match]:
        """The tensors that hold these values, in some layout."""
        (low, high), tolerance = _extremes(value), tolerance_of(value, self._precision, drift)
        matches = []
        for name, other_low, other_high in self._by_size[value.size]:
            if max(abs(low - other_low), abs(high - other_high)) <= tolerance and (among is None or name in among):
                layouts = arrangements(self.values[name], value.shape)
                gaps = (compare(value, layout, self._precision, drift) for layout in layouts)
                if gap := next((gap for gap in gaps if not gap.wrong), None):
                    matches.append(Match(name, gap.severity))
        return matches
