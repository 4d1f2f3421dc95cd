"""TensorFlow's types and shapes, and the TensorProto in which graphs and V1 checkpoints keep values."""

from __future__ import annotations

import struct
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from math import prod
from typing import Any, NamedTuple, cast

from tensorwright.core.elements import ELEMENTS, Array, Element
from tensorwright.core.errors import FormatError
from tensorwright.core.graph import Shape, finite
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, checked_shape, stored
from tensorwright.core.values import Computed
from tensorwright.storage import wire
from tensorwright.storage.records import Payload, Record, content
from tensorwright.storage.sources import Memory

_CONTENT = 4


class DataType(NamedTuple):
    name: str  # in the text format, after "DT_"
    element: str  # a name that is not in ELEMENTS has no array form
    field: int  # the TensorProto's list that holds such values


DATA_TYPES = {
    1: DataType("FLOAT", "float32", 5),
    2: DataType("DOUBLE", "float64", 6),
    3: DataType("INT32", "int32", 7),
    4: DataType("UINT8", "uint8", 7),
    5: DataType("INT16", "int16", 7),
    6: DataType("INT8", "int8", 7),
    7: DataType("STRING", "string", 8),
    8: DataType("COMPLEX64", "complex64", 9),
    9: DataType("INT64", "int64", 10),
    10: DataType("BOOL", "bool", 11),
    11: DataType("QINT8", "int8", 7),
    12: DataType("QUINT8", "uint8", 7),
    13: DataType("QINT32", "int32", 7),
    14: DataType("BFLOAT16", "bfloat16", 13),
    15: DataType("QINT16", "int16", 7),
    16: DataType("QUINT16", "uint16", 7),
    17: DataType("UINT16", "uint16", 7),
    18: DataType("COMPLEX128", "complex128", 12),
    19: DataType("HALF", "float16", 13),
    20: DataType("RESOURCE", "resource", 14),
    21: DataType("VARIANT", "variant", 15),
    22: DataType("UINT32", "uint32", 16),
    23: DataType("UINT64", "uint64", 17),
    24: DataType("FLOAT8_E5M2", "float8_e5m2", 18),
    25: DataType("FLOAT8_E4M3FN", "float8_e4m3fn", 18),
    26: DataType("FLOAT8_E4M3FNUZ", "float8_e4m3fnuz", 18),
    27: DataType("FLOAT8_E4M3B11FNUZ", "float8_e4m3b11fnuz", 18),
    28: DataType("FLOAT8_E5M2FNUZ", "float8_e5m2fnuz", 18),
    29: DataType("INT4", "int4", 7),
    30: DataType("UINT4", "uint4", 7),
    31: DataType("INT2", "int2", 7),
    32: DataType("UINT2", "uint2", 7),
    33: DataType("FLOAT4_E2M1FN", "float4_e2m1fn", 18),
}
_RAW_LISTS = (_CONTENT, 5, 6, 9, 12, 18)  # their payloads are an array's own bytes; the others hold varints or strings


def type_name(code: int) -> str:
    """A reference to a variable has its type's code plus 100."""
    return DATA_TYPES[code % 100].element if code % 100 in DATA_TYPES else f"type {code}"


@lru_cache(maxsize=1024)
def shape_of(data: bytes) -> Shape | None:
    """A TensorShapeProto; None if even its rank is unknown."""
    shape = Record.parse(data)
    sizes = (dim.integer(1) for dim in shape.children(2))
    return None if shape.integer(3) else tuple(None if n < 0 else n for n in sizes)


def known_shape(file: str, name: str, data: bytes) -> tuple[int, ...]:
    shape = shape_of(data)
    if shape is None:
        raise FormatError(f"{file} is damaged: tensor {name!r} has no shape")
    return checked_shape(file, name, cast(tuple[int, ...], shape))


