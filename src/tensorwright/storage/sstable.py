"""LevelDB's sorted table, in which TensorFlow keeps checkpoints, and the masked CRC-32C that goes with it."""

from collections.abc import Callable, Iterator

from fastcrc import crc32

from tensorwright.core import limits
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.storage.checksums import Checked, Crc
from tensorwright.storage.sources import Memory, Part
from tensorwright.storage.wire import varint

CRC32C = Crc(crc32.iscsi, 0x82F63B78)
_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER = 48
_SNAPPY = 1


def unmask(masked: int) -> int:
    """The CRC that a stored one stands for."""
    rotated = (masked - 0xA282EAD8) & 0xFFFFFFFF
    return (rotated >> 17 | rotated << 15) & 0xFFFFFFFF


def has_footer(source: Source) -> bool:
    return source.size >= _FOOTER and source.read(source.size - len(_MAGIC)) == _MAGIC


def items(source: Source) -> Iterator[tuple[bytes, bytes]]:
    """Every key and its value, read and checked."""
    for block in _data_blocks(source):
        yield from _block_items(block)


def parts(source: Source) -> Iterator[tuple[bytes, Part]]:
    """Every key and the place of its value, unread. Verifying a value checks the block that holds it."""
    for block in _data_blocks(source):
        for key, start, size in _entries(block.read, block.size):
            yield key, Part(block, start, size)


def _data_blocks(source: Source) -> Iterator[Source]:
    if not has_footer(source):
        raise FormatError(f"{source.name} is cut short or damaged: it starts as a checkpoint, and has no footer")
    footer = source.read(source.size - _FOOTER)
    _, _, after_metaindex = _handle(footer)
    end = 0
    for _, handle in _block_items(_block(source, *_handle(footer[after_metaindex:])[:2])):
        offset, size, _ = _handle(handle)
        if offset < end:
            raise FormatError(f"{source.name} is damaged: the block at byte {offset:,} overlaps the one before")
        end = offset + size
        yield _block(source, offset, size)


def _handle(data: bytes) -> tuple[int, int, int]:
    """A block's offset and size, and the handle's own length."""
    offset, position = varint(data, 0)
    return offset, *varint(data, position)


def _block(source: Source, offset: int, size: int) -> Source:
    trailer = source.read(offset + size, 5)
    # The checksum covers the byte that names the compression too.
    block = Part(
        Checked(Part(source, offset, size + 1), CRC32C, unmask(int.from_bytes(trailer[1:], "little"))), 0, size
    )
    return Memory(source.name, _decompress(_read(block))) if trailer[0] == _SNAPPY else block


def _decompress(data: bytes) -> bytes:
    from cramjam import DecompressionError, snappy

    if varint(data, 0)[0] > limits.EXPANSION_RATIO * len(data):
        raise ValueError("a Snappy block claims more bytes than it can hold")
    try:
        return bytes(snappy.decompress_raw(data))
    except DecompressionError as error:
        raise ValueError(error) from error


def _read(block: Source) -> bytes:
    limits.check_header(block.name, block.size, "table block")
    data = block.read()
    block.verify()
    return data


def _block_items(block: Source) -> Iterator[tuple[bytes, bytes]]:
    data = _read(block)
    for key, start, size in _entries(lambda start, size: data[start : start + size], len(data)):
        yield key, data[start : start + size]


def _entries(read: Callable[[int, int], bytes], size: int) -> Iterator[tuple[bytes, int, int]]:
    """(key, the value's offset, its size). A key is stored as the part that differs from the key before."""
    end = size - 4 * (int.from_bytes(read(size - 4, 4), "little") + 1)  # the restart points follow the entries
    key, position, key_bytes = b"", 0, 0
    while position < end:
        lengths = read(position, min(15, size - position))
        shared, used = varint(lengths, 0)
        own, used = varint(lengths, used)
        length, used = varint(lengths, used)
        start = position + used + own
        # Writers store a whole key every 16 entries, so keys cannot outgrow their block by more than that.
        key_bytes += shared + own
        if shared > len(key) or start + length > end or key_bytes > 256 * size:
            raise ValueError("a table entry does not fit its block")
        key = key[:shared] + read(position + used, own)
        yield key, start, length
        position = start + length
