"""A protobuf message as its fields by number, with large payloads left where they lie."""

from __future__ import annotations

import struct
from collections.abc import Sequence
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
        """A float32 field, in the fewest digits that give the same bits: 0.1, as its author wrote it."""
        return [_shortest(x) for (x,) in struct.iter_unpack("<f", self.joined(number))]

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

    def source(self, number: int, file: str) -> Source:
        """A field of fixed-width numbers, packed or not, as one run of bytes."""
        pieces: Sequence[Payload] = self.get(number, ())
        return pieces[0] if len(pieces) == 1 and isinstance(pieces[0], Source) else Memory(file, self.joined(number))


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


def _shortest(number: float) -> float:
    bits = struct.pack("<f", number)
    candidates = (float(f"{number:.{digits}g}") for digits in (6, 7, 8))
    return next((x for x in candidates if struct.pack("<f", x) == bits), number)
