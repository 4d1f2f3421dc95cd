"""Checking a CRC on the bytes as they go by, so that no byte is read twice for it."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source

_CHUNK = 1 << 19
_WORTH_A_RUN = 1 << 16  # joining two CRCs costs more than reading fewer bytes again


class Crc(NamedTuple):
    extend: Callable[[memoryview, int], int]  # (data, CRC so far)
    polynomial: int  # reflected

    def join(self, first: int, second: int, second_size: int) -> int:
        """The CRC of two runs of bytes, end to end: first * x^(8 * second_size) + second."""
        power = 1 << 23  # x^8
        while second_size and first:
            if second_size & 1:
                first = self._multiply(power, first)
            power, second_size = self._multiply(power, power), second_size >> 1
        return first ^ second

    def _multiply(self, a: int, b: int) -> int:
        product = 0
        while a:
            if a & 0x80000000:
                product ^= b
            a, b = (a << 1) & 0xFFFFFFFF, (b >> 1) ^ (self.polynomial if b & 1 else 0)
        return product


class Checked(Source):
    """A source with a stored CRC. Reads, from any threads, leave the CRCs of runs; `verify` fills the gaps."""

    def __init__(self, inner: Source, crc: Crc, expected: int) -> None:
        self.inner, self._crc, self._expected = inner, crc, expected
        self.name, self.size, self.sequential = inner.name, inner.size, inner.sequential
        self._runs: dict[int, tuple[int, int]] = {}  # end -> (start, CRC)
        self._lock = threading.Lock()
        self._sound = False

    def read_into(self, offset: int, out: memoryview) -> None:
        self.inner.read_into(offset, out)
        if self._sound:
            return
        run = self._runs.pop(offset, None)
        if run or not offset or len(out) >= _WORTH_A_RUN:
            start, value = run or (offset, 0)
            self._runs[offset + len(out)] = start, self._crc.extend(out, value)

    def verify(self) -> None:
        with self._lock:
            if not self._sound and self._total() != self._expected:
                raise FormatError(f"{self.name} is damaged: its bytes do not match their stored checksum")
            self._sound = True
        self.inner.verify()

    def _total(self) -> int:
        runs = sorted((start, -end, value) for end, (start, value) in self._runs.copy().items())
        position = total = 0
        for start, negative_end, value in [*runs, (self.size, -self.size, 0)]:
            if start < position:
                continue
            for offset in range(position, start, _CHUNK):
                buffer = memoryview(bytearray(min(_CHUNK, start - offset)))
                self.inner.read_into(offset, buffer)
                total = self._crc.extend(buffer, total)
            position = -negative_end
            total = self._crc.join(total, value, position - start)
        return total
