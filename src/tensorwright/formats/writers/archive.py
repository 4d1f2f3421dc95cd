"""An uncompressed zip whose members' places are known before their bytes are.

`zipfile` writes one member at a time and cannot align them. Every size and offset goes in a zip64 field, so a
small file takes the same path as one past 4 GiB.
"""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tensorwright.core.errors import RequestError
from tensorwright.core.tensor import Tensor
from tensorwright.formats.writers.streaming import byte_size, patch, stream
from tensorwright.storage.archive import CRC32

ALIGNMENT = 64  # of a member's content, which torch maps in place
_ZIP64, _UTF8, _NEW_YEAR_1980, _SEE_ZIP64 = 45, 0x800, 0x21, 0xFFFFFFFF
_LOCAL_FIXED = 30 + 20 + 4  # the header, the zip64 field, and the start of the padding field


class Member(NamedTuple):
    name: str
    head: bytes = b""
    tensor: Tensor | None = None  # its values follow `head`


class _Entry(NamedTuple):
    member: Member
    name: bytes
    offset: int
    padding: int
    size: int

    @property
    def content(self) -> int:
        return self.offset + _LOCAL_FIXED + len(self.name) + self.padding


def write_archive(path: Path, members: Sequence[Member]) -> None:
    entries = _lay_out(members)
    filled = [(entry, entry.member.tensor) for entry in entries if entry.member.tensor]
    offsets = [entry.content + len(entry.member.head) for entry, _ in filled]
    sums = iter(stream(path, [tensor for _, tensor in filled], offsets, CRC32))
    parts, directory = [], bytearray()
    for entry in entries:
        _, head, tensor = entry.member
        crc = CRC32.extend(memoryview(head), 0)
        if tensor:
            crc = CRC32.join(crc, next(sums), byte_size(tensor))
        parts.append((entry.offset, _local_header(entry, crc) + head))
        directory += _directory_record(entry, crc)
    end = entries[-1].content + entries[-1].size
    patch(path, [*parts, (end, bytes(directory) + _end_records(len(entries), len(directory), end))])


def _lay_out(members: Sequence[Member]) -> list[_Entry]:
    entries, offset = [], 0
    for member in members:
        name = member.name.encode()
        if b"\0" in name or len(name) > 0xFFFF:
            raise RequestError(f"a zip cannot hold the name {member.name[:80]!r}; write .pt or .safetensors")
        padding = -(offset + _LOCAL_FIXED + len(name)) % ALIGNMENT
        size = len(member.head) + (byte_size(member.tensor) if member.tensor else 0)
        entries.append(_Entry(member, name, offset, padding, size))
        offset = entries[-1].content + size
    return entries


def _description(entry: _Entry, crc: int, extra: bytes) -> bytes:
    """The fields that a member's two headers share."""
    fields = (_ZIP64, _UTF8, 0, 0, _NEW_YEAR_1980, crc, _SEE_ZIP64, _SEE_ZIP64, len(entry.name), len(extra))
    return struct.pack("<5H3I2H", *fields)


def _local_header(entry: _Entry, crc: int) -> bytes:
    extra = struct.pack("<2H2Q2sH", 1, 16, entry.size, entry.size, b"FB", entry.padding) + bytes(entry.padding)
    return b"PK\x03\x04" + _description(entry, crc, extra) + entry.name + extra


def _directory_record(entry: _Entry, crc: int) -> bytes:
    extra = struct.pack("<2H3Q", 1, 24, entry.size, entry.size, entry.offset)
    start, rest = struct.pack("<4sH", b"PK\x01\x02", _ZIP64), struct.pack("<10xI", _SEE_ZIP64)
    return start + _description(entry, crc, extra) + rest + entry.name + extra


def _end_records(count: int, size: int, offset: int) -> bytes:
    zip64 = struct.pack("<4sQ2H8x4Q", b"PK\x06\x06", 44, _ZIP64, _ZIP64, count, count, size, offset)
    locator = struct.pack("<4s4xQI", b"PK\x06\x07", offset + size, 1)
    capped = (min(count, 0xFFFF), min(count, 0xFFFF), min(size, _SEE_ZIP64), min(offset, _SEE_ZIP64))
    return zip64 + locator + struct.pack("<4s4x2H2I2x", b"PK\x05\x06", *capped)
