"""Arrays that a library stores in chunks and reads by slices, served in C order in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

from tensorwright.core import limits
from tensorwright.core.elements import Array
from tensorwright.core.errors import parsing
from tensorwright.core.source import Source
from tensorwright.core.values import Fill, Values

PANEL = 1 << 21  # elements held at a time, unless one chunk is larger


@dataclass(slots=True, eq=False)
class Chunked(Values):
    """Reads a panel of whole rows at a time, cut where chunks end so that few are unpacked twice."""

    what: str  # the file and the tensor, for messages
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    itemsize: int
    held: int  # bytes of the container: chunks that were never written take none, so a shape proves nothing
    load: Callable[[tuple[slice, ...]], Array]  # given a slice for every axis; in the element's type or its carrier
    source: Source | None = None  # the container, where it has something to verify

    def reader(self) -> Fill:
        limits.check_expansion(self.what, self.held, max(prod(self.shape), prod(self.chunk)) * self.itemsize)
        first, panel = 0, None

        def fill(start: int, out: Array) -> None:
            nonlocal first, panel
            while len(out):
                if panel is None or not first <= start < first + len(panel):
                    panel = None  # freed before the next is made
                    first, box = self._panel_at(start)
                    with parsing(self.what):
                        panel = self.load(box).reshape(-1)
                    if panel.dtype.isbuiltin == 2:  # a type from ml_dtypes travels as bits
                        panel = panel.view(out.dtype)
                count = min(len(out), first + len(panel) - start)
                out[:count] = panel[start - first : start - first + count]
                start, out = start + count, out[count:]

        return fill

    def _panel_at(self, position: int) -> tuple[int, tuple[slice, ...]]:
        """The panel that holds an element: where it starts, and its slices."""
        shape, room = self.shape, max(PANEL, prod(self.chunk))
        if not shape:
            return 0, ()
        axis = next(k for k in range(len(shape)) if prod(shape[k + 1 :]) <= room)
        row = prod(shape[axis + 1 :])
        height = room // row
        if height > self.chunk[axis]:
            height -= height % self.chunk[axis]
        *outer, index = (position // prod(shape[k + 1 :]) % shape[k] for k in range(axis + 1))
        top = index - index % height
        rows = slice(top, min(top + height, shape[axis]))
        box = (*(slice(i, i + 1) for i in outer), rows, *(slice(0, n) for n in shape[axis + 1 :]))
        return (position // row - index + top) * row, box

    @property
    def splittable(self) -> bool:
        return prod(self.chunk) <= PANEL

    def verify(self) -> None:
        if self.source:
            self.source.verify()
