"""From an element's carrier to a type that NumPy computes with quickly, without loss."""

from functools import cache

import numpy as np

from tensorwright.core.blocks import scratch
from tensorwright.core.elements import Array, Element
from tensorwright.core.floats import precision

_FLOAT32, _INT32, _UINT32 = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.uint32)
# The first code that is not a finite number, for the types that are widened by moving their bits.
_FIRST_SPECIAL = {"float16": 0x7C00, "float8_e4m3fn": 0x7F, "float8_e5m2": 0x7C}


def widen(block: Array, element: Element, slot: str = "wide") -> Array:
    """A flat block as numbers: narrow floats and packed integers as float32, any other type as it is."""
    if element.name == "bfloat16":
        bits = scratch(slot, _UINT32, len(block))
        np.copyto(bits, block)
        return np.left_shift(bits, 16, out=bits).view(_FLOAT32)
    if element.name in _FIRST_SPECIAL and _all_finite(block, element):
        return _move_bits(block, element, slot)
    if element.name == "float16":
        return block.astype(_FLOAT32)
    if element.carrier != element.name and element.carrier == "uint8":
        return _table(element).take(block, out=scratch(slot, _FLOAT32, len(block)), mode="wrap")
    return block


def _all_finite(block: Array, element: Element) -> bool:
    special, sign = _FIRST_SPECIAL[element.name], 1 << (element.bits - 1)
    positive, negative = block.view(f"i{element.itemsize}"), block.view(f"u{element.itemsize}")
    return bool(positive.max(initial=0) < special and negative.max(initial=0) < sign + special)


def _move_bits(block: Array, element: Element, slot: str) -> Array:
    """Several times as fast as NumPy's cast or a table, and exact for subnormal numbers too."""
    mantissa, lowest = precision(element)
    shift = 23 - mantissa
    bits = scratch(slot, _INT32, len(block))
    np.copyto(bits, block.view(f"i{element.itemsize}"))  # spreads the sign over the upper bits
    np.left_shift(bits, shift, out=bits)
    np.bitwise_and(bits, -(1 << 31) | ((1 << (element.bits - 1 + shift)) - 1), out=bits)
    wide = bits.view(_FLOAT32)
    return np.multiply(wide, 2.0 ** (126 + lowest), out=wide)


@cache
def _table(element: Element) -> Array:
    codes = np.arange(256, dtype=np.uint8) & np.uint8((1 << element.bits) - 1)
    return codes.view(element.dtype).astype(_FLOAT32)