def from_proto(file: str, name: str, proto: Record, code: int, shape: tuple[int, ...]) -> Tensor:
    """A TensorProto's values. A list may be shorter than its shape: its last value repeats, and none means zeros."""
    if type_name(code) not in ELEMENTS:
        raise FormatError(f"{file}: tensor {name!r} is of the {type_name(code)}, which has no values to read")
    kind = DATA_TYPES[code % 100]
    element, field = ELEMENTS[kind.element], _CONTENT if proto.get(_CONTENT, [b""]) != [b""] else kind.field
    occurrences = proto.get(field, [])
    size = sum(map(_size, occurrences))
    if element.kind != "string":
        if field == _CONTENT and size != prod(shape) * element.itemsize:
            raise FormatError(f"{file} is damaged: {size:,} bytes do not fit tensor {name!r} of shape {shape}")
        if not size:
            return stored(name, shape, element, Memory(file, bytes(element.itemsize)), strides=[0] * len(shape))
        if field in _RAW_LISTS and len(occurrences) == 1 and size in (element.itemsize, prod(shape) * element.itemsize):
            source = occurrences[0] if isinstance(occurrences[0], Source) else Memory(file, occurrences[0])
            return stored(name, shape, element, source, strides=[0] * len(shape) if size == element.itemsize else None)
    decode = partial(_decode, occurrences, field, element, prod(shape))
    return Tensor(name, shape, element, Computed(decode, f"{file} (tensor {name!r})", size))


def _size(occurrence: int | Payload) -> int:
    if isinstance(occurrence, int):
        return 1
    return len(occurrence) if isinstance(occurrence, bytes) else occurrence.size


def _decode(occurrences: list[Any], field: int, element: Element, count: int) -> Array:
    import numpy as np

    items: list[Any] = [item if isinstance(item, int) else content(item) for item in occurrences]
    for item in occurrences:
        if isinstance(item, Source):
            item.verify()
    if element.kind == "string":
        values = np.array(split_strings(items[-1], count)[0] if field == _CONTENT else items or [b""], object)
    elif field in _RAW_LISTS:
        values = np.frombuffer(b"".join(items), element.carrier)
    else:
        numbers = np.array(items, np.uint64) if isinstance(items[0], int) else wire.varints(b"".join(items))
        # Narrow floats are listed as their bits.
        values = numbers.astype(f"u{element.itemsize}").view(element.carrier)
    if len(values) > count:
        raise ValueError(f"it lists {len(values):,} values for a shape that holds {count:,}")
    return np.pad(values, (0, count - len(values)), "edge")


def split_strings(data: bytes, count: int, gap: int = 0) -> tuple[list[bytes], int]:
    """Strings stored as all their lengths, `gap` other bytes and all their text; and where the lengths end."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = wire.varint(data, position)
        lengths.append(length)
    edges = list(accumulate(lengths, initial=position + gap))
    if edges[-1] != len(data):
        raise ValueError("the lengths of its strings do not add up to its size")
    return [data[start:stop] for start, stop in pairwise(edges)], position


_CODES = {"float32": "f", "float64": "d", "int32": "i", "int64": "q", "bool": "?"}
_PLAIN_BYTES = 64


def plain_value(proto: Record) -> Any:
    """One float or a few integers, as a number or a flat list, without NumPy; None for anything else."""
    code, shape = proto.integer(1), shape_of(proto.data(2))
    if (letter := _CODES.get(type_name(code))) is None:
        return None
    field = _CONTENT if _CONTENT in proto else DATA_TYPES[code % 100].field
    occurrences = proto.get(field, [])
    if sum(map(_size, occurrences)) > (struct.calcsize(letter) if letter in "fd" else _PLAIN_BYTES):
        return None
    values: list[Any]
    if field in _RAW_LISTS:
        values = [finite(value) for (value,) in struct.iter_unpack(f"<{letter}", b"".join(occurrences))]
    else:
        values = [value for item in occurrences for value in wire.integers(item)]
    return (values or [0])[0] if shape == () else values
