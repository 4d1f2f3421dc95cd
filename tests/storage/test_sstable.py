import struct

import cramjam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorwright.core.errors import FormatError, parsing
from tensorwright.storage import sstable
from tensorwright.storage.sources import Memory


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def table(*blocks, snappy=False, repeat=1):
    """Each block is a list of (how much of the key before is shared, the rest of the key, the value)."""
    data = bytearray()

    def add(entries):
        block = b"".join(varint(n) + varint(len(key)) + varint(len(value)) + key + value for n, key, value in entries)
        block += struct.pack("<II", 0, 1)
        block = bytes(cramjam.snappy.compress_raw(block)) + b"\1" if snappy else block + b"\0"
        handle, crc = varint(len(data)) + varint(len(block) - 1), sstable.CRC32C.extend(block, 0)
        data.extend(block + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32))
        return handle

    handles = [add(entries) for entries in blocks] * repeat
    footer = add([]) + add([(0, b"key", handle) for handle in handles])
    return Memory("table", data + footer.ljust(40, b"\0") + bytes.fromhex("57fb808b247547db"))


def test_crc32c_has_its_check_value_whole_in_parts_and_joined():
    crc = sstable.CRC32C
    assert crc.extend(b"123456789", 0) == crc.extend(b"6789", crc.extend(b"12345", 0)) == 0xE3069283
    assert crc.join(crc.extend(b"12345", 0), crc.extend(b"6789", 0), 4) == 0xE3069283


@pytest.mark.parametrize("snappy", [False, True])
def test_keys_share_prefixes_within_each_block(snappy):
    source = table([(0, b"dense/bias", b"1"), (6, b"kernel", b"2" * 300)], [(0, b"step", b"")], snappy=snappy)
    expected = [(b"dense/bias", b"1"), (b"dense/kernel", b"2" * 300), (b"step", b"")]
    assert list(sstable.items(source)) == expected
    assert [(key, part.read()) for key, part in sstable.parts(source)] == expected


@given(st.integers(0, 10**6), st.integers(1, 255), st.booleans())
def test_no_changed_byte_changes_an_item_quietly(place, change, snappy):
    source = table([(0, b"dense/bias", b"12345"), (6, b"kernel", b"678")], snappy=snappy)
    data = bytearray(source.read())
    data[place % len(data)] ^= change
    try:
        with parsing("table"):
            found = list(sstable.items(Memory("table", data)))
    except FormatError:
        return
    assert found == list(sstable.items(source))


def test_a_block_cannot_be_listed_twice():
    with pytest.raises(FormatError, match="overlaps"):
        list(sstable.items(table([(0, b"a", b"")], repeat=2)))


def test_keys_cannot_grow_without_bound():
    with pytest.raises(ValueError, match="does not fit"):
        list(sstable.items(table([(k, b"a", b"") for k in range(5000)])))
