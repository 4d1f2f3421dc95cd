"""Elements that do not divide a byte, or that fill it from the top."""

from dataclasses import dataclass
from typing import Literal

from tensorwright.core.elements import Array
from tensorwright.core.source import Source
from tensorwright.core.values import Fill, Values


@dataclass(slots=True, eq=False)
class BitStream(Values):
    """A whole source as codes of `bits` each, end to end, with no padding between them."""

    source: Source
    bits: int
    order: Literal["little", "big"] = "little"  # whether a byte's lowest or highest bit comes first

    def reader(self) -> Fill:
        import numpy as np

        def fill(start: int, out: Array) -> None:
            (first, skip), count = divmod(start * self.bits, 8), len(out) * self.bits
            raw = np.frombuffer(self.source.read(first, (skip + count + 7) // 8), np.uint8)
            codes = np.unpackbits(raw, bitorder=self.order)[skip : skip + count].reshape(-1, self.bits)
            out[:] = np.packbits(codes, axis=1, bitorder="little")[:, 0]

        return fill

    @property
    def stored_bytes(self) -> int:
        return self.source.size

    def verify(self) -> None:
        self.source.verify()
