import io
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorwright.core.errors import FormatError
from tensorwright.storage.archive import Archive
from tensorwright.storage.sources import Memory

DATA = random.Random(0).randbytes(300_000) + bytes(300_000)
RANGES = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)).map(lambda p: sorted(100_000 * n for n in p)))


def zipped(method):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        archive.writestr("data", DATA)
    return bytearray(buffer.getvalue())


@given(RANGES, st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
def test_reads_in_any_order_add_up_to_the_checksum(ranges, method):
    member = Archive(Memory("m", zipped(method)))["data"]
    for start, stop in ranges:
        assert member.read(start, stop - start) == DATA[start:stop]
    member.verify()


@given(RANGES, st.integers(100, len(DATA)))
def test_a_flipped_bit_is_caught_whatever_was_read(ranges, position):
    raw = zipped(zipfile.ZIP_STORED)
    raw[position] ^= 1
    member = Archive(Memory("m", raw))["data"]
    for start, stop in ranges:
        member.read(start, stop - start)
    with pytest.raises(FormatError, match="checksum"):
        member.verify()


def test_reading_a_deflated_member_backwards_takes_linear_time():
    class Counted(Memory):
        total = 0

        def read_into(self, offset, out):
            self.total += len(out)
            super().read_into(offset, out)

    source = Counted("m", zipped(zipfile.ZIP_DEFLATED))
    member = Archive(source)["data"]
    for start in reversed(range(0, len(DATA), 1000)):
        assert member.read(start, 1000) == DATA[start : start + 1000]
    assert source.total < 10 * source.size
