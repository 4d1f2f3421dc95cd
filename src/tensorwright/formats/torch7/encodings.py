"""The two ways in which Torch7 writes numbers and strings: binary and ascii."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from struct import Struct, unpack

from tensorwright.core.elements import Element
from tensorwright.core.errors import parsing
from tensorwright.core.source import Source
from tensorwright.formats.torch7.objects import Storage
from tensorwright.storage.sources import stream

_INT, _DOUBLE = Struct("<i").unpack, Struct("<d").unpack
_CHUNK = 1 << 18


class Binary:
    def __init__(self, source: Source, long_bytes: int) -> None:
        self.source, self.long_bytes = source, long_bytes
        self.file = stream(source)
        self._read = self.file.read

    def integer(self) -> int:
        return _INT(self._read(4))[0]  # type: ignore[no-any-return]

    def double(self) -> float:
        return _DOUBLE(self._read(8))[0]  # type: ignore[no-any-return]

    def longs(self, count: int) -> tuple[int, ...]:
        return unpack(f"<{count}{'q' if self.long_bytes == 8 else 'i'}", self._read(count * self.long_bytes))

    def string(self) -> str:
        size = self.integer()
        if not 0 <= size < 4096:
            self.source.check_range(self.file.tell(), size, "a string")
        data = self._read(size)
        if len(data) < size:
            raise EOFError("the file ends inside a string")
        return data.decode("utf-8", "backslashreplace")

    def storage(self, element: Element, count: int) -> Storage:
        """Pass over a storage's elements."""
        width = self.long_bytes if element.name == "int64" else element.itemsize
        offset = self.file.tell()
        self.source.check_range(offset, count * width, "a storage")
        end = self.file.seek(offset + count * width)
        if width == element.itemsize:
            return Storage(element, count, self.source, offset)
        offsets = [*range(offset, end, _CHUNK), end]
        starts = [(position - offset) * 2 for position in offsets]
        return Storage(element, count, _Decoded(self.source, offsets, starts, _widen_longs), 0)


class Ascii(Binary):
    """Each write is a line. Strings and one-byte storages stay raw, and an empty write leaves no line."""

    def __init__(self, source: Source, newline: bytes) -> None:
        super().__init__(source, 8)
        self._newline = newline

    def integer(self) -> int:
        return int(self._line())

    def double(self) -> float:
        return float(self._line())

    def longs(self, count: int) -> tuple[int, ...]:
        values = tuple(map(int, self._line().split())) if count else ()
        if len(values) != count:
            raise ValueError(f"a line holds {len(values)} numbers where {count} belong")
        return values

    def string(self) -> str:
        text = super().string()
        if text:
            self._end_raw()
        return text

    def storage(self, element: Element, count: int) -> Storage:
        if element.itemsize == 1 or count <= 0:
            storage = super().storage(element, count)
            if count:
                self._end_raw()
            return storage
        offsets, starts, text = [self.file.tell()], [0], b""
        while not text.endswith(b"\n"):
            text = self.file.readline(_CHUNK)
            if not text.endswith(b"\n"):
                if b" " not in text:
                    raise EOFError("the file ends inside a storage")
                self.file.seek(text.rfind(b" ") + 1 - len(text), 1)  # so that no number is split between chunks
            offsets.append(self.file.tell())
            starts.append(starts[-1] + (text.count(b" ") + text.endswith(b"\n")) * element.itemsize)
        if starts[-1] != count * element.itemsize:
            raise ValueError(f"a storage of {count:,} numbers lists {starts[-1] // element.itemsize:,}")
        return Storage(element, count, _Decoded(self.source, offsets, starts, lambda text: _parse(text, element)), 0)

    def _line(self) -> bytes:
        line = self.file.readline(4096)
        if not line.endswith(b"\n"):
            raise EOFError("a number's line does not end")
        return line

    def _end_raw(self) -> None:
        if self._read(len(self._newline)) != self._newline:
            raise ValueError("a string does not end where its length says; were the line endings converted?")


def _widen_longs(data: bytes) -> bytes:
    import numpy as np

    return np.frombuffer(data, "<i4").astype(np.int64).tobytes()


def _parse(text: bytes, element: Element) -> bytes:
    import numpy as np

    return np.array(text.split(), element.carrier).tobytes()


class _Decoded(Source):
    """A storage's elements as an 8-byte-long binary file would hold them, decoded a chunk at a time.

    Chunk k lies at `offsets[k]` in the file, and at `starts[k]` here.
    """

    def __init__(
        self, file: Source, offsets: Sequence[int], starts: Sequence[int], decode: Callable[[bytes], bytes]
    ) -> None:
        self._file, self._offsets, self._starts, self._decode = file, offsets, starts, decode
        self.name, self.size = file.name, starts[-1]
        self._last = -1, b""

    def read_into(self, offset: int, out: memoryview) -> None:
        while len(out):
            k = bisect_right(self._starts, offset) - 1
            part = memoryview(self._chunk(k))[offset - self._starts[k] :][: len(out)]
            out[: len(part)] = part
            offset, out = offset + len(part), out[len(part) :]
        if offset == self.size:
            self._last = -1, b""  # a file has many storages

    def _chunk(self, k: int) -> bytes:
        index, data = self._last
        if index != k:
            with parsing(self.name):
                data = self._decode(self._file.read(self._offsets[k], self._offsets[k + 1] - self._offsets[k]))
                if len(data) != self._starts[k + 1] - self._starts[k]:
                    raise ValueError("a storage holds fewer numbers than it claims")
            self._last = k, data
        return data

    def verify(self) -> None:
        self._file.verify()
