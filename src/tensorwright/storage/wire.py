"""The protobuf wire format, for when only a few fields or the offsets of large ones are wanted.

The protobuf library would copy a whole message, and stops at 2 GB.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorwright.core.elements import Array
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
_WINDOW = 1 << 12


def varint(data: bytes, position: int) -> tuple[int, int]:
    """The unsigned number at `position`, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & 0xFFFFFFFFFFFFFFFF, position
    raise ValueError("a protobuf number runs past ten bytes")


def varint_bytes(number: int) -> bytes:
    """The encoding of an unsigned number."""
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint_bytes(number >> 7)


def varints(data: bytes) -> Array:
    """Every number of a packed field at once, as uint64, seven bits at a time."""
    import numpy as np

    raw = np.frombuffer(data, np.uint8)
    if data[-1:] >= b"\x80":
        raise ValueError("a list of numbers ends inside one")
    # Each number is gathered from its last byte, which is its highest, back to the end of the number before.
    ends = np.flatnonzero(raw < 0x80)
    lengths = np.diff(ends, prepend=-1)
    numbers = raw[ends].astype(np.uint64)
    for back in range(1, min(10, lengths.max(initial=0))):
        longer = lengths > back
        numbers[longer] = numbers[longer] << np.uint64(7) | raw[ends[longer] - back] & 0x7F
    return numbers


def signed(value: int) -> int:
    """An int32 or int64 field's value."""
    return value - (1 << 64) if value >> 63 else value


def integers(value: int | bytes) -> list[int]:
    """One occurrence of a repeated integer field, packed or not."""
    if isinstance(value, int):
        return [signed(value)]
    numbers, position = [], 0
    while position < len(value):
        number, position = varint(value, position)
        numbers.append(signed(number))
    return numbers


def _field(data: bytes, position: int) -> tuple[int, int, int, int]:
    """(number, wire type, a varint's value or else the payload's size, the position after those)."""
    key = data[position]
    key, position = (key, position + 1) if key < 0x80 else varint(data, position)
    kind = key & 7
    if key >= 8 and kind in (VARINT, BYTES):
        value = data[position]
        return (key >> 3, kind, value, position + 1) if value < 0x80 else (key >> 3, kind, *varint(data, position))
    if key >= 8 and kind in (FIXED32, FIXED64):
        return key >> 3, kind, 4 if kind == FIXED32 else 8, position
    raise ValueError(f"{key} is not the key of a protobuf field")


def fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """(number, value) for a message in memory: an int for a varint, and bytes for anything else."""
    position, end = 0, len(data)
    while position < end:
        key, value = data[position], data[position + 1]
        if 8 <= key < 0x80 and value < 0x80 and not key & 5:  # most fields: one byte each for the key and the size
            number, kind, position = key >> 3, key & 7, position + 2
        else:
            number, kind, value, position = _field(data, position)
        if kind == VARINT:
            yield number, value
        else:
            if position + value > end:
                raise ValueError(f"protobuf field {number} runs past the end of its message")
            yield number, data[position : position + value]
            position += value


class Field(NamedTuple):
    number: int
    kind: int
    value: int  # of a varint; otherwise the payload's size
    start: int  # of the payload in the source
    stop: int


def scan(source: Source, start: int = 0, stop: int | None = None) -> Iterator[Field]:
    """The fields of a message in a source, without reading their payloads."""
    stop = source.size if stop is None else stop
    window, base = b"", start
    while start < stop:
        if start + 20 > base + len(window) < stop:
            window, base = source.read(start, min(_WINDOW, stop - start)), start
        number, kind, value, position = _field(window, start - base)
        payload = base + position
        start = payload if kind == VARINT else payload + value
        if start > stop:
            raise FormatError(
                f"{source.name} is cut short or damaged: a field runs to byte {start:,}, past the end at {stop:,}"
            )
        yield Field(number, kind, value, payload, start)
