"""Setting a quantized tensor's error beside what that quantization should cost."""

import re
from collections.abc import Callable
from math import hypot, sqrt
from typing import TypeAlias

import numpy as np

from tensorwright.comparison.figures import Block, Change
from tensorwright.comparison.results import Relation
from tensorwright.core import blocks
from tensorwright.core.conversions import Dequantized, numbers
from tensorwright.core.elements import Array
from tensorwright.core.floats import epsilon
from tensorwright.core.tensor import Tensor

SLACK = 1.5  # the models below are good to about a quarter
_MOST_ERROR = 0.75  # of the norm; a scale far too large rounds everything to zero, which is just what it should cost
_WORST_STEPS = 2  # quantizers that search for a scale clip a little, so an element can be off by more than half a step
_GGUF_BITS = re.compile(r"(?:I?Q|MXFP|NVFP)(\d)|(TQ)")
Steps: TypeAlias = Callable[[Array], Array]  # the source's values -> the step between levels, for even shares of them


def is_quantized(tensor: Tensor) -> bool:
    return isinstance(tensor.values, Dequantized) or bool(tensor.encoding and _GGUF_BITS.match(tensor.encoding))


def explain(source: Tensor, source_norm: float, quantized: Tensor, change: Change) -> Relation | None:
    """`quantized` is the tensor as stored, and `source` is in its layout."""
    if not source_norm or source.element.kind != "float":
        return None
    expected, largest_step = _cost(source, quantized)
    error = f"error {change.l2 / source_norm:.2%}, about {expected / source_norm:.2%} expected"
    if change.l2 <= SLACK * expected * (1 + 2 / sqrt(source.size)):
        if change.l2 > _MOST_ERROR * source_norm:
            return Relation(None, f"most of it is lost in {quantized.encoding}: {error}")
        if change.max_abs <= _WORST_STEPS * largest_step:
            return Relation("quantized", f"quantized to {quantized.encoding}: {error}")
        error = f"an element is off by {change.max_abs:.3g}, and the largest step is {largest_step:.3g}"
    return Relation(None, f"more than {quantized.encoding} should cost: {error}")


def _cost(source: Tensor, quantized: Tensor) -> tuple[float, float]:
    """The L2 error of rounding to the nearest level, which is a step over the root of 12; and the largest step."""
    if isinstance(values := quantized.values, Dequantized):
        scales = np.abs(numbers(values.quantization.scale))
        if values.original.element.kind == "int":
            return sqrt(np.mean(scales**2) * source.size / 12), float(scales.max())
        relative = epsilon(values.original.element) * 0.73  # a float's step, averaged between two powers of two
        return _over_blocks(source, lambda x: np.abs(x) * relative)
    bits = _GGUF_BITS.match(quantized.encoding or "")
    assert bits
    group, levels = (256, 2) if bits[2] else (32, 2 ** int(bits[1]))
    return _over_blocks(source, lambda x: _group_peaks(x, group) * (2 / levels))


def _group_peaks(x: Array, group: int) -> Array:
    return np.maximum.reduceat(np.abs(x), np.arange(0, len(x), group))


def _over_blocks(source: Tensor, steps_of: Steps) -> tuple[float, float]:
    def cost(span: tuple[int, int]) -> list[tuple[float, float]]:
        found = []
        for raw in blocks.blocks(source, *span):
            steps = steps_of(Block(raw, source.element, "wide").numbers)
            found.append((sqrt(float(np.dot(steps, steps)) * len(raw) / len(steps) / 12), float(steps.max())))
        return found

    costs, peaks = zip(*(part for parts in blocks.run(cost, blocks.spans(source)) for part in parts), strict=True)
    return hypot(*costs), max(peaks)
