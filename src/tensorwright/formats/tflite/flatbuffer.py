"""FlatBuffer tables, read by slot from a byte source. Google's runtime checks no bounds, and imports NumPy."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any

from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source

_PAGE = 1 << 12
_REREADING = 64  # tables may be shared, so a small file could otherwise stand for endless work


class Buffer:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._budget = _REREADING * source.size
        self._page = lru_cache(maxsize=64)(lambda k: source.read(k * _PAGE, min(_PAGE, source.size - k * _PAGE)))

    def root(self) -> Table:
        return Table(self, self.follow(0))

    def follow(self, position: int) -> int:
        target: int = position + self.unpack("I", position)[0]
        return target

    def unpack(self, code: str, position: int, count: int = 1) -> tuple[Any, ...]:
        size = count * struct.calcsize(code)
        self.source.check_range(position, size, "a table")
        self._budget -= size
        if self._budget < 0:
            raise FormatError(f"{self.source.name} is damaged: its tables refer to each other without end")
        page, start = divmod(position, _PAGE)
        if start + size > _PAGE:
            return struct.unpack(f"<{count}{code}", self.source.read(position, size))
        return struct.unpack_from(f"<{count}{code}", self._page(page), start)


class Table:
    __slots__ = ("_buffer", "_position", "_slots")

    def __init__(self, buffer: Buffer, position: int) -> None:
        vtable = position - buffer.unpack("i", position)[0]
        self._buffer, self._position = buffer, position
        self._slots = buffer.unpack("H", vtable + 4, max(0, buffer.unpack("H", vtable)[0] // 2 - 2))

    def _field(self, slot: int) -> int | None:
        offset: int = self._slots[slot] if slot < len(self._slots) else 0
        return self._position + offset if offset else None

    def scalar(self, slot: int, code: str, default: int = 0) -> Any:
        """`code` is the `struct` module's, here and below."""
        position = self._field(slot)
        return default if position is None else self._buffer.unpack(code, position)[0]

    def table(self, slot: int) -> Table | None:
        position = self._field(slot)
        return None if position is None else Table(self._buffer, self._buffer.follow(position))

    def span(self, slot: int) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        if (position := self._field(slot)) is None:
            return 0, 0
        start = self._buffer.follow(position)
        return start + 4, self._buffer.unpack("I", start)[0]

    def vector(self, slot: int, code: str = "i") -> tuple[Any, ...]:
        return self._buffer.unpack(code, *self.span(slot))

    def text(self, slot: int) -> str:
        data: bytes = self.vector(slot, "s")[0]
        return data.decode(errors="replace")

    def tables(self, slot: int) -> list[Table]:
        start, count = self.span(slot)
        offsets = self._buffer.unpack("I", start, count)
        return [Table(self._buffer, start + 4 * k + offset) for k, offset in enumerate(offsets)]
