"""Where a tensor's values come from. Each kind can fill a block with any range of them, in C order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeAlias

from tensorwright.core.elements import Array, Element
from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.source import Source

# fill(start, out) writes elements start .. start + len(out) into a flat array of the element's carrier type.
Fill: TypeAlias = Callable[[int, Array], None]


class Values(ABC):
    __slots__ = ()

    @abstractmethod
    def reader(self) -> Fill:
        """Begin one pass, for one thread. Whatever the pass caches is freed with the function returned."""

    @property
    def splittable(self) -> bool:
        """Whether several passes can each read their own range without repeating work."""
        return True

    @property
    def place(self) -> Hashable:
        """Equal for tensors that are the same stored values, which is how ties are found."""
        return id(self)

    @property
    def stored_bytes(self) -> int | None:
        """The room taken in the file, where that is not the number of elements times their size."""
        return None

    def verify(self) -> None:  # noqa: B027 - most values have nothing to check
        """Raise FormatError if what was read fails a stored checksum."""


@dataclass(slots=True, eq=False)
class Stored(Values):
    """Elements that lie in a source as they are. `strides` count elements, and None means C order."""

    source: Source
    offset: int
    element: Element
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    big_endian: bool = False

    def reader(self) -> Fill:
        fill: Fill = self._fill
        if self.strides is not None:
            from tensorwright.core.strided import StridedReader

            fill = StridedReader(self.source, self.offset, self.element.carrier, self.shape, self.strides)
        if not self.big_endian:
            return fill

        def swapped(start: int, out: Array) -> None:
            fill(start, out)
            out.byteswap(inplace=True)

        return swapped

    def _fill(self, start: int, out: Array) -> None:
        self.source.read_into(self.offset + start * out.itemsize, out.data.cast("B"))

    @property
    def splittable(self) -> bool:
        return not self.source.sequential

    @property
    def place(self) -> Hashable:
        return id(self.source), self.offset, self.strides

    @property
    def stored_bytes(self) -> int | None:
        if self.strides is None or 0 not in self.strides:
            return None
        return extent(self.shape, self.strides) * self.element.itemsize

    def verify(self) -> None:
        self.source.verify()


def covering(start: int, count: int, width: int) -> tuple[range, slice]:
    """The rows of `width` elements that hold a range, and where the range lies once those rows are flattened."""
    first, skip = divmod(start, width)
    return range(first, -(-(start + count) // width)), slice(skip, skip + count)


def extent(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """How many elements of its storage a view spans."""
    return 0 if 0 in shape else 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))


@dataclass(slots=True, eq=False)
class Encoded(Values):
    """Groups of `group_size` elements in `group_bytes` each: packed nibbles, GGUF's block types.

    `decode` takes a (groups, group_bytes) array of uint8 and returns the elements in their carrier type.
    """

    source: Source
    offset: int
    size: int  # in bytes; the last group is whole
    group_size: int
    group_bytes: int
    decode: Callable[[Array], Array]

    def reader(self) -> Fill:
        import numpy as np

        def fill(start: int, out: Array) -> None:
            groups, wanted = covering(start, len(out), self.group_size)
            raw = np.empty((len(groups), self.group_bytes), np.uint8)
            self.source.read_into(self.offset + groups.start * self.group_bytes, raw.data.cast("B"))
            out[:] = self.decode(raw).reshape(-1)[wanted]

        return fill

    @property
    def splittable(self) -> bool:
        return not self.source.sequential

    @property
    def place(self) -> Hashable:
        return id(self.source), self.offset

    @property
    def stored_bytes(self) -> int:
        return self.size

    def verify(self) -> None:
        self.source.verify()


@dataclass(slots=True, eq=False)
class Computed(Values):
    """Values that can only be had whole. The last resort, since memory then grows with the tensor."""

    load: Callable[[], Array]  # in the element's own type, or in its carrier
    origin: str  # the file to name if loading fails
    size: int | None = None  # stored bytes, where a few can stand for many elements

    def reader(self) -> Fill:
        with parsing(self.origin):
            flat = self.load().reshape(-1)

        def fill(start: int, out: Array) -> None:
            part = flat[start : start + len(out)]
            if len(part) != len(out):
                raise FormatError(f"{self.origin} is damaged: a tensor holds fewer values than its shape needs")
            # A type from ml_dtypes is copied as bits into its carrier.
            out[:] = part.view(out.dtype) if part.dtype.isbuiltin == 2 else part

        return fill

    @property
    def splittable(self) -> bool:
        return False

    @property
    def stored_bytes(self) -> int | None:
        return self.size


@dataclass(slots=True, eq=False)
class Absent(Values):
    """A tensor that has a name and a shape but no values we can read."""

    reason: str  # a whole message, naming the file and the tensor

    def reader(self) -> Fill:
        raise FormatError(self.reason)

    @property
    def stored_bytes(self) -> int:
        return 0
