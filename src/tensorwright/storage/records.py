"""A protobuf message as its fields by number, with large payloads left where they lie."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, ClassVar, Self, TypeAlias

from tensorwright.core import limits
from tensorwright.core.source import Source
from tensorwright.storage import wire
from tensorwright.storage.sources import Memory, Part

Payload: TypeAlias = bytes | Source


class Record(dict[int, list[Any]]):
    """Field number -> each occurrence: an int for a varint, and otherwise a Payload. The last one counts."""

    __slots__ = ()
    small: ClassVar[int] = 2048  # a payload up to this size costs less to read than to keep track of

    @classmethod
    def parse(cls, payload: Payload) -> Self:
        record = cls()
        for number, value in _fields(payload, cls.small):
            if number in record:
                record[number].append(value)
            else:
                record[number] = [value]
        return record

    def integer(self, number: int) -> int:
        return wire.signed(self[number][-1]) if number in self else 0

    def integers(self, number: int) -> list[int]:
        values = self.get(number, ())
        return [n for value in values for n in wire.integers(value if isinstance(value, int) else content(value))]

    def floats(self, number: int) -> list[float]:
        return [shortest(x) for (x,) in struct.iter_unpack("<f", self.joined(number))]

    def data(self, number: int) -> bytes:
        return content(self[number][-1]) if number in self else b""

    def text(self, number: int) -> str:
        return self.data(number).decode(errors="replace")

    def texts(self, number: int) -> list[str]:
        return [content(value).decode(errors="replace") for value in self.get(number, ())]

    def child(self, number: int) -> Self:
        """The message in a field; an empty one if there is none."""
        return self.parse(self[number][-1] if number in self else b"")

    def children(self, number: int) -> list[Self]:
        return [self.parse(value) for value in self.get(number, ())]

    def mapping(self, number: int) -> dict[str, Self]:
        """A map from strings to messages."""
        return {entry.text(1): entry.child(2) for entry in self.children(number)}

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


def _fields(payload: Payload, small: int) -> Iterator[tuple[int, Any]]:
    return wire.fields(payload) if isinstance(payload, bytes) else _scanned(payload, small)


def _scanned(source: Source, small: int) -> Iterator[tuple[int, int | Payload]]:
    whole, start = (source.whole, source.offset) if isinstance(source, Part) else (source, 0)
    for number, kind, value, offset, _ in wire.scan(whole, start, start + source.size):
        if kind == wire.VARINT:
            yield number, value
        else:
            yield number, whole.read(offset, value) if value <= small else Part(whole, offset, value, source.name)


def first(payload: Payload, number: int) -> Payload:
    """A field's first occurrence, without going through the rest of the message."""
    return next((value for found, value in _fields(payload, Record.small) if found == number), b"")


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
