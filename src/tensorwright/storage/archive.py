"""Zip members as byte sources. `zipfile` reads the directory; the data is read in place."""

import struct
import threading
import weakref
import zipfile
from collections.abc import Iterator, Mapping
from functools import cached_property

from zlib_ng import zlib_ng

from tensorwright.core import limits
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.storage.checksums import Checked, Crc
from tensorwright.storage.sources import spooled, stream

CRC32 = Crc(zlib_ng.crc32, 0xEDB88320)  # several times as fast as the standard library's
_CHUNK = 1 << 18
_MOST_STARTS = 6  # a header and a few passes; a strided view, or threads sharing a storage, would need thousands


class Archive(Mapping[str, Source]):
    """The files of a zip, by name, in the order stored. Asking twice gives the same source."""

    def __init__(self, source: Source) -> None:
        self.source = source
        try:
            with zipfile.ZipFile(stream(source)) as directory:
                self.entries = {entry.filename: entry for entry in directory.infolist() if entry.filename[-1:] != "/"}
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise FormatError(
                f"{source.name} is cut short or damaged: it starts as a zip archive, but has no sound directory"
            ) from error
        self._members: dict[str, Source] = {}

    def __getitem__(self, name: str) -> Source:
        if name not in self._members:
            self._members[name] = self._member(self.entries[name])
        return self._members[name]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def read(self, name: str) -> bytes:
        """A whole member that is parsed in memory, checked."""
        if name not in self:
            raise FormatError(f"{self.source.name} is damaged: it has no member {name!r}")
        member = self[name]
        limits.check_header(self.source.name, member.size, f"member {name!r}")
        data = member.read()
        member.verify()
        return data

    def _member(self, entry: zipfile.ZipInfo) -> Source:
        member: Source = _Raw(self.source, entry)
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"{member.name} is encrypted, or compressed with something other than deflate")
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            if entry.file_size > limits.EXPANSION_RATIO * member.size:
                raise FormatError(f"{member.name} is damaged: {member.size:,} bytes cannot hold {entry.file_size:,}")
            member = _Inflated(member, entry.file_size)
        # torch writes 0 when it is told not to compute checksums.
        return Checked(member, CRC32, entry.CRC) if entry.CRC else member


class _Raw(Source):
    """A member's bytes as stored. Its local header is read on first use, so that listing reads none."""

    def __init__(self, whole: Source, entry: zipfile.ZipInfo) -> None:
        whole.check_range(entry.header_offset, entry.compress_size, f"member {entry.filename!r}")
        self._whole, self._header = whole, entry.header_offset
        self.name, self.size = f"{whole.name} (member {entry.filename})", entry.compress_size
        self.sequential = whole.sequential

    @cached_property
    def _offset(self) -> int:
        magic, name, extra = struct.unpack("<4s22xHH", self._whole.read(self._header, 30))
        if magic != b"PK\x03\x04":
            raise FormatError(f"{self.name} is damaged: its header is not where the directory says")
        offset: int = self._header + 30 + name + extra
        self._whole.check_range(offset, self.size)
        return offset

    def read_into(self, offset: int, out: memoryview) -> None:
        self._whole.read_into(self._offset + offset, out)

    def verify(self) -> None:
        self._whole.verify()


class _Inflated(Source):
    """A deflated member. Reading on is cheap. Reading backwards starts again, and if that goes on, spools it."""

    sequential = True

    def __init__(self, raw: Source, size: int) -> None:
        self._raw, self.name, self.size = raw, raw.name, size
        self._lock = threading.Lock()
        self._position = size  # so that the first read starts the stream
        self._starts = 0
        self._copy: Source | None = None

    def read_into(self, offset: int, out: memoryview) -> None:
        with self._lock:
            if not self._copy and offset < self._position and self._starts >= _MOST_STARTS and self.size > _CHUNK:
                self._copy = copy = spooled(_Inflated(self._raw, self.size))
                weakref.finalize(self, copy.close)
            if self._copy:
                self._copy.read_into(offset, out)
                return
            if offset < self._position:
                self._starts += 1
                self._inflater = zlib_ng.decompressobj(-15)
                self._position = self._consumed = 0
            while self._position < offset:
                self._inflate(offset - self._position)
            while len(out):
                data = self._inflate(len(out))
                out[: len(data)] = data
                out = out[len(data) :]
            if self._position == self.size:
                self.__dict__.pop("_inflater", None)  # an archive may have 100,000 members

    def _inflate(self, most: int) -> bytes:
        data = self._inflater.unconsumed_tail
        if not data:
            # Reading a header must not leave a large unconsumed tail behind in every member.
            data = self._raw.read(self._consumed, min(_CHUNK, max(most, 512), self._raw.size - self._consumed))
            self._consumed += len(data)
        try:
            inflated = self._inflater.decompress(data, min(most, 4 * _CHUNK))
        except zlib_ng.error as error:  # type: ignore[misc]  # its stub declares an instance
            raise FormatError(f"{self.name} is damaged: {error}") from error
        if not inflated and (not data or self._inflater.eof):
            raise FormatError(f"{self.name} is damaged: it inflates to fewer than its {self.size:,} bytes")
        self._position += len(inflated)
        return inflated

    def verify(self) -> None:
        self._raw.verify()
