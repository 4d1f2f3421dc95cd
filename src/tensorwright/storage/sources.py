"""Byte sources: a local file, bytes in memory, a part of another source."""

import io
import os
import threading
from pathlib import Path
from typing import Any

from tensorwright.core.errors import FormatError, RequestError
from tensorwright.core.source import Source


class File(Source):
    """Read by position, not mapped: resident memory stays flat, and a file that shrinks is an error, not a crash."""

    def __init__(self, path: Path, opened: io.FileIO | None = None) -> None:
        self.path, self.name = path, str(path)
        self._file = opened or io.FileIO(path)
        self._lock = threading.Lock()
        self._stamp = self._current_stamp()
        self.size = self._stamp[0]

    def read_into(self, offset: int, out: memoryview) -> None:
        try:
            while (count := self._read(offset, out)) < len(out):
                if not count:
                    raise FormatError(f"{self.name} was cut short while it was being read")
                offset, out = offset + count, out[count:]
        except OSError as error:
            raise FormatError(f"{self.name} cannot be read: {error.strerror}") from error
        except ValueError as error:
            raise RequestError(f"{self.name} is closed: read the values inside the `with` block") from error

    if hasattr(os, "preadv"):

        def _read(self, offset: int, out: memoryview) -> int:
            return os.preadv(self._file.fileno(), (out,), offset)

    else:  # Windows

        def _read(self, offset: int, out: memoryview) -> int:
            with self._lock:
                self._file.seek(offset)
                return self._file.readinto(out) or 0

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def verify(self) -> None:
        if not self._file.closed and self._current_stamp() != self._stamp:
            raise FormatError(f"{self.name} changed while it was being read; is it still being written?")

    def close(self) -> None:
        self._file.close()


class Memory(Source):
    def __init__(self, name: str, data: bytes | bytearray | memoryview) -> None:
        self.name, self._data = name, memoryview(data)
        self.size = len(self._data)

    def read_into(self, offset: int, out: memoryview) -> None:
        out[:] = self._data[offset : offset + len(out)]


class Part(Source):
    """A range of another source, so that containers nest."""

    def __init__(self, whole: Source, offset: int, size: int, name: str | None = None) -> None:
        whole.check_range(offset, size, name or "its content")
        self.whole, self.offset, self.size = whole, offset, size
        self.name, self.sequential = name or whole.name, whole.sequential

    def read_into(self, offset: int, out: memoryview) -> None:
        self.whole.read_into(self.offset + offset, out)

    def verify(self) -> None:
        self.whole.verify()


class _Stream(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")[: max(0, self._source.size - self._position)]
        if len(out):
            self._source.read_into(self._position, out)
        self._position += len(out)
        return len(out)


def stream(source: Source) -> io.BufferedReader:
    """A source as a seekable binary file, for libraries that want one."""
    return io.BufferedReader(_Stream(source))


def spooled(source: Source) -> File:
    """A checked copy in a temporary file, of a source that is slow to read out of order. It goes when it is closed."""
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream(source), copy)
        copy.flush()
        source.verify()
        return File(Path(source.name), io.FileIO(os.dup(copy.fileno())))
