"""From an element's carrier to a type that NumPy computes with quickly, without loss."""

from functools import cache

import numpy as np

from tensorwright.core.blocks import scratch
from tensorwright.core.elements import Array, Element

_FLOAT32, _UINT32 = np.dtype(np.float32), np.dtype(np.uint32)


def widen(block: Array, element: Element, slot: str = "wide") -> Array:
    """A flat block as numbers: narrow floats and packed integers as float32, any other type as it is."""
    if element.name == "bfloat16":
        bits = scratch(slot, _UINT32, len(block))
        np.copyto(bits, block)
        return np.left_shift(bits, 16, out=bits).view(_FLOAT32)
    if element.name == "float16":
        wide = scratch(slot, _FLOAT32, len(block))
        np.copyto(wide, block)
        return wide
    if element.carrier != element.name and element.carrier == "uint8":
        return _table(element).take(block, out=scratch(slot, _FLOAT32, len(block)), mode="wrap")
    return block


@cache
def _table(element: Element) -> Array:
    codes = np.arange(256, dtype=np.uint8) & np.uint8((1 << element.bits) - 1)
    return codes.view(element.dtype).astype(_FLOAT32)
