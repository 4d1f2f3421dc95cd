"""Relations that hold element by element: a cast, a scale, a shift."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tensorwright.comparison.figures import Block, Change
from tensorwright.comparison.results import Relation
from tensorwright.core import blocks
from tensorwright.core.elements import ELEMENTS, Array, Element
from tensorwright.core.floats import epsilon, precision, spacing
from tensorwright.core.tensor import Tensor

Rule: TypeAlias = Callable[[Array, Array], Array]  # (before, after) -> where it holds
_SAMPLE = 4096
_FEWEST = 4  # elements; any change to fewer could pass for a scale or a shift
_CLEAR = 8  # how many times the rounding error a scale or a shift must be
_NARROWER = tuple(ELEMENTS[name] for name in ("bfloat16", "float16", "float32"))


def explain(a: Tensor, b: Tensor, change: Change) -> Relation | None:
    if a.size < _FEWEST or not change.regular:
        return None
    error = max(epsilon(a.element), epsilon(b.element))
    x, y = _sample(a, b)
    if len(np.unique(x)) < 2:
        return None
    with np.errstate(all="ignore"):
        return _shifted(a, b, x, y, error) or _scaled(a, b, x, y, error) or _rounded(a, b, x, y)


def _sample(a: Tensor, b: Tensor) -> tuple[Array, Array]:
    """Finite values from the first block in which the two differ, in float64."""
    for raw_a, raw_b in zip(blocks.blocks(a, slot="even"), blocks.blocks(b, slot="odd"), strict=True):
        x, y = Block(raw_a, a.element, "even wide").numbers, Block(raw_b, b.element, "odd wide").numbers
        usable = np.flatnonzero((x != y) & np.isfinite(x) & np.isfinite(y))[:_SAMPLE]
        if len(usable):
            return x[usable].astype(np.float64), y[usable].astype(np.float64)
    return np.empty(0), np.empty(0)


def _holds(rule: Rule, a: Tensor, b: Tensor) -> bool:
    failed: list[tuple[int, int]] = []

    def check(span: tuple[int, int]) -> None:
        for raw_a, raw_b in zip(blocks.blocks(a, *span, "even"), blocks.blocks(b, *span, "odd"), strict=True):
            x, y = Block(raw_a, a.element, "even wide").numbers, Block(raw_b, b.element, "odd wide").numbers
            if failed:
                return
            if not (good := rule(x, y)).all():
                x, y = x[~good], y[~good]
                if not ((np.isnan(x) & np.isnan(y)) | (np.isinf(x) & (x == y))).all():
                    failed.append(span)

    blocks.run(check, blocks.spans(a, b))
    return not failed


def _rounding_to(element: Element) -> Rule:
    return lambda x, y: np.abs(y - x) <= spacing(x, element) / 2


def cast(a: Tensor, b: Tensor) -> Relation | None:
    """Either is the other, rounded to the nearest number of its own type."""
    if a.element.kind != "float" or b.element.kind != "float":
        return None
    narrow, wide = sorted((a, b), key=lambda tensor: precision(tensor.element))
    if wide is a and _holds(_rounding_to(b.element), a, b):
        return Relation("cast", f"cast to {b.element.name}")
    if wide is b and _holds(_rounding_to(a.element), b, a):
        return Relation("cast", f"the first is the second cast to {narrow.element.name}")
    # float16 is the finer of the two halves, but has the smaller range.
    if b.element.name == "float16" and wide is b and _holds(_rounding_to(b.element), a, b):
        return Relation("cast", "cast to float16")
    return None


def _rounded(a: Tensor, b: Tensor, x: Array, y: Array) -> Relation | None:
    """Cast to a narrower type and back."""
    for element in _NARROWER if b.element.kind == "float" else ():
        near = _rounding_to(element)

        def rule(x: Array, y: Array, near: Rule = near, element: Element = element) -> Array:
            held: Array = near(x, y) & (y % spacing(y, element) == 0)
            return held

        if element.bits < b.element.bits and rule(x, y).all() and _holds(rule, a, b):
            return Relation("cast", f"cast to {element.name} and back")
    return None


def _shifted(a: Tensor, b: Tensor, x: Array, y: Array, error: float) -> Relation | None:
    def rule(shift: float) -> Rule:
        return lambda x, y: np.abs(y - x - shift) <= error * (np.abs(x) + np.abs(y))

    estimate = float(np.mean(y - x))
    if abs(estimate) > _CLEAR * error * np.abs(x).mean() and (shift := _fit(estimate, rule, a, b, x, y)) is not None:
        return Relation("shifted", f"shifted by {shift:.7g}")
    return None


def _scaled(a: Tensor, b: Tensor, x: Array, y: Array, error: float) -> Relation | None:
    floor = 2.0 ** precision(b.element).lowest if b.element.kind == "float" else 0  # below it, steps stop shrinking

    allowed = error + 2 * min(error, epsilon(ELEMENTS["float32"]))  # the result's rounding, and the arithmetic's

    def rule(scale: float) -> Rule:
        return lambda x, y: np.abs(y - x * scale) <= allowed * (np.abs(y) + floor)

    unit = x / np.abs(x).max()
    estimate = float(unit @ y / (unit @ x))
    if abs(estimate - 1) > _CLEAR * error and (scale := _fit(estimate, rule, a, b, x, y)) is not None:
        return Relation("scaled", f"scaled by {scale:.7g}" if scale else "scaled by 0: all zeros now")
    return None


def _fit(estimate: float, rule: Callable[[float], Rule], a: Tensor, b: Tensor, x: Array, y: Array) -> float | None:
    """The shortest number near the estimate for which the rule holds."""
    if not rule(estimate)(x, y).mean() > 0.5:
        return None
    candidates = dict.fromkeys(float(f"{estimate:.{digits}g}") for digits in (*range(1, 9), 17))
    fitting = [value for value in candidates if rule(value)(x, y).all()]
    return next((value for value in dict.fromkeys(fitting[:1] + fitting[-1:]) if _holds(rule(value), a, b)), None)
