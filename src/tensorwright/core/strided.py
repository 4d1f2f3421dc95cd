"""Reading a strided view in C order, in bounded memory."""

from math import prod

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.core.source import Source
from tensorwright.core.values import extent

PANEL_BYTES = 8 << 20  # wider panels mean fewer, longer reads of a transposed matrix
PIECE_BYTES = 256 << 10  # rearranged at a time; small enough to stay in the cache
GAP_BYTES = 8 << 10  # reading through a gap this long costs about as much as another system call


class StridedReader:
    """Gathers a panel of whole rows at a time, and serves blocks from it."""

    def __init__(
        self, source: Source, offset: int, carrier: str, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self._source, self._offset, self._shape, self._strides = source, offset, shape, strides
        self._start, self._panel = 0, np.empty(0, carrier)

    def __call__(self, start: int, out: Array) -> None:
        while len(out):
            if not self._start <= start < self._start + len(self._panel):
                self._load(start)
            part = self._panel[start - self._start :][: len(out)]
            out[: len(part)] = part
            start, out = start + len(part), out[len(part) :]

    def _load(self, start: int) -> None:
        shape, dtype = self._shape, self._panel.dtype
        room = PANEL_BYTES // dtype.itemsize
        axis = next(k for k in range(len(shape)) if prod(shape[k + 1 :]) <= room)
        row = prod(shape[axis + 1 :])
        corner = [int(i) for i in np.unravel_index(start // row, shape[: axis + 1])]
        panel = np.empty((min(room // row, shape[axis] - corner[-1]), *shape[axis + 1 :]), dtype)
        skipped = sum(i * stride for i, stride in zip(corner, self._strides, strict=False))
        gather(self._source, self._offset + skipped * dtype.itemsize, self._strides[axis:], panel)
        self._start, self._panel = start - start % row, panel.reshape(-1)


def gather(source: Source, offset: int, strides: tuple[int, ...], out: Array) -> None:
    """Fill `out` with the view that starts at `offset`, walking the source front to back."""
    order = sorted(range(out.ndim), key=lambda k: (out.shape[k] > 1, strides[k]), reverse=True)
    out, strides = out.transpose(order), tuple(strides[k] for k in order)
    stride = strides[0] * out.itemsize
    row = extent(out.shape[1:], strides[1:]) * out.itemsize
    if row > PIECE_BYTES:
        for i in range(len(out)):
            gather(source, offset + i * stride, strides[1:], out[i])
        return
    apart = stride - row > GAP_BYTES
    # An odd number of cache lines between rows keeps a column from falling into one cache set.
    pitch = ((row + 63) // 64 | 1) * 64 if apart else stride
    step = min(len(out), max(16, PIECE_BYTES // max(pitch, 1)))
    buffer = np.empty((step - 1) * pitch + row, np.uint8).data
    layout = (pitch, *(s * out.itemsize for s in strides[1:]))
    for first in range(0, len(out), step):
        part = out[first : first + step]
        if apart:
            for i in range(len(part)):
                source.read_into(offset + (first + i) * stride, buffer[i * pitch : i * pitch + row])
        else:
            source.read_into(offset + first * stride, buffer[: (len(part) - 1) * pitch + row])
        part[...] = np.ndarray(part.shape, out.dtype, buffer, 0, layout)
