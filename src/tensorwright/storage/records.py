"""A protobuf message as its fields by number, with large payloads left where they lie."""

from __future__ import annotations

import struct
from typing import Any, TypeAlias

from tensorwright.core import limits
from tensorwright.core.source import Source
from tensorwright.storage import wire
from tensorwright.storage.sources import Memory, Part

Payload: TypeAlias = bytes | Source
_SMALL = 2048  # a payload up to this size is read at once, and parsed in memory


class Record(dict[int, list[Any]]):
    """Field number -> each occurrence: an int for a varint, and otherwise a Payload. The last one counts."""

    __slots__ = ()

    def integer(self, number: int) -> int:
        return wire.signed(self[number][-1]) if number in self else 0

    def integers(self, number: int) -> list[int]:
        values = self.get(number, ())
        return [n for value in values for n in wire.integers(value if isinstance(value, int) else content(value))]

    def floats(self, number: int) -> list[float]:
        return [shortest(x) for (x,) in struct.iter_unpack("<f", self.joined(number))]

    def text(self, number: int) -> str:
        return content(self[number][-1]).decode(errors="replace") if number in self else ""

    def texts(self, number: int) -> list[str]:
        return [content(value).decode(errors="replace") for value in self.get(number, ())]

    def child(self, number: int) -> Record:
        return record(self[number][-1]) if number in self else Record()

    def children(self, number: int) -> list[Record]:
        return [record(value) for value in self.get(number, ())]

    def joined(self, number: int) -> bytes:
        return b"".join(map(content, self.get(number, ())))

    def source(self, number: int, origin: Source) -> Source:
        """A field of fixed-width numbers, packed or not, as one run of bytes."""
        match self.get(number):
            case [Source() as whole]:
                return whole
        return _Copy(origin, self.joined(number))


class _Copy(Memory):
    """Bytes that were read with the header, and are as sound as the source that they came from."""

    def __init__(self, origin: Source, data: bytes) -> None:
        super().__init__(origin.name, data)
        self._origin = origin

    def verify(self) -> None:
        self._origin.verify()


def record(payload: Payload) -> Record:
    fields = Record()
    if isinstance(payload, bytes):
        for number, value in wire.fields(payload):
            fields.setdefault(number, []).append(value)
        return fields
    for number, kind, value, start, _ in wire.scan(payload):
        if kind != wire.VARINT:
            value = payload.read(start, value) if value <= _SMALL else Part(payload, start, value)
        fields.setdefault(number, []).append(value)
    return fields


def content(payload: Payload) -> bytes:
    if isinstance(payload, bytes):
        return payload
    limits.check_header(payload.name, payload.size, "field")
    return payload.read()


def shortest(number: float) -> float:
    """A float32 in the fewest digits that give the same bits: 0.1, as its author wrote it."""
    bits = struct.pack("<f", number)
    candidates = (float(f"{number:.{digits}g}") for digits in (6, 7, 8))
    return next((x for x in candidates if struct.pack("<f", x) == bits), number)
