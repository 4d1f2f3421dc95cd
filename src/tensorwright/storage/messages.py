"""Protobuf messages read by field number, with no schema. A large payload stays in its file until it is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from tensorwright.core import limits
from tensorwright.core.source import Source
from tensorwright.storage import wire
from tensorwright.storage.sources import Part

Payload: TypeAlias = bytes | Source
_SMALL = 1 << 10  # a payload up to this size costs less to read than to keep track of


class Message(dict[int, list[Any]]):
    """Field number -> its occurrences: an int for a varint, and otherwise a Payload.

    Payloads of up to `small` bytes, here and in the messages inside, are read at once.
    """

    __slots__ = ("_small",)

    def __init__(self, payload: Payload, small: int = _SMALL) -> None:
        self._small = small
        for number, value in _fields(payload, small):
            self.setdefault(number, []).append(value)

    def integer(self, number: int) -> int:
        return wire.signed(self[number][-1]) if number in self else 0

    def data(self, number: int) -> bytes:
        return load(self[number][-1]) if number in self else b""

    def text(self, number: int) -> str:
        return self.data(number).decode(errors="replace")

    def texts(self, number: int) -> list[str]:
        return [load(payload).decode(errors="replace") for payload in self.get(number, ())]

    def child(self, number: int) -> Message:
        """The message in a field; an empty one if there is none."""
        return Message(self[number][-1] if number in self else b"", self._small)

    def children(self, number: int) -> list[Message]:
        return [Message(payload, self._small) for payload in self.get(number, ())]

    def mapping(self, number: int) -> dict[str, Message]:
        """A map from strings to messages."""
        return {entry.text(1): entry.child(2) for entry in self.children(number)}


def _fields(payload: Payload, small: int) -> Iterator[tuple[int, Any]]:
    return wire.fields(payload) if isinstance(payload, bytes) else _scanned(payload, small)


def _scanned(source: Source, small: int) -> Iterator[tuple[int, int | Payload]]:
    whole, start = (source.whole, source.offset) if isinstance(source, Part) else (source, 0)
    for number, kind, value, offset, _ in wire.scan(whole, start, start + source.size):
        if kind == wire.VARINT:
            yield number, value
        else:
            yield number, whole.read(offset, value) if value <= small else Part(whole, offset, value)


def first(payload: Payload, number: int) -> Payload:
    """A field's first occurrence, without going through the rest of the message."""
    return next((value for found, value in _fields(payload, _SMALL) if found == number), b"")


def load(payload: Payload) -> bytes:
    if isinstance(payload, bytes):
        return payload
    limits.check_header(payload.name, payload.size, "protobuf field")
    return payload.read()
