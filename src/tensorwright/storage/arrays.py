"""NumPy arrays at rest, in an .npy file or a pickle: a type description, a shape, an order and the bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, Any

from tensorwright.core.elements import ELEMENTS, Array, Element
from tensorwright.core.errors import parsing
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, c_strides, checked_shape, stored
from tensorwright.core.values import Encoded
from tensorwright.core.views import transpose
from tensorwright.storage.sources import Part

if TYPE_CHECKING:
    import numpy as np

_NUMBER = re.compile(r"[<>|=]?([biufc])(\d\d?)")
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}


def number_type(descr: object) -> Element | None:
    """The element of a description such as "<f4", or of a name from ml_dtypes; None for any other."""
    if not isinstance(descr, str):
        return None
    if match := _NUMBER.fullmatch(descr):
        return ELEMENTS.get(f"{_KINDS[match[1]]}{int(match[2]) * 8}" if match[1] in _KINDS else "bool")
    return ELEMENTS.get(descr) if descr != "string" else None


def array_tensors(name: str, descr: Any, shape: Any, fortran: bool, source: Source, offset: int = 0) -> list[Tensor]:
    """One tensor, or for a structured array one for each field."""
    shape = checked_shape(source.name, name, shape)
    if element := number_type(descr):
        strides = c_strides(shape[::-1])[::-1] if fortran else None
        return [stored(name, shape, element, source, offset, strides=strides, big_endian=descr[0] == ">")]
    from numpy.lib.format import descr_to_dtype

    try:
        record = descr_to_dtype(descr)
    except SyntaxError as error:  # NumPy parses the counts in a text such as "2f4,3i4" as Python
        raise ValueError(f"array {name!r} has no known type") from error
    source.check_range(offset, prod(shape) * record.itemsize, f"array {name!r}")
    tensors = []
    for path, dtype, axes, start in _fields(name, record, 0):
        data = Part(source, offset, prod(shape) * record.itemsize, source.name)
        tensor = _field(path, shape[::-1] if fortran else shape, data, record.itemsize, start, dtype, axes)
        order = [*reversed(range(len(shape))), *range(len(shape), tensor.ndim)]
        tensors.append(transpose(tensor, order) if fortran else tensor)
    return tensors


def _fields(name: str, dtype: np.dtype[Any], start: int) -> Iterator[tuple[str, np.dtype[Any], tuple[int, ...], int]]:
    if dtype.subdtype:
        yield name, dtype.base, dtype.shape, start
    elif dtype.fields:
        for key in dtype.names or ():
            yield from _fields(f"{name}.{key}", dtype.fields[key][0], start + dtype.fields[key][1])
    else:
        yield name, dtype, (), start


def _field(
    name: str, shape: tuple[int, ...], data: Source, pitch: int, start: int, dtype: np.dtype[Any], axes: tuple[int, ...]
) -> Tensor:
    """The part of every record that begins at byte `start`."""
    import numpy as np

    width, encoding = prod(axes) * dtype.itemsize, None
    element = ELEMENTS["string"] if dtype.kind in "SU" and width else number_type(dtype.str)
    if dtype.kind in "mM":
        element, encoding, dtype = ELEMENTS["int64"], dtype.name, np.dtype(f"{dtype.byteorder}i8")
    elif element is None:  # a long double, or a type that NumPy itself saves only as bytes
        element, encoding = ELEMENTS["uint8"], f"bytes of {dtype.name}"
        axes, dtype = (*axes, dtype.itemsize), np.dtype(np.uint8)
    carrier = element.carrier

    def decode(records: Array) -> Array:
        with parsing(data.name):
            values = records[:, start : start + width].copy()
            if dtype.kind == "U" and values.view(f"{dtype.byteorder}u4").max() > 0x10FFFF:
                raise ValueError(f"array {name!r} holds a character that Unicode lacks")
            return values.view(dtype).astype(carrier)

    values = Encoded(data, 0, prod(shape) * width, prod(axes), pitch, decode)
    return Tensor(name, checked_shape(data.name, name, shape + axes), element, values, encoding=encoding)
