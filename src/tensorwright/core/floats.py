"""How finely each floating-point type divides the numbers."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from tensorwright.core.elements import Array, Element

_FIELDS = {"float16": "e5m10", "bfloat16": "e8m7", "float32": "e8m23", "float64": "e11m52"}


class Precision(NamedTuple):
    mantissa: int  # stored bits
    lowest: int  # the exponent of the smallest normal number


@cache
def precision(element: Element) -> Precision:
    fields = re.search(r"e(\d+)m(\d+)(?:b(\d+))?", _FIELDS.get(element.name, element.name))
    assert fields, f"{element.name} is not a floating-point type"
    bias = int(fields[3] or 2 ** (int(fields[1]) - 1) - (not element.name.endswith("uz")))
    return Precision(int(fields[2]), 1 - bias)


@cache
def epsilon(element: Element) -> float:
    """The gap between 1 and the next number; 0 for a type that does not round."""
    return 2.0 ** -precision(element).mantissa if element.kind == "float" else 0.0


def spacing(values: Array, element: Element) -> Array:
    """The gap between neighbouring numbers of `element` at each value. The values are float32 or float64."""
    mantissa, lowest = precision(element)
    bits = f"u{values.itemsize}"
    power: Array = (values.view(bits) & np.array(np.inf, values.dtype).view(bits)).view(values.dtype)
    np.maximum(power, 2.0**lowest, out=power)
    return np.multiply(power, 2.0**-mantissa, out=power)


def rounded(values: Array, element: Element) -> Array:
    """Each value as `element` would hold it, in the values' own type. Overflow is not modelled."""
    gap = spacing(values, element)
    result: Array = np.rint(values / gap) * gap
    return result
